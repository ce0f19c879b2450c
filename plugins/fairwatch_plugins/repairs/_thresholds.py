"""What the repairs for equalized odds and equal opportunity share: randomised thresholds, one pair for each group."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import Field

from fairwatch.plugin import Context, Model, NotApplicable, Options, Outputs, Repair, Rows, Rule, Tally
from fairwatch.plugin import Field as TallyField
from fairwatch.stats.intervals import Floats
from fairwatch.stats.roc import FairRule, GroupRule, Hull, roc_hull
from fairwatch.stats.transport import group_slices


class Steps(Options):
    """The chance of a positive decision: `chances[i]` for a score that reaches i of the rising `cuts`."""

    cuts: tuple[float, ...] = Field(max_length=2)
    chances: tuple[float, ...] = Field(min_length=1, max_length=3)
    fpr: float

    @classmethod
    def of(cls, rule: GroupRule, scores: Floats) -> "Steps":
        cuts, chances = [], [float(rule.acceptance(np.finfo(float).min))]
        for cut in (rule.lower, rule.upper):
            if math.isfinite(cut) and (chance := float(rule.acceptance(cut))) != chances[-1]:
                cuts.append(_between(float(scores.max(where=scores < cut, initial=-math.inf)), cut))
                chances.append(chance)
        return cls(cuts=tuple(cuts), chances=tuple(chances), fpr=rule.fpr)

    def describe(self) -> str:
        certain = {0.0: "never", 1.0: "always"}
        words = [certain.get(chance, f"{100 * chance:.3g}% of the time") for chance in self.chances]
        if not self.cuts:
            return f"{words[0]}, whatever the score"
        above = (f"{word} from {cut:g}" for word, cut in zip(words[1:], self.cuts, strict=True))
        return ", ".join([f"{words[0]} below {self.cuts[0]:g}", *above])


def _between(lower: float, upper: float) -> float:
    """Just under halfway, so that a score falls on the side of the fitted one that it would have been rounded to."""
    middle = upper - 0.5000001 * (upper - lower)
    return middle if middle > lower else upper


class ThresholdRule(Rule):
    groups: tuple[Steps, ...]
    tpr: float

    def apply(self, rows: Rows) -> Outputs:
        steps = self.groups[rows.group]
        chances = np.array(steps.chances)[np.array(steps.cuts).searchsorted(rows.score, "right")]
        return Outputs(decision=rows.draw(0) < chances)

    def describe(self, groups: tuple[str, ...]) -> str:
        rates = f"a true-positive rate of {self.tpr:.1%}"
        if len({steps.fpr for steps in self.groups}) == 1:
            rates += f" and a false-positive rate of {self.groups[0].fpr:.1%}"
        lines = (f"- {name}: {steps.describe()}" for name, steps in zip(groups, self.groups, strict=True))
        opening = (
            f"On the fitted rows every group has {rates}. Of such rules this one makes the fewest errors, whatever "
            "threshold the model has now. The decision is positive, by score:"
        )
        return "\n".join([opening, *lines])


class ThresholdRepair(Repair):
    rule_type = ThresholdRule

    @staticmethod
    @abstractmethod
    def solve(hulls: Sequence[Hull]) -> FairRule:
        """The most accurate rule that meets the constraint."""

    def needs(self, model: Model) -> frozenset[TallyField]:
        if model.task != "classification":
            raise NotApplicable("a classifier; for regression there is fair_linear")
        return model.require("score", "label")

    def leaves_out(self, tally: Tally) -> Mapping[int, str]:
        return {
            group: f"no rows with a {name} label"
            for group, cells in enumerate(group_slices(tally.group, len(tally.groups)))
            for label, name in enumerate(("negative", "positive"))
            if not (tally.label[cells] == label).any()
        }

    def fit(self, tally: Tally, context: Context) -> Rule:
        unlabelled = np.isnan(tally.label)
        known = tally.where(~unlabelled) if unlabelled.any() else tally
        slices = group_slices(known.group, len(known.groups))
        best = self.solve([_hull(known.score[cells], known.label[cells], known.weight[cells]) for cells in slices])
        steps = (Steps.of(rule, known.score[cells]) for rule, cells in zip(best.groups, slices, strict=True))
        return ThresholdRule(groups=tuple(steps), tpr=best.tpr)


def _hull(score: Floats, label: Floats, weight: Floats) -> Hull:
    positives = weight * label
    return roc_hull(score, positives, weight - positives)
