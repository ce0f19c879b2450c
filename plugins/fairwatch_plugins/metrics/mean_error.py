"""E[prediction − label | group]; above 0, the model predicts too much for the group."""

from fairwatch.plugin import Metric, hookimpl
from fairwatch.stats.intervals import Floats
from fairwatch_plugins.metrics.regression import GroupError


class MeanError(GroupError):
    name = "mean_error"
    summary = "The group's mean of prediction minus label"
    title = "mean of prediction minus label"

    def loss(self, errors: Floats) -> Floats:
        return errors

    def interval(self, mean: float, margin: float) -> tuple[float, float]:
        return mean - margin, mean + margin


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [MeanError]
