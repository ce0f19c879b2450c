"""The ratio of two groups' favourable rates; 1 is parity, and the four-fifths rule asks for at least 0.8."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from pydantic import Field as Setting

from fairwatch.plugin import Context, Field, Limit, Metric, Model, Options, RateClaim, Reading, Tally, hookimpl
from fairwatch.stats.intervals import mover_ratio
from fairwatch_plugins.metrics.comparison import against_reference, exact_rate, figure, span
from fairwatch_plugins.metrics.rates import SELECTION, pair_details


class RatioOptions(Options):
    min: float | None = Setting(default=0.8, gt=0, le=1)
    max: float | None = Setting(default=None, ge=1)
    """Unless it is set: 1 / min against a named reference, and none against the best-treated group."""

    def limit(self, *, named_reference: bool) -> Limit | None:
        highest = self.max
        if named_reference and self.min is not None and "max" not in self.model_fields_set:
            highest = float(1 / Fraction(str(self.min)))
        return None if self.min is None and highest is None else Limit(self.min, highest)


class DisparateImpact(Metric):
    name = "disparate_impact"
    summary = "The group's selection rate over the reference's"
    options_type = RatioOptions
    options: RatioOptions

    def needs(self, model: Model) -> frozenset[Field]:
        return SELECTION.needs(model)

    def limit(self, *, named_reference: bool) -> Limit | None:
        return self.options.limit(named_reference=named_reference)

    def claims(self, *, named_reference: bool) -> Sequence[RateClaim]:
        limit = self.limit(named_reference=named_reference) or Limit()
        at_least = [] if limit.min is None else [RateClaim(ratio=limit.min)]
        return at_least + ([] if limit.max is None else [RateClaim(ratio=1 / limit.max, swapped=True)])

    def measure(self, tally: Tally, context: Context) -> Iterator[Reading]:
        hits, totals = counts = SELECTION.counts(tally, context.model)
        limit = self.limit(named_reference=context.named_reference)
        chosen = context.reference or 0
        low, high = mover_ratio(hits, totals, hits[chosen], totals[chosen], context.alpha, cautious=context.repeated)

        def compare(group: int, reference: int) -> Reading:
            name, rows = tally.groups[group], totals[group]
            if reason := SELECTION.lacking(tally, counts, group, reference):
                return Reading(group=name, rows=rows, reason=reason)
            details = pair_details(counts, group, reference)
            if hits[reference] <= 0:
                reason = f"nobody in {tally.groups[reference]} got the favourable outcome, so there is no ratio"
                return Reading(group=name, rows=rows, reason=reason, low=low[group] or None, details=details)
            ratio = float(exact_rate(hits[group], rows) / exact_rate(hits[reference], totals[reference]))
            sentence = (
                f"{name} gets the favourable outcome at {figure(ratio, limit)} times the rate of "
                f"{tally.groups[reference]} {span(low[group], high[group], limit)}"
            )
            return Reading(
                group=name, rows=rows, value=ratio, low=low[group], high=high[group], sentence=sentence, details=details
            )

        return against_reference(tally, context, limit, compare)


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [DisparateImpact]
