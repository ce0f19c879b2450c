"""The paging states of a limit that is not about two rates. It pages when a window's interval lies beyond it."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fairwatch.alerts.batches import Batches, Contents
from fairwatch.alerts.measuring import Measurer
from fairwatch.alerts.pacing import Paces
from fairwatch.alerts.pages import Change, net_changes
from fairwatch.alerts.past import News, Past
from fairwatch.alerts.timing import BEGINNING, Terms, Times
from fairwatch.evaluate.evaluator import BoundMetric
from fairwatch.evaluate.results import verdict_of
from fairwatch.plugin import Json, Reading


class ReadingWatch:
    """A group sees only the part of a window after its edge: the end of the data that last proved its state.

    So a recovery need not outweigh a long episode, and an episode that has cleared cannot page again.
    """

    def __init__(self, metric: BoundMetric, attribute: str, terms: Terms, saved: Json = None) -> None:
        self._metric, self._attribute, self._terms = metric, attribute, terms
        saved = saved or {"paces": None, "newest": BEGINNING, "states": []}
        self._paces = Paces(terms, saved["paces"])
        self._batches = Batches(terms.bucket, saved.get("batches"))
        self._newest: int = saved["newest"]
        self.states: dict[str | None, Change] = {state[1]: Change(*state) for state, _ in saved["states"]}
        self._edges: dict[str | None, int] = {state[1]: edge for state, edge in saved["states"]}

    def to_json(self) -> Json:
        states = [[list(state), self._edges[group]] for group, state in self.states.items()]
        return {
            "paces": self._paces.to_json(),
            "batches": self._batches.to_json(),
            "newest": self._newest,
            "states": states,
        }

    def evidence(self) -> dict[str | None, float]:
        return {}

    def take(self, news: News, looks: Times, past: Past) -> list[Change]:
        terms = self._terms
        starts = np.unique(news.rows["time"] // terms.bucket) * terms.bucket
        ends = np.maximum(np.concatenate([[BEGINNING], starts + terms.bucket]), self._newest)
        changes = []
        holds = self._batches.follow(news.rows["time"], looks, partial(self._contents, past))
        for index, length, pace in self._paces.due(looks, news.people_by(looks), holds.free):
            now = int(looks[index])
            level = float(terms.allowance(now - pace.last)) / len(terms.windows)
            edge = min(now, int(ends[np.searchsorted(starts, now)]))
            start = self._start(length, now, edge, released=holds.released[index])
            cuts = {group: time for group, time in self._cuts().items() if time > start}
            sizes = []
            for cut in sorted({start, *cuts.values()}):
                span = Measurer(self._metric, self._attribute, past.tallies(cut, now), terms.repeats)
                sizes.append(span.people)
                alpha = level / span.comparisons
                for reading, firing in self._calls(span, alpha, past, edge, now):
                    if cuts.get(reading.group, start) == cut and self._held_before(
                        reading, alpha, past, length, edge, now
                    ):
                        self._edges[reading.group] = edge
                        changes += self._become(Change(now, reading.group, firing, reading.reference, "window"))
            pace.held = min(sizes)
        self._newest = int(ends[-1])
        return net_changes(changes)

    def _start(self, length: int | None, now: int, edge: int, *, released: bool) -> int:
        starts = np.array([self._terms.start_of(length, now)])
        return max(
            int(self._batches.window_starts(starts, np.array([edge]), np.array([released]))[0]), self._terms.since
        )

    def _held_before(self, reading: Reading, alpha: float, past: Past, length: int | None, edge: int, now: int) -> bool:
        """Whether the window agreed when the absent one of two groups last had rows, if one is absent."""
        state, firing = self.states.get(reading.group), verdict_of(reading) == "breach"
        if reading.group is None or reading.reference is None or (firing and state and state.firing):
            return True

        def both_since(starts: Times) -> NDArray[np.bool_]:
            names = past.tallies(int(starts[0]), now).groups(self._attribute).names
            return np.array([reading.group in names and reading.reference in names])

        if both_since(self._batches.latest(np.array([edge])))[0]:
            return True
        end = int(self._batches.last_meeting(np.array([edge]), self._terms.absence, both_since)[0])
        start = max(self._start(length, end, end, released=True), self._cuts().get(reading.group, BEGINNING))
        span = Measurer(self._metric, self._attribute, past.tallies(start, end), self._terms.repeats)
        before = span.readings(alpha, reading.reference).get(reading.group)
        if before is None:
            return firing
        if firing:
            return verdict_of(replace(before, low=before.value, high=before.value)) == "breach"
        return verdict_of(before) == "pass"

    def _contents(self, past: Past, start: int, end: int) -> Contents:
        return Contents(Measurer(self._metric, self._attribute, past.tallies(start, end), 1).sizes)

    def _become(self, change: Change) -> list[Change]:
        if change.group in self.states and self.states[change.group].firing == change.firing:
            return []
        self.states[change.group] = change
        return [change]

    def _cuts(self) -> dict[str | None, int]:
        """A reference shares the edge of those who lost to it, since the two may change places."""
        cuts = dict(self._edges)
        for group, state in self.states.items():
            if state.reference is not None:
                cuts[state.reference] = max(cuts.get(state.reference, BEGINNING), self._edges[group])
        return cuts

    def _calls(self, span: Measurer, alpha: float, past: Past, edge: int, now: int) -> list[tuple[Reading, bool]]:
        """The readings that prove something, and whether that is a breach."""
        lost_to = {group: state.reference for group, state in self.states.items() if state.firing}
        usual = span.readings(alpha)
        calls = [
            (reading, True)
            for group, reading in usual.items()
            # A distance is the same from either end, and a new reference must not page for it again.
            if group not in lost_to and verdict_of(reading) == "breach" and not self._is_mirror(reading)
        ]
        for rival in dict.fromkeys(lost_to.values()):
            same = any(reading.reference == rival for reading in usual.values())
            gone = rival not in span.sizes and (
                rival not in past.tallies(edge - self._terms.absence, now).groups(self._attribute).names
            )
            readings = usual if same or gone else span.readings(alpha, rival)
            calls += [
                (reading, verdict == "breach")
                for group, reading in readings.items()
                if group in lost_to
                and lost_to[group] == rival
                and (verdict := verdict_of(reading)) in ("pass", "breach")
            ]
        return calls

    def _is_mirror(self, reading: Reading) -> bool:
        """Whether the reference is paging against this group."""
        state = self.states.get(reading.reference) if reading.reference else None
        return state is not None and state.firing and state.reference == reading.group
