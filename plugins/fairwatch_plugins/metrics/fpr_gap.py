"""The difference in false positive rates; 0 is predictive equality."""

from fairwatch.plugin import Metric, hookimpl
from fairwatch_plugins.metrics.rates import FALSE_POSITIVE, RateGap


class FprGap(RateGap):
    name = "fpr_gap"
    summary = "The group's false positive rate minus the reference's"
    rate = FALSE_POSITIVE


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [FprGap]
