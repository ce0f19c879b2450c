"""What statistical parity costs (Le Gouic, Loubes and Rigollet, 2020; Chzhen and others, 2020)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairwatch.stats.intervals import Floats
from fairwatch.stats.roc import Hull, roc_hull
from fairwatch.stats.transport import Distribution, shares_of, weighted_sum

_ROUNDING = 1e-13
_HELD_OUT_THRESHOLDS = 400


def regression_price(groups: Sequence[Distribution], center: Distribution) -> float:
    """Σ share·W_2²(group, center), where `center` is the groups' barycenter: the mean squared change made by repair."""
    # Since Q_B = Σ share·Q, this is the groups' spread about the common mean less the barycenter's.
    origin = center.quantile(0.5)
    spread = float(shares_of(groups) @ [group.mean_of(np.square(group.values - origin)) for group in groups])
    price = spread - center.mean_of(np.square(center.values - origin))
    return price if price > _ROUNDING * spread else 0.0


def repaired_moments(groups: Sequence[Distribution], center: Distribution) -> list[tuple[Floats, Floats]]:
    """For each value of each group, the mean and variance of what total repair turns it into. Ties spread out."""
    origin = float(center.quantile(0.5))
    levels, values = np.concatenate([[0.0], center.levels]), center.values - origin
    integrals = [np.concatenate([[0.0], np.cumsum(np.diff(levels) * values**power)]) for power in (1, 2)]
    moments = []
    for group in groups:
        edges = np.concatenate([[0.0], group.levels])
        widths = np.maximum(np.diff(edges), 1e-300)
        mean, square = (np.diff(np.interp(edges, levels, integral)) / widths for integral in integrals)
        moments.append((mean + origin, np.maximum(square - mean * mean, 0)))
    return moments


def _gain(scores: Distribution) -> float:
    return scores.mean_of(np.maximum(2 * scores.values - 1, 0))


def classification_price(groups: Sequence[Distribution], center: Distribution) -> float:
    """The rise in the error rate from accepting the same top share of every group, for calibrated scores."""
    price = float(shares_of(groups) @ [_gain(group) for group in groups]) - _gain(center)
    return price if price > _ROUNDING else 0.0


def lipschitz_bound(groups: Sequence[Distribution], center: Distribution) -> tuple[float, float]:
    """The bound 2√2·K·sqrt(Σ share·W_2²) of Gordaliza and others (2019), and the figure above which it is vacuous.

    It is taken over calibrated scores, where K is 1. Deciding alike for everyone is fair, and costs the second figure.
    """
    shares = shares_of(groups)
    base_rate = float(shares @ [group.mean_of(group.values) for group in groups])
    bayes_risk = base_rate - float(shares @ [_gain(group) for group in groups])
    return 2 * math.sqrt(2 * regression_price(groups, center)), max(min(base_rate, 1 - base_rate) - bayes_risk, 0.0)


@dataclass(frozen=True)
class GainCurve:
    """For one group's best thresholds: the share accepted, and the errors saved against accepting nobody."""

    accepted: Floats
    saved: Floats
    thresholds: Floats

    @classmethod
    def of(cls, scores: Floats, positives: Floats, people: Floats) -> "GainCurve":
        # A shear of the ROC curve with the same vertices, which exists even where a group has only one outcome.
        hull: Hull = roc_hull(scores, positives + people, people)
        return cls(hull.fpr, 2 * hull.positives * hull.tpr - 3 * hull.negatives * hull.fpr, hull.thresholds)


def best_common_rate(curves: Sequence[GainCurve]) -> float:
    """The share to accept in every group: raise it for as long as that saves errors over all groups."""
    starts = np.concatenate([curve.accepted[:-1] for curve in curves])
    slopes = [np.diff(curve.saved) / np.maximum(np.diff(curve.accepted), 1e-300) for curve in curves]
    falls = np.concatenate([-np.diff(slope, prepend=slope[0]) for slope in slopes])
    order = np.argsort(starts, kind="stable")
    exhausted = np.cumsum(falls[order]) >= sum(slope[0] for slope in slopes)
    return float(starts[order[exhausted.argmax()]]) if exhausted.any() else 1.0


def labelled_price(curves: Sequence[GainCurve], people: float) -> float:
    """The rise in the error rate against each group's best threshold, on the labels that the curves come from."""
    rate = best_common_rate(curves)
    lost = sum(curve.saved.max() - np.interp(rate, curve.accepted, curve.saved) for curve in curves) / people
    return float(lost) if lost > _ROUNDING else 0.0


def coarsened(scores: Floats, positives: Floats, people: Floats) -> tuple[Floats, Floats, Floats]:
    """Cells in order of score, merged into a few hundred. Each takes its lowest score, so thresholds stay real."""
    starts = np.unique(np.searchsorted(scores, scores[:: len(scores) // _HELD_OUT_THRESHOLDS + 1]))
    return scores[starts], np.add.reduceat(positives, starts), np.add.reduceat(people, starts)


def held_out_errors(curves: Sequence[GainCurve], others: Sequence[tuple[Floats, Floats, Floats]]) -> float:
    """How many more errors the parity rule makes than the free one, on other (scores, positives, people) by group."""
    rate, extra = best_common_rate(curves), 0.0
    for curve, (scores, positives, people) in zip(curves, others, strict=True):
        start = max(int(curve.accepted.searchsorted(rate)) - 1, 0)
        mix = (rate - curve.accepted[start]) / (curve.accepted[start + 1] - curve.accepted[start])
        fair = (1 - mix) * (scores >= curve.thresholds[start]) + mix * (scores >= curve.thresholds[start + 1])
        free = scores >= curve.thresholds[curve.saved.argmax()]
        extra += weighted_sum(2 * positives - people, free - fair)
    return extra
