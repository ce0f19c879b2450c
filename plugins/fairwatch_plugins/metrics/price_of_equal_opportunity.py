"""The errors that it costs to give every group the same true-positive rate (Chzhen and others, 2019)."""

from fairwatch.plugin import Context, Field, Metric, Model, Tally, hookimpl
from fairwatch_plugins.metrics.prices import Price, PriceMetric, odds_price


class PriceOfEqualOpportunity(PriceMetric):
    name = "price_of_equal_opportunity"
    summary = "The rise in error from giving every group the same true positive rate"
    goal = "Equal opportunity"

    def needs(self, model: Model) -> frozenset[Field]:
        return self.classifier_needs(model)

    def price(self, tally: Tally, context: Context) -> Price:
        return odds_price(tally, context, "equal_opportunity")


@hookimpl
def fairwatch_metrics() -> list[type[Metric]]:
    return [PriceOfEqualOpportunity]
