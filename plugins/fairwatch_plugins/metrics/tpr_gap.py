"""The difference in true positive rates; 0 is equal opportunity."""

from fairwatch.plugin import Metric, hookimpl
from fairwatch_plugins.metrics.rates import TRUE_POSITIVE, RateGap


class TprGap(RateGap):
    name = "tpr_gap"
    summary = "The group's true positive rate minus the reference's"
    rate = TRUE_POSITIVE


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [TprGap]
