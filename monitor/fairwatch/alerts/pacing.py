"""When a window is worth measuring again. Measuring is dear, and fewer looks leave more of the budget for each.

The choice rests on how many rows came and never on what they hold, so it biases no test.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairwatch.alerts.timing import BEGINNING, DAY, Terms, Times
from fairwatch.stats.intervals import Floats

_BRISK_BUCKETS = 12
_NOTABLE_SHARE = 0.1
_ANY = 1e-6


def periods_of(terms: Terms, length: int | None) -> tuple[int, int]:
    """How often a window is measured when a tenth of its rows are new, and when any is."""
    slow = max(min(length or DAY, DAY // 2) // terms.bucket, 1) * terms.bucket
    return min(_BRISK_BUCKETS * terms.bucket, slow), slow


@dataclass
class Pace:
    """The looks at one window."""

    last: int = BEGINNING
    held: float = 0.0
    """The people that the last look measured."""
    pending: float = 0.0
    """Those who have come since."""

    def next_due(self, looks: Times, arrived: Floats, periods: tuple[int, int]) -> int:
        """The index of the first look that is due, or their number. `arrived` is a running total beside `pending`."""
        brisk, slow = ((self.last // period + 1) * period for period in periods)
        chances = ((self.held, self.last + 1), (_NOTABLE_SHARE * self.held, brisk), (0, slow))
        return min(
            int(max(np.searchsorted(arrived, max(people, _ANY) - self.pending), np.searchsorted(looks, earliest)))
            for people, earliest in chances
        )


class Paces:
    """The pace of each window."""

    def __init__(self, terms: Terms, saved: list[list[float]] | None = None) -> None:
        self._terms = terms
        known = {length: Pace(int(last), held, pending) for length, last, held, pending in saved or ()}
        self.each = {length: known.get(length or 0, Pace(pending=float(bool(saved)))) for length in terms.windows}

    def to_json(self) -> list[list[float]]:
        return [[length or 0, pace.last, pace.held, pace.pending] for length, pace in self.each.items()]

    def due(
        self, looks: Times, arrived: Floats, free: NDArray[np.bool_] | None = None
    ) -> Iterator[tuple[int, int | None, Pace]]:
        """Each look that is due, by its index, with the window's length. The caller sets the pace's `held`.

        One that is not `free` is put off until the next that is.
        """
        allowed = np.append(np.arange(len(looks)) if free is None else np.flatnonzero(free), len(looks))

        def next_due(length: int | None) -> int:
            index = self.each[length].next_due(looks, arrived, periods_of(self._terms, length))
            return int(allowed[np.searchsorted(allowed, index)])

        upcoming = {length: next_due(length) for length in self.each}
        while (index := min(upcoming.values())) < len(looks):
            length = min(upcoming, key=upcoming.__getitem__)
            pace = self.each[length]
            yield index, length, pace
            pace.last, pace.pending = int(looks[index]), -float(arrived[index])
            upcoming[length] = next_due(length)
        for pace in self.each.values():
            pace.pending += float(arrived[-1])
