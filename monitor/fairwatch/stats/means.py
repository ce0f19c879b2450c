"""Means of weighted values, and the standardised difference of two, with intervals.

Far in the tail, skewed values break Student's interval. `cautious` widens it to Bernstein's bound, with the variance
and the largest deviation that the sample shows.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fairwatch.stats.intervals import Floats
from fairwatch.stats.transport import weighted_sum

_ROUNDING = 1e-13
_UNBOUNDED = (-math.inf, math.inf)


def margin(error: float, freedom: float, alpha: float, *, largest_term: float | None = None) -> float:
    """Half of Student's interval for a sum with this standard error. With its `largest_term`, at least Bernstein's."""
    student = float(-stdtrit(freedom, alpha / 2)) * error
    if largest_term is None:
        return student
    rarity = math.log(2 / alpha)
    return max(student, math.sqrt(2 * rarity) * error + 2 * rarity * largest_term / 3)


@dataclass(frozen=True)
class Moments:
    size: float
    mean: float
    squares: float
    """The sum of squared deviations."""
    kurtosis: float
    reach: float
    """The largest deviation."""

    @classmethod
    def of(cls, values: Floats, weight: Floats) -> "Moments":
        """From at least one value. Constant values have a spread of exactly 0."""
        size, shifted = float(weight.sum()), values - values[0]
        offset = weighted_sum(weight, shifted) / size
        squared = np.square(shifted - offset)
        squares = weighted_sum(weight, squared)
        kurtosis = weighted_sum(weight, np.square(squared / (squares / size))) / size if squares > 0 else 3.0
        return cls(size, float(values[0]) + offset, squares, kurtosis, math.sqrt(squared.max()))

    @property
    def variance_of_mean(self) -> float:
        return self.squares / (self.size - 1) / self.size

    def margin(self, alpha: float, *, cautious: bool = False) -> float:
        """Half of Student's interval for the mean. Infinite where the values show no spread to go by."""
        if self.size < 2 or self.squares == 0:
            return math.inf
        largest = self.reach / self.size if cautious else None
        return margin(math.sqrt(self.variance_of_mean), self.size - 1, alpha, largest_term=largest)


def standardised_difference(
    first: Moments, second: Moments, alpha: float, *, cautious: bool = False
) -> tuple[float, float, float] | None:
    """Cohen's d, the difference of means over the pooled standard deviation, and its interval.

    The interval assumes neither equal variances nor normal tails. None where different means have no spread.
    """
    squares, freedom = first.squares + second.squares, first.size + second.size - 2
    if squares == 0 or freedom <= 0:
        return (0.0, *_UNBOUNDED) if first.mean == second.mean else None
    pooled = squares / freedom
    difference = (first.mean - second.mean) / math.sqrt(pooled)
    difference = difference if abs(difference) > _ROUNDING else 0.0
    if min(first.size, second.size) < 2:
        return difference, *_UNBOUNDED
    from_means = (first.variance_of_mean + second.variance_of_mean) / pooled
    from_spread = sum((each.squares / squares) ** 2 * max(each.kurtosis - 1, 2) / each.size for each in (first, second))
    error = math.sqrt(from_means + difference**2 * from_spread / 4)
    largest = max(each.reach / each.size for each in (first, second)) / math.sqrt(pooled) if cautious else None
    half = margin(error, min(first.size, second.size) - 1, alpha, largest_term=largest)
    return difference, difference - half, difference + half
