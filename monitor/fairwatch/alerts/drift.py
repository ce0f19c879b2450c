"""Whether a metric has moved from a baseline period by more than noise."""

import math
from typing import NamedTuple

import numpy as np

from fairwatch.alerts.measuring import Measurer
from fairwatch.alerts.pacing import Paces, periods_of
from fairwatch.alerts.past import News, Past
from fairwatch.alerts.timing import Terms
from fairwatch.evaluate.evaluator import BoundMetric
from fairwatch.plugin import Json, Reading

_STILL_DRIFTED = 0.5
"""A warning stands until the move has shrunk to this share of what raises one, so that it does not flap."""


class Estimate(NamedTuple):
    group: str | None
    reference: str | None
    value: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, reading: Reading) -> "Estimate":
        return cls(reading.group, reading.reference, reading.value or 0.0, reading.low, reading.high)


class Move(NamedTuple):
    window: int | None
    group: str | None
    reference: str | None
    baseline: float
    value: float
    size: float
    """In units of the noise."""
    drifted: bool


def size_of_move(before: Estimate, after: Estimate) -> float:
    """Above 1 where Donner and Zou's MOVER interval for the difference leaves out 0."""
    lower, upper = sorted((before, after), key=lambda estimate: estimate.value)
    if lower.high is None or upper.low is None:
        return 0.0
    noise = math.hypot(lower.high - lower.value, upper.value - upper.low)
    return (upper.value - lower.value) / max(noise, 1e-9)


class DriftWatch:
    """One metric on one attribute. The baseline's readings are kept, since its rows are not kept for ever."""

    def __init__(self, metric: BoundMetric, attribute: str, terms: Terms, span: tuple[int, int], saved: Json) -> None:
        self._metric, self._attribute, self._terms, self._span = metric, attribute, terms, span
        self._paces = Paces(attribute, terms, saved)
        saved = saved or {"people": 0, "baseline": [], "moves": []}
        self._people: float = saved["people"]
        self.baseline = [Estimate(*estimate) for estimate in saved["baseline"]]
        self._moves = [Move(*move) for move in saved["moves"] if move[0] in terms.windows]

    def to_json(self) -> Json:
        return {
            **self._paces.to_json(),
            "people": self._people,
            "baseline": list(map(list, self.baseline)),
            "moves": list(map(list, self._moves)),
        }

    def moves(self, now: int) -> list[Move]:
        """For each group, the window that has moved most. One whose rows have all left says nothing."""
        current = (move for move in self._moves if now - self._paces.each[move.window].last <= (move.window or now))
        return list({move.group: move for move in sorted(current, key=lambda m: (m.drifted, m.size))}.values())

    def take(self, news: News, now: int, past: Past) -> None:
        start, end = self._span
        if any(((cells["time"] + self._terms.bucket > start) & (cells["time"] < end)).any() for cells in news):
            self._measure_baseline(past)
        for _, length, first, _, pace in self._paces.due(news, np.array([now]), past):
            # The rest of a batch that began in the baseline is no fair sample either.
            after_batch = int(self._paces.batches.around(np.array([end - 1]))[1][0])
            span = self._measurer(past, max(first, end, after_batch), now)
            self._moves = [move for move in self._moves if move.window != length] + self._compare(span, length)
            pace.held = span.people

    def _measurer(self, past: Past, start: int, end: int) -> Measurer:
        return Measurer(self._metric, self._attribute, past.tallies(start, end), self._terms.repeats)

    def _alpha(self, span: Measurer) -> float:
        """The budget of one look at the brisk pace. It is fixed, since the baseline's intervals are made only once."""
        terms = self._terms
        brisk = min(periods_of(terms, length)[0] for length in terms.windows)
        return float(terms.allowance(brisk)) / (len(terms.windows) * max(len(span.large), span.comparisons))

    def _measure_baseline(self, past: Past) -> None:
        span = self._measurer(past, *self._span)
        # Fewer people than before means that retention has begun to remove them.
        if span.people >= self._people - 1e-6:
            self.baseline = list(map(Estimate.of, span.readings(self._alpha(span)).values()))
            self._people = span.people

    def _compare(self, span: Measurer, length: int | None) -> list[Move]:
        """Against the baseline's reference, so that a change of reference is no move."""
        drifted = {move.group for move in self._moves if move.window == length and move.drifted}
        references = dict.fromkeys(before.reference for before in self.baseline)
        readings = {reference: span.readings(self._alpha(span), reference) for reference in references}
        moves = []
        for before in self.baseline:
            if reading := readings[before.reference].get(before.group):
                after = Estimate.of(reading)
                size = size_of_move(before, after)
                moved = size > (_STILL_DRIFTED if before.group in drifted else 1)
                moves.append(Move(length, before.group, before.reference, before.value, after.value, size, moved))
        return moves
