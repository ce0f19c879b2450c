"""Why a gap between two groups moved from one period to another: a change of mix, or a change within segments.

This is Kitagawa's decomposition (1955). A group's mean is Σ w·r over segments, with shares w and means r. With primes
for the later period, p the group's earlier mean and r* the segment's mean over both periods together:

    mix = (w' − w)·(r* − p)        within = w'·(r' − r*) − w·(r − r*)

These add up exactly to the change in the group's mean. Kitagawa takes the midpoint of r and r' for r*; pooling also
serves a segment that is rare or absent in one period, such as a new model version.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from fairwatch.stats.intervals import Floats
from fairwatch.stats.transport import Distribution

_DRAWS = 2000
_ROUNDING = 1e-12


class Effect(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 or -1 where the interval leaves out 0, else 0."""
        return int(self.low > _ROUNDING) - int(self.high < -_ROUNDING)


@dataclass(frozen=True)
class Strata:
    """Arrays indexed by period (earlier, later), group (monitored, reference) and segment."""

    people: Floats
    means: Floats
    variances: Floats
    """Of one person's value."""

    @classmethod
    def of_rates(cls, hits: ArrayLike, totals: ArrayLike) -> "Strata":
        count, people = np.asarray(hits, np.float64), np.asarray(totals, np.float64)
        # Agresti and Coull's two added hits and misses keep 0 of 4 from looking certain.
        smoothed = (count + 2) / (people + 4)
        return cls(people, _divided(count, people), smoothed * (1 - smoothed))

    @classmethod
    def of_sums(cls, totals: ArrayLike, sums: ArrayLike, squares: ArrayLike) -> "Strata":
        """From the sums of values and of their squares."""
        people, first, second = (np.asarray(each, np.float64) for each in (totals, sums, squares))
        means = _divided(first, people)
        overall = second.sum() / people.sum() - (first.sum() / people.sum()) ** 2
        # A few people say little about their own spread, so they borrow four people's worth from everyone.
        return cls(people, means, np.maximum(second - first * means + 4 * overall, 0) / (people + 3))


@dataclass(frozen=True)
class SegmentChange:
    total: Effect
    mix: float
    within: float
    stands_out: bool
    """Whether it moved the gap by more than noise, and by more than its share of the people would."""


@dataclass(frozen=True)
class Decomposition:
    change: Effect
    mix: Effect
    within: Effect
    segments: tuple[SegmentChange, ...]


def _divided(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(top / np.where(bottom > 0, bottom, 1))


def _parts(people: Floats, means: Floats, ratio: bool) -> tuple[Floats, Floats]:
    """Each segment's mix and within parts. The arguments may have further axes in front."""
    shares = people / people.sum(axis=-1, keepdims=True)
    overall = (shares * means).sum(axis=-1, keepdims=True)
    pooled = _divided((people * means).sum(axis=-3), people.sum(axis=-3))
    (w0, w1), (r0, r1), (p0, p1) = (np.moveaxis(each, -3, 0) for each in (shares, means, overall))
    slopes = np.array([[1.0], [-1.0]])
    if ratio:
        # a'/b' − a/b = (a' − a)·mean(1/b) − (b' − b)·mean(a)/(b·b'), with no remainder.
        (a0, b0), (a1, b1) = np.moveaxis(p0, -2, 0), np.moveaxis(p1, -2, 0)
        slopes = np.stack([(1 / b0 + 1 / b1) / 2, -(a0 + a1) / (2 * b0 * b1)], axis=-2)
    mix, within = (w1 - w0) * (pooled - p0), w1 * (r1 - pooled) - w0 * (r0 - pooled)
    return (slopes * mix).sum(axis=-2), (slopes * within).sum(axis=-2)


def decompose(strata: Strata, *, ratio: bool, alpha: float, repeats: float = 1) -> Decomposition:
    """Split the change in the groups' difference, or in their ratio. Each interval has the level 1 − alpha.

    Both groups need people in both periods, and a ratio needs a reference whose mean is above 0. Standard errors come
    from a seeded parametric bootstrap, in which `repeats` rows count as one.
    """
    random = np.random.default_rng(0)
    independent, shape = strata.people / repeats, (_DRAWS, *strata.people.shape)
    noise = random.standard_normal(shape) * np.sqrt(_divided(strata.variances, independent))
    drawn_people = (random.standard_gamma(independent, shape) + np.finfo(float).tiny) * (independent > 0)
    # The estimate rides along as the first draw.
    people = np.concatenate([independent[None], drawn_people])
    mix, within = _parts(people, np.concatenate([strata.means[None], strata.means + noise]), ratio)
    totals = mix + within
    change = totals.sum(axis=-1)
    sizes = (people.sum(axis=-2) / people.sum(axis=(-2, -1))[..., None]).mean(axis=-2)
    excess = totals - sizes * change[:, None]
    z = -ndtri(alpha / 2)

    def effect(draws: Floats) -> Effect:
        value, half = float(draws[0]), float(z * draws[1:].std())
        return Effect(value, value - half, value + half)

    segments = []
    for at in range(totals.shape[1]):
        total = effect(totals[:, at])
        stands_out = total.sign != 0 and total.sign == effect(excess[:, at]).sign
        segments.append(SegmentChange(total, float(mix[0, at]), float(within[0, at]), stands_out))
    return Decomposition(effect(change), effect(mix.sum(axis=-1)), effect(within.sum(axis=-1)), tuple(segments))


def separation(first: Distribution, second: Distribution, alpha: float, repeats: float = 1) -> Effect:
    """Kolmogorov and Smirnov's distance, the widest gap between two distribution functions, which has no unit.

    The interval bounds the error of the whole difference of the two functions, so it holds at a distance of 0 too,
    where the estimate is biased upwards.
    """
    points = np.concatenate([first.values, second.values])
    distance = float(np.abs(first.share_up_to(points) - second.share_up_to(points)).max())
    error = float(np.sqrt(np.log(2 / alpha) / 2 * repeats * (1 / first.size + 1 / second.size)))
    return Effect(distance, max(distance - error, 0), min(distance + error, 1))
