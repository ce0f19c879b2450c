"""What the metrics about one rate, or about the gap between two, have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from pydantic import Field as Setting

from fairwatch.plugin import (
    Context,
    Field,
    Limit,
    Metric,
    Model,
    NotApplicable,
    Options,
    RateClaim,
    Rates,
    Reading,
    Tally,
)
from fairwatch.stats.intervals import newcombe, wilson
from fairwatch_plugins.metrics.comparison import against_reference, exact_rate, figure, lacking, span


@dataclass(frozen=True)
class Rate:
    """The favourable rate or, with `label`, the rate of positive decisions among people with that label."""

    title: str
    label: int | None = None

    def needs(self, model: Model) -> frozenset[Field]:
        if self.label is None:
            return model.require("decision")
        if model.task != "classification":
            raise NotApplicable("the task `classification`")
        return model.require("decision", "label")

    def counts(self, tally: Tally, model: Model) -> Rates:
        if self.label is None:
            return tally.favourable_rates(adverse=model.adverse)
        return tally.positive_rates(label=self.label)

    def lacking(self, tally: Tally, counts: Rates, *groups: int) -> str | None:
        """Why the rate does not exist for one of these groups, if it does not."""
        what = {None: "rows", 1: "positive labels", 0: "negative labels"}[self.label]
        return lacking(tally, counts.totals, what, *groups)

    def claims(self, tolerance: float | None) -> list[RateClaim]:
        if tolerance is None:
            return []
        return [RateClaim(tolerance=tolerance, label=self.label, swapped=swapped) for swapped in (False, True)]


SELECTION = Rate("rate of favourable outcomes")
TRUE_POSITIVE = Rate("true positive rate", label=1)
FALSE_POSITIVE = Rate("false positive rate", label=0)


def pair_details(counts: Rates, group: int, reference: int) -> dict[str, float]:
    return {
        "rate": counts.hits[group] / counts.totals[group],
        "reference_rate": counts.hits[reference] / counts.totals[reference],
        "reference_rows": counts.totals[reference],
    }


def exact_gap(counts: Rates, group: int, reference: int) -> float:
    first, second = (exact_rate(counts.hits[each], counts.totals[each]) for each in (group, reference))
    return float(first - second)


class GroupRate(Metric):
    """Each group's rate, with Wilson's interval."""

    rate: ClassVar[Rate]

    def needs(self, model: Model) -> frozenset[Field]:
        return self.rate.needs(model)

    def measure(self, tally: Tally, context: Context) -> Iterator[Reading]:
        counts = self.rate.counts(tally, context.model)
        low, high = wilson(*counts, context.alpha, cautious=context.repeated)
        for group, name in enumerate(tally.groups):
            if reason := self.rate.lacking(tally, counts, group):
                yield Reading(group=name, rows=0, reason=reason)
                continue
            value = counts.hits[group] / counts.totals[group]
            yield Reading(
                group=name,
                rows=counts.totals[group],
                value=value,
                low=low[group],
                high=high[group],
                sentence=f"The {self.rate.title} of {name} is {value:.1%} ({low[group]:.1%} to {high[group]:.1%})",
                details={"count": counts.hits[group]},
            )


class GapOptions(Options):
    max: float | None = Setting(default=None, gt=0, lt=1)
    """The largest acceptable gap, in either direction."""


class RateGap(Metric):
    """Each group's rate minus the reference's, with Newcombe's interval."""

    rate: ClassVar[Rate]
    options_type = GapOptions
    options: GapOptions

    def needs(self, model: Model) -> frozenset[Field]:
        return self.rate.needs(model)

    def limit(self, *, named_reference: bool) -> Limit | None:
        return None if self.options.max is None else Limit(-self.options.max, self.options.max)

    def claims(self, *, named_reference: bool) -> Sequence[RateClaim]:
        return self.rate.claims(self.options.max)

    def measure(self, tally: Tally, context: Context) -> Iterator[Reading]:
        counts = self.rate.counts(tally, context.model)
        limit = self.limit(named_reference=context.named_reference)
        chosen = context.reference or 0
        low, high = newcombe(
            *counts, counts.hits[chosen], counts.totals[chosen], context.alpha, cautious=context.repeated
        )

        def compare(group: int, reference: int) -> Reading:
            name, rows = tally.groups[group], counts.totals[group]
            if reason := self.rate.lacking(tally, counts, group, reference):
                return Reading(group=name, rows=rows, reason=reason)
            gap = exact_gap(counts, group, reference)
            sentence = (
                f"The {self.rate.title} of {name} differs from that of {tally.groups[reference]} by "
                f"{figure(gap, limit, 3)} {span(low[group], high[group], limit, 3)}"
            )
            details = pair_details(counts, group, reference)
            return Reading(
                group=name, rows=rows, value=gap, low=low[group], high=high[group], sentence=sentence, details=details
            )

        return against_reference(tally, context, limit, compare)
