"""The paging states of a limit that is not about two rates. It pages when a window's interval lies beyond it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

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
        self._paces = Paces(attribute, terms, saved)
        states = saved["states"] if saved else []
        self.states: dict[str | None, Change] = {state[1]: Change(*state) for state, _ in states}
        self._edges: dict[str | None, int] = {state[1]: edge for state, edge in states}

    def to_json(self) -> Json:
        states = [[list(state), self._edges[group]] for group, state in self.states.items()]
        return {**self._paces.to_json(), "states": states}

    def evidence(self) -> dict[str | None, float]:
        return {}

    def take(self, news: News, looks: Times, past: Past) -> list[Change]:
        terms, changes = self._terms, []
        for now, length, start, edge, pace in self._paces.due(news, looks, past):
            level = float(terms.allowance(now - pace.last)) / len(terms.windows)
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
        return net_changes(changes)

    def _held_before(self, reading: Reading, alpha: float, past: Past, length: int | None, edge: int, now: int) -> bool:
        """Whether the window agreed when the absent one of two groups last had rows, if one is absent."""
        state, firing = self.states.get(reading.group), verdict_of(reading) == "breach"
        if reading.group is None or reading.reference is None or (firing and state and state.firing):
            return True

        def both_since(starts: Times) -> NDArray[np.bool_]:
            names = past.tallies(int(starts[0]), now).groups(self._attribute).names
            return np.array([reading.group in names and reading.reference in names])

        if both_since(self._paces.batches.latest(np.array([edge])))[0]:
            return True
        end = int(self._paces.batches.last_meeting(np.array([edge]), self._terms.absence, both_since)[0])
        start = max(self._paces.start_of(length, end, end, released=True), self._cuts().get(reading.group, BEGINNING))
        span = Measurer(self._metric, self._attribute, past.tallies(start, end), self._terms.repeats)
        before = span.readings(alpha, reading.reference).get(reading.group)
        if before is None:
            return firing
        if firing:
            return verdict_of(replace(before, low=before.value, high=before.value)) == "breach"
        return verdict_of(before) == "pass"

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
