"""The difference in selection rates; 0 is statistical parity."""

from fairwatch.plugin import Metric, hookimpl
from fairwatch_plugins.metrics.rates import SELECTION, RateGap


class ParityGap(RateGap):
    name = "parity_gap"
    summary = "The group's selection rate minus the reference's"
    rate = SELECTION


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [ParityGap]
