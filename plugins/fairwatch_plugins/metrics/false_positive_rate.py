"""P(positive decision | negative label, group)."""

from fairwatch.plugin import Metric, hookimpl
from fairwatch_plugins.metrics.rates import FALSE_POSITIVE, GroupRate


class FalsePositiveRate(GroupRate):
    name = "false_positive_rate"
    summary = "Share of the group's negative labels that get a positive decision"
    rate = FALSE_POSITIVE


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [FalsePositiveRate]
