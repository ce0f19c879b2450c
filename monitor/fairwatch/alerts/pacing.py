"""When a window is worth measuring again. Measuring is dear, and fewer looks leave more of the budget for each.

The choice rests on how many rows came and never on what they hold, so it biases no test.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairwatch.alerts.batches import Batches, Contents
from fairwatch.alerts.measuring import group_sizes
from fairwatch.alerts.past import News, Past
from fairwatch.alerts.timing import BEGINNING, Terms, Times
from fairwatch.ingest.wall_clock import DAY
from fairwatch.plugin import Json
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


class Due(NamedTuple):
    """A window to measure."""

    now: int
    length: int | None
    start: int
    edge: int
    """The end of the data that the look sees."""
    pace: Pace
    """The caller sets its `held`."""


class Paces:
    """The pace of each window over one attribute. None is measured while a batch is coming, or cuts through one."""

    def __init__(self, attribute: str, terms: Terms, saved: Json = None) -> None:
        self._attribute, self._terms = attribute, terms
        known = {each[0]: Pace(*each[1:]) for each in saved["paces"]} if saved else {}
        self.each = {length: known.get(length or 0, Pace(pending=float(bool(saved)))) for length in terms.windows}
        self.batches = Batches(terms.bucket, saved and saved.get("batches"))
        self._newest: int = saved.get("newest", BEGINNING) if saved else BEGINNING

    def to_json(self) -> Json:
        paces = [[length or 0, pace.last, pace.held, pace.pending] for length, pace in self.each.items()]
        return {"paces": paces, "batches": self.batches.to_json(), "newest": self._newest}

    def start_of(self, length: int | None, now: int, edge: int, *, released: bool) -> int:
        starts = np.array([self._terms.start_of(length, now)])
        start = self.batches.window_starts(starts, np.array([edge]), np.array([released]))[0]
        return max(int(start), self._terms.since)

    def due(self, news: News, looks: Times, past: Past) -> Iterator[Due]:
        def contents(start: int, end: int) -> Contents:
            return Contents(group_sizes(past.tallies(start, end), self._attribute))

        bucket, arrived = self._terms.bucket, news.people_by(looks)
        starts = np.unique(news.rows["time"] // bucket) * bucket
        ends = np.maximum(np.concatenate([[BEGINNING], starts + bucket]), self._newest)
        holds = self.batches.follow(news.rows["time"], looks, contents)
        allowed = np.append(np.flatnonzero(holds.free), len(looks))

        def next_due(length: int | None) -> int:
            index = self.each[length].next_due(looks, arrived, periods_of(self._terms, length))
            return int(allowed[np.searchsorted(allowed, index)])

        upcoming = {length: next_due(length) for length in self.each}
        while (index := min(upcoming.values())) < len(looks):
            length = min(upcoming, key=upcoming.__getitem__)
            pace, now = self.each[length], int(looks[index])
            edge = min(now, int(ends[np.searchsorted(starts, now)]))
            yield Due(now, length, self.start_of(length, now, edge, released=holds.released[index]), edge, pace)
            pace.last, pace.pending = now, -float(arrived[index])
            upcoming[length] = next_due(length)
        for pace in self.each.values():
            pace.pending += float(arrived[-1])
        self._newest = int(ends[-1])
