"""Predictive parity: a positive decision should be right equally often in every group. 0 is parity."""

from collections.abc import Iterator

from pydantic import Field as Setting

from fairwatch.plugin import Context, Field, Limit, Metric, Model, NotApplicable, Options, Reading, Tally, hookimpl
from fairwatch.stats.intervals import newcombe


class GapOptions(Options):
    max: float | None = Setting(default=None, gt=0, lt=1, description="The largest acceptable gap, either way")


class PrecisionGap(Metric):
    name = "precision_gap"
    summary = "The group's precision minus the reference's"
    options_type = GapOptions
    options: GapOptions

    def needs(self, model: Model) -> frozenset[Field]:
        if model.task != "classification":
            raise NotApplicable("the task `classification`")
        return model.require("decision", "label")

    def limit(self, *, named_reference: bool) -> Limit | None:
        return None if self.options.max is None else Limit(-self.options.max, self.options.max)

    def measure(self, tally: Tally, context: Context) -> Iterator[Reading]:
        # An unknown label is NaN, which is neither 1 nor 0.
        right = tally.sizes(tally.decision & (tally.label == 1))
        judged = right + tally.sizes(tally.decision & (tally.label == 0))
        limit, best = self.limit(named_reference=context.named_reference), context.reference
        for group, name in enumerate(tally.groups):
            if best is None:
                yield Reading(group=name, rows=judged[group], reason=context.no_reference, limit=limit)
            elif lacking := [tally.groups[each] for each in (group, best) if not judged[each]]:
                reason = f"{lacking[0]} has no positive decision with a label"
                yield Reading(group=name, rows=judged[group], reason=reason, limit=limit)
            elif group != best:
                gap = right[group] / judged[group] - right[best] / judged[best]
                low, high = newcombe(right[group], judged[group], right[best], judged[best], context.alpha)
                yield Reading(
                    group=name,
                    reference=tally.groups[best],
                    rows=judged[group],
                    value=gap,
                    low=float(low),
                    high=float(high),
                    limit=limit,
                    sentence=f"The precision of {name} differs from that of {tally.groups[best]} by {gap:.3f}",
                )


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [PrecisionGap]
