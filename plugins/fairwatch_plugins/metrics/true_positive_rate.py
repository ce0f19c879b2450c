"""P(positive decision | positive label, group)."""

from fairwatch.plugin import Metric, hookimpl
from fairwatch_plugins.metrics.rates import TRUE_POSITIVE, GroupRate


class TruePositiveRate(GroupRate):
    name = "true_positive_rate"
    summary = "Share of the group's positive labels that get a positive decision"
    rate = TRUE_POSITIVE


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [TruePositiveRate]
