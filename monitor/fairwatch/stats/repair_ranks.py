"""A distribution in bounded space, with randomised ranks and quantiles."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fairwatch.stats.intervals import Floats
from fairwatch.stats.sorting import places

RANK_DECIMALS = 12
_ENOUGH_QUANTILES = 2000
_FLOAT32_ERROR = 2.0**-23


def knots(values: Floats, cumulative: Floats, limit: int, cut: float | None = None) -> tuple[Floats, Floats, Floats]:
    """Keep at most `limit` of the rising `values`, each with the share below it and the share up to it.

    All are kept where they fit. Otherwise most are evenly spaced quantiles, so any large tie is kept whole. The rest
    go where spreading people evenly between two knots would do harm: into the tails, down to single values; on both
    sides of the widest gaps; and around the share `cut`, where a decision changes.
    """
    upto = np.round(cumulative, RANK_DECIMALS)
    upto[-1] = 1.0
    if len(values) <= limit:
        return values, np.concatenate([[0.0], upto[:-1]]), upto
    spare = max(limit - _ENOUGH_QUANTILES, limit // 13, 12)
    tail, gaps, last = spare // 3, spare // 6, len(values) - 1
    even = limit - 2 * tail - 2 * gaps - 3
    from_end = np.geomspace(1, 1 + last * tail / (8 * even), tail).astype(np.intp) - 1
    widest = _largest(np.diff(values), gaps)
    around_cut = np.empty(0, np.intp) if cut is None else (upto.searchsorted(cut) + np.arange(-1, 2)).clip(0, last)
    quantiles = upto.searchsorted(np.arange(even) / even)
    keep = np.zeros(len(values), np.bool_)
    keep[np.concatenate([quantiles, from_end, last - from_end, widest, widest + 1, around_cut])] = True
    kept = np.flatnonzero(keep)
    return values[kept], np.where(kept > 0, upto[kept - 1], 0.0), upto[kept]


def _largest(sizes: Floats, count: int) -> NDArray[np.intp]:
    """Where the `count` largest are. Each of as many columns holds one that reaches the floor, which rules most out."""
    floor = sizes[: len(sizes) // count * count].reshape(-1, count).max(axis=0).min()
    candidates = np.flatnonzero(sizes >= floor)
    return candidates[sizes[candidates].argsort(kind="stable")[-count:]]


def rounding_error(values: Floats) -> float:
    """Half of the last decimal place, for values that were written with at most 9. Fewer than 3 count as 3."""
    with np.errstate(over="ignore"):
        return next((0.5 / 10**places for places in range(3, 10) if (values.round(places) == values).all()), 0.0)


def _slopes(rise: Floats, run: Floats) -> Floats:
    return np.divide(rise, run, out=np.zeros(len(run)), where=run > 0)


class Ranks:
    """The distribution that `knots` describes, with the mass between two knots spread evenly.

    A value within `tolerance` of a knot, or within the error of a 32-bit float, is tied with it. A log rounds the
    scores that serving code sees in full, and a tie that went unrecognised would not be broken at random.
    """

    def __init__(self, values: Floats, below: Floats, upto: Floats, tolerance: float = 0.0) -> None:
        self.values, self.below, self.upto = values, below, upto
        between, gaps = below[1:] - upto[:-1], np.diff(values)
        reach = tolerance + _FLOAT32_ERROR * np.abs(values)
        self._edges = values - np.minimum(reach, np.concatenate([[np.inf], gaps / 2]))
        # Entry j of these is about the last knot whose edge a value reaches; entry 0 is for values under every knot.
        self._reach = np.concatenate([[0.0], reach])
        self._start = np.concatenate([values[:1], values])
        self._rank = np.concatenate([[0.0], upto])
        self._tie = np.concatenate([[0.0], upto - below])
        self._density = np.concatenate([[0.0], _slopes(between, gaps), [0.0]])
        self._spread = np.concatenate([[0.0], _slopes(gaps, between)])

    def rank(self, x: Floats, draw: Callable[[NDArray[np.intp]], Floats]) -> Floats:
        """F(x−) + U · (F(x) − F(x−)), which is uniform even where values are tied. `draw` gives U at those places."""
        j = places(self._edges, x, "right")
        past = x - self._start.take(j)
        tied = (past <= self._reach.take(j)).nonzero()[0]
        offset: Floats = np.multiply(past, self._density.take(j), out=past)
        offset[tied] = self._tie.take(j[tied]) * (draw(tied) - 1)
        offset += self._rank.take(j)
        return offset

    def quantile(self, u: Floats) -> Floats:
        """The smallest value whose cumulative share reaches `u`."""
        j = places(self.upto[:-1], u, "left")
        return np.asarray(self.values.take(j) - np.maximum(self.below.take(j) - u, 0) * self._spread.take(j))
