"""Equalized odds by post-processing (Hardt, Price and Srebro, 2016)."""

from fairwatch.plugin import Repair, hookimpl
from fairwatch.stats.roc import equalized_odds_rule
from fairwatch_plugins.repairs._thresholds import ThresholdRepair


class EqualizedOdds(ThresholdRepair):
    name = "equalized_odds"
    summary = "The most accurate decisions with the same true- and false-positive rates in every group"
    solve = staticmethod(equalized_odds_rule)


@hookimpl
def fairwatch_repairs() -> list[type[Repair]]:
    return [EqualizedOdds]
