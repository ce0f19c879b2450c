"""Equal opportunity by post-processing (Hardt, Price and Srebro, 2016)."""

from fairwatch.plugin import Repair, hookimpl
from fairwatch.stats.roc import equal_opportunity_rule
from fairwatch_plugins.repairs._thresholds import ThresholdRepair


class EqualOpportunity(ThresholdRepair):
    name = "equal_opportunity"
    summary = "The most accurate decisions with the same true-positive rate in every group"
    solve = staticmethod(equal_opportunity_rule)


@hookimpl
def fairwatch_repairs() -> list[type[Repair]]:
    return [EqualOpportunity]
