"""The smallest level of partial repair at which every group's favourable rate is `target` times any other's."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from fairwatch.stats.intervals import Floats
from fairwatch.stats.transport import Distribution, weighted_sum

LEVEL_STEPS = 10_000
_ROUNDING = 1e-9


def part_way(start: Floats, end: Floats, level: float) -> Floats:
    """(1 − level)·start + level·end, and exactly so at levels 0 and 1 and where the two are equal."""
    return end if level == 1 else start + level * (end - start)


def random_level(rates: Sequence[float], repaired_rate: float, target: float) -> float:
    """For random repair, under which each rate is the mixture of itself and the rate after total repair."""
    shortfall = target * max(rates) - min(rates)
    return shortfall / (shortfall + (1 - target) * repaired_rate) if shortfall > _ROUNDING * max(rates) else 0.0


def geometric_level(
    groups: Sequence[Distribution], center: Distribution, threshold: float, target: float, *, adverse: bool
) -> float:
    """For geometric repair, in steps of 1 / LEVEL_STEPS.

    Each group's rate moves one way, towards the rate after total repair, which lies between the lowest rate and the
    highest. So their ratio only rises, and bisection finds the level.
    """
    pieces = []
    for group in groups:
        levels = np.union1d(group.levels, center.levels)
        pieces.append((np.diff(levels, prepend=0.0), group.quantile(levels), center.quantile(levels)))

    def reaches(step: int) -> bool:
        rates = [
            weighted_sum(widths, 1.0 * ((part_way(start, end, step / LEVEL_STEPS) >= threshold) != adverse))
            for widths, start, end in pieces
        ]
        return min(rates) >= (target - _ROUNDING) * max(rates)

    return bisect_left(range(LEVEL_STEPS), True, key=reaches) / LEVEL_STEPS


def share_left_below(group: Distribution, center: Distribution, level: float, threshold: float) -> float:
    """The share of a group that geometric repair leaves under the threshold."""
    low, high = 0.0, 1.0
    while high - low > _ROUNDING:
        middle = (low + high) / 2
        reaches = part_way(group.quantile(middle), center.quantile(middle), level) >= threshold
        low, high = (low, middle) if reaches else (middle, high)
    return low


def favourable_rate(scores: Distribution, threshold: float, *, adverse: bool) -> float:
    """The share of people on the good side of the threshold."""
    below = float(scores.share_below(threshold))
    return below if adverse else 1 - below
