"""ROC hulls, and the most accurate rules with equalized odds or equal opportunity (Hardt, Price and Srebro, 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairwatch.stats.intervals import Floats
from fairwatch.stats.transport import merge_ties

_ROUNDING = 1e-13
_VECTOR_PASSES = 48


def concave_vertices(x: Floats, y: Floats, ends: NDArray[np.bool_] | None = None) -> NDArray[np.intp]:
    """Indices of the upper concave hull of a curve that never moves left or down, and never repeats a point.

    Several curves may be laid end to end; `ends` then marks the first and last point of each.
    """
    kept = np.arange(len(x))
    for _ in range(_VECTOR_PASSES):
        run, rise = x[1:] - x[:-1], y[1:] - y[:-1]
        corner = np.empty(len(x), np.bool_)
        corner[0] = corner[-1] = True
        np.greater(rise[:-1] * run[1:], rise[1:] * run[:-1], out=corner[1:-1])
        if ends is not None:
            corner |= ends[kept]
        corners = corner.nonzero()[0]
        if len(corners) == len(x):
            return kept
        kept, x, y = kept[corners], x[corners], y[corners]
    # Passes usually halve the points, but a long arc before a jump loses only one to each.
    fixed = np.zeros(len(kept), np.bool_) if ends is None else ends[kept]
    return kept[_monotone_chain(x.tolist(), y.tolist(), fixed.tolist())]


def _monotone_chain(x: list[float], y: list[float], fixed: list[bool]) -> list[int]:
    chain: list[int] = []
    for new in range(len(x)):
        while len(chain) > 1 and not fixed[last := chain[-1]]:
            before = chain[-2]
            if (y[last] - y[before]) * (x[new] - x[last]) > (y[new] - y[last]) * (x[last] - x[before]):
                break
            chain.pop()
        chain.append(new)
    return chain


@dataclass(frozen=True)
class Hull:
    """One group's best rules "score ≥ threshold", from (0, 0) at +∞ to (1, 1) at −∞. Build one with `roc_hull`."""

    fpr: Floats
    tpr: Floats
    thresholds: Floats
    positives: float
    negatives: float

    @cached_property
    def least_errors(self) -> float:
        """How many people the group's best threshold gets wrong."""
        return float((self.positives * (1 - self.tpr) + self.negatives * self.fpr).min())

    def edge_at(self, fpr: float) -> int:
        """The vertex that starts the edge above this false-positive rate. At 0 that is the highest such vertex."""
        return min(int(self.fpr.searchsorted(fpr, side="right")), int(self.fpr.searchsorted(1.0))) - 1

    def tangent_at(self, fpr: float) -> tuple[float, float]:
        """The hull's height at this false-positive rate, and its slope to the right."""
        start = self.edge_at(fpr)
        slope = (self.tpr[start + 1] - self.tpr[start]) / (self.fpr[start + 1] - self.fpr[start])
        return float(self.tpr[start] + slope * (fpr - self.fpr[start])), float(slope)


def roc_hull(scores: ArrayLike, positives: ArrayLike, negatives: ArrayLike) -> Hull:
    """The upper hull for one group. Each score stands for so many positive and so many negative people.

    With labels pass weight·y and weight·(1 − y); with calibrated scores, weight·score and weight·(1 − score).
    """
    values, hits, misses = merge_ties(scores, positives, negatives)
    # A running sum waits for each addition. As complex numbers, the two wait together.
    sums = np.zeros(len(values) + 1, np.complex128)
    sums.real[1:], sums.imag[1:] = hits[::-1], misses[::-1]
    np.cumsum(sums, out=sums)
    true, false = sums.real, sums.imag
    if not (true[-1] > 0 and false[-1] > 0):
        raise ValueError("a ROC curve needs both positives and negatives")
    thresholds = np.concatenate([[np.inf], values[::-1]])
    if not (moved := np.concatenate([[True], (true[1:] > true[:-1]) | (false[1:] > false[:-1])])).all():
        true, false, thresholds = true[moved], false[moved], thresholds[moved]
    thresholds[-1] = -np.inf
    vertices = concave_vertices(false, true)
    return Hull(
        false[vertices] / false[-1], true[vertices] / true[-1], thresholds[vertices], float(true[-1]), float(false[-1])
    )


@dataclass(frozen=True)
class GroupRule:
    """A randomised decision rule for one group.

    With probability `use_score`, accept a score at or above a threshold, which is `lower` with probability `mix` and
    `upper` otherwise. Else ignore the score and accept with probability `fpr`. Thresholds may be infinite.
    """

    upper: float
    lower: float
    mix: float
    use_score: float
    fpr: float
    tpr: float
    """The rates that the rule has on the data that it was fitted on."""

    def acceptance(self, scores: ArrayLike) -> Floats:
        """The probability of a positive decision for each score."""
        values = np.asarray(scores, np.float64)
        by_score = np.where(values >= self.upper, 1.0, np.where(values >= self.lower, self.mix, 0.0))
        return self.use_score * by_score + (1 - self.use_score) * self.fpr


@dataclass(frozen=True)
class FairRule:
    """The most accurate fair rule. Risks are shares of all people who get a wrong decision."""

    groups: tuple[GroupRule, ...]
    tpr: float
    risk: float
    free_risk: float
    """With the best separate threshold for each group, and no constraint."""

    @property
    def price(self) -> float:
        """The rise in the error rate that the constraint causes."""
        return self.risk - self.free_risk if self.risk - self.free_risk > _ROUNDING else 0.0


def _snapped(share: float) -> float:
    return 0.0 if share < 1e-10 else 1.0 if share > 1 - 1e-10 else float(share)


def _fair_rule(hulls: Sequence[Hull], rules: Sequence[GroupRule], tpr: float) -> FairRule:
    people = sum(hull.positives + hull.negatives for hull in hulls)
    errors = sum(
        hull.positives * (1 - tpr) + hull.negatives * rule.fpr for hull, rule in zip(hulls, rules, strict=True)
    )
    return FairRule(tuple(rules), tpr, errors / people, sum(hull.least_errors for hull in hulls) / people)


def _best_common_point(hulls: Sequence[Hull]) -> tuple[float, float]:
    """Kelley's cutting planes on the lowest hull: the tangents on either side meet at the next point to try."""
    break_even = sum(hull.negatives for hull in hulls) / sum(hull.positives for hull in hulls)

    def tangent(fpr: float) -> tuple[float, float]:
        return min(hull.tangent_at(fpr) for hull in hulls)

    left, (left_height, left_slope) = 0.0, tangent(0.0)
    if left_slope <= break_even:
        return 0.0, left_height
    right, (right_height, right_slope) = 1.0, tangent(1.0)
    if right_slope >= break_even:
        return 1.0, 1.0
    while True:
        step = (right_height - left_height - right_slope * (right - left)) / (left_slope - right_slope)
        fpr = min(max(left + step, left), right)
        height, slope = tangent(fpr)
        if not left < fpr < right or height >= left_height + left_slope * step - 1e-15:
            return fpr, min(height, 1.0)
        if slope > break_even:
            left, left_height, left_slope = fpr, height, slope
        else:
            right, right_height, right_slope = fpr, height, slope


def equalized_odds_rule(hulls: Sequence[Hull]) -> FairRule:
    """The most accurate rule that gives every group the same true- and false-positive rates.

    A group whose hull lies above the common point has to randomise, even where its scores are continuous.
    """
    fpr, tpr = _best_common_point(hulls)
    rules = []
    for hull in hulls:
        start, lift = hull.edge_at(fpr), hull.tangent_at(fpr)[0] - fpr
        mix = _snapped((fpr - hull.fpr[start]) / (hull.fpr[start + 1] - hull.fpr[start]))
        use_score = _snapped((tpr - fpr) / lift) if lift > _ROUNDING else 1.0
        upper, lower = hull.thresholds[start : start + 2].tolist()
        rules.append(GroupRule(upper, lower, mix, use_score, fpr, tpr))
    return _fair_rule(hulls, rules, tpr)


def _best_common_tpr(hulls: Sequence[Hull]) -> float:
    """Raise the rate until one more true positive costs more than one false positive, over all groups."""
    starts, cost_rises = [], []
    for hull in hulls:
        rising = np.flatnonzero(np.diff(hull.tpr) > 0)
        costs = hull.negatives * np.diff(hull.fpr)[rising] / np.diff(hull.tpr)[rising]
        starts.append(hull.tpr[rising])
        cost_rises.append(np.diff(costs, prepend=0.0))
    levels = np.concatenate(starts)
    order = np.argsort(levels, kind="stable")
    too_dear = np.cumsum(np.concatenate(cost_rises)[order]) >= sum(hull.positives for hull in hulls)
    return float(levels[order[too_dear.argmax()]]) if too_dear.any() else 1.0


def equal_opportunity_rule(hulls: Sequence[Hull]) -> FairRule:
    """The most accurate rule that gives every group the same true-positive rate. It never ignores the score."""
    tpr = _best_common_tpr(hulls)
    rules = []
    for hull in hulls:
        start = max(int(hull.tpr.searchsorted(tpr)) - 1, 0)
        rise = hull.tpr[start + 1] - hull.tpr[start]
        mix = _snapped((tpr - hull.tpr[start]) / rise) if rise > 0 else 0.0
        fpr = float(hull.fpr[start] + mix * (hull.fpr[start + 1] - hull.fpr[start]))
        upper, lower = hull.thresholds[start : start + 2].tolist()
        rules.append(GroupRule(upper, lower, mix, 1.0, fpr, tpr))
    return _fair_rule(hulls, rules, tpr)
