"""P(favourable outcome | group)."""

from fairwatch.plugin import Metric, hookimpl
from fairwatch_plugins.metrics.rates import SELECTION, GroupRate


class SelectionRate(GroupRate):
    name = "selection_rate"
    summary = "Share of the group that gets the favourable outcome"
    rate = SELECTION


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [SelectionRate]
