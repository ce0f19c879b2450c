"""The paging states of a limit on rates: counts and looks in, changes out.

The daemon passes one look at a time, and replay passes all of them at once. The changes are the same.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairwatch.alerts.batches import Batches, Contents, Holds
from fairwatch.alerts.counts import NO_COUNTS, Counts, History, Ledger, cut_steps
from fairwatch.alerts.guards import Guards, Indices
from fairwatch.alerts.lanes import NO_CAPITAL, Lanes
from fairwatch.alerts.pages import Change, Route, net_changes
from fairwatch.alerts.routes import FEWEST_STEPS, DetectorRoute, Looks, WindowRoute, log_threshold
from fairwatch.alerts.timing import BEGINNING, Terms, Times
from fairwatch.plugin import Json
from fairwatch.stats.intervals import Floats
from fairwatch.stats.sequential import mean_capital

_MOST_TURNS_AT_ONCE = 4096
_MOST_LANE_TURNS_AT_ONCE = 200_000
_NEVER = np.iinfo(np.intp).max


class _Steps(NamedTuple):
    """Steps and looks are numbered together, in the order in which they happen. That number is their turn."""

    turn: Indices
    start: Times
    end: Times
    look: Times
    """When each is taken."""


class RateWatch:
    """Guards one metric's limit for every group of one attribute."""

    def __init__(self, guards: Guards, terms: Terms, saved: Json = None) -> None:
        self.guards, self.terms = guards, terms
        self._lanes = Lanes.from_json(saved["lanes"], guards) if saved else Lanes.fresh((), guards)
        self._waiting = Counts.from_json(saved["waiting"]) if saved else NO_COUNTS
        self._batches = Batches(terms.bucket, saved.get("batches") if saved else None)
        # The end of the last step, the end of the newest bucket with rows, and the last look that found new ones.
        clocks: list[int] = saved["clocks"] if saved else [BEGINNING] * 3
        self._frontier, self._newest, self._last_look = clocks
        self.states: dict[str | None, Change] = {state[1]: Change(*state) for state in saved["states"]} if saved else {}

    def to_json(self) -> Json:
        return {
            "lanes": self._lanes.to_json(),
            "waiting": self._waiting.to_json(),
            "batches": self._batches.to_json(),
            "clocks": [self._frontier, self._newest, self._last_look],
            "states": [list(state) for state in self.states.values()],
        }

    def evidence(self) -> dict[str | None, float]:
        """From 0 to 1, how near the detector is to changing each group's state."""
        lanes, progress = self._lanes, self._progress(self._lanes.capital)
        to_clear = np.where(lanes.broken, progress, 1).min(axis=0, initial=1)
        nearest = np.where(lanes.broken.any(axis=0), to_clear, progress.max(axis=0, initial=0))
        seen = lanes.memory[self.guards.used_layers, :, -1, 1].sum(axis=0)
        return {
            name: float(value)
            for name, value, rows in zip(lanes.groups, nearest, seen, strict=True)
            if rows >= max(self.terms.min_rows, 1e-9) and name != self.guards.reference
        }

    def _progress(self, capital: Floats) -> Floats:
        threshold = np.exp(log_threshold(self.terms))
        return np.asarray(np.log1p(np.minimum(mean_capital(capital), 1) * threshold) / np.log1p(threshold))

    def advance(self, arrivals: Counts, looks: Times, history: History) -> list[Change]:
        """Take the rising `looks`. Pass each count once, by the look that closes its bucket or when it comes."""
        terms, guards = self.terms, self.guards
        arrivals = arrivals.where(arrivals.time // terms.bucket * terms.bucket >= terms.since)
        named = () if guards.reference is None else (guards.reference,)
        self._lanes = self._lanes.widened({*arrivals.groups, *named}, guards)
        if not (guards.each and self._lanes.groups):
            return []
        counts = self._waiting + arrivals
        unseen = counts.time[counts.time >= self._newest]
        found, edges = self._new_rows(np.concatenate([unseen, arrivals.time]), looks, history)
        holds = self._batches.follow(counts.time, looks, partial(self._contents, history))
        taken, elapsed, edges, released = self._fresh_looks(looks, found, edges, holds)

        closed = np.minimum(terms.closed_by(looks), holds.start)
        # A batch makes one step, in its last bucket.
        counts = replace(counts, time=np.maximum(counts.time, self._batches.around(counts.time)[1] - terms.bucket))
        cut = cut_steps(
            counts, layers=guards.used_layers, frontier=self._frontier, closed=int(closed[-1]), bucket=terms.bucket
        )
        self._waiting = cut.waiting
        changes = self._take_late(cut.late, int(looks[0]))

        step_looks = looks[np.searchsorted(closed, cut.ends)]
        bounds = np.concatenate([[self._frontier], cut.ends])
        step_turns = np.arange(len(cut.ends)) + np.searchsorted(taken, step_looks)
        look_turns = np.arange(len(taken)) + np.searchsorted(step_looks, taken, "right")
        steps = _Steps(step_turns, bounds[:-1], bounds[1:], step_looks)
        fresh = Looks(look_turns, taken, elapsed, edges, released)
        self._frontier = int(bounds[-1])

        ledger = Ledger(cut.on_time)
        stride = min(_MOST_TURNS_AT_ONCE, 1 + _MOST_LANE_TURNS_AT_ONCE // self._lanes.broken.size)
        for first in range(0, len(step_turns) + len(look_turns), stride):
            some_steps = slice(*np.searchsorted(step_turns, [first, first + stride]))
            some_looks = slice(*np.searchsorted(look_turns, [first, first + stride]))
            changes += self._take_turns(
                _Steps(*(column[some_steps] for column in steps)),
                Looks._make(column[some_looks] for column in fresh),
                ledger,
                history,
            )
        changes = net_changes(changes)
        self.states.update((change.group, change) for change in changes)
        return changes

    def _contents(self, history: History, start: int, end: int) -> Contents:
        groups = self._lanes.groups
        rates = history.between(np.array([start]), np.array([end]), groups, self.guards.layers)
        hits, totals = (column[0, self.guards.used_layers].sum(axis=0) for column in rates)
        one_decision = bool(min(hits.sum(), (totals - hits).sum()) < 1e-6)
        return Contents(dict(zip(groups, totals.tolist(), strict=True)), one_decision)

    def _new_rows(self, row_times: Times, looks: Times, history: History) -> tuple[NDArray[np.bool_], Times]:
        """Which looks find new rows, and where the data that each sees ends."""
        bucket, closed = self.terms.bucket, self.terms.closed_by(looks)
        ends = np.unique(row_times // bucket + 1) * bucket
        ends = ends[ends <= closed[-1]]
        closed_so_far = np.searchsorted(ends, closed, "right")
        newest = np.maximum(np.concatenate([[BEGINNING], ends])[closed_so_far], self._newest)
        open_rows = history.between(closed, looks, self._lanes.groups, self.guards.layers).totals
        still_open = open_rows[:, self.guards.used_layers].any(axis=(1, 2))
        self._newest = int(newest[-1])
        return still_open | (np.diff(closed_so_far, prepend=0) > 0), np.where(still_open, looks, newest)

    def _fresh_looks(
        self, looks: Times, found: NDArray[np.bool_], edges: Times, holds: Holds
    ) -> tuple[Times, Times, Times, NDArray[np.bool_]]:
        """The looks with rows to judge. The others spend no budget and change nothing, so lost data cannot clear."""
        fresh = (found | holds.released) & holds.free
        times = np.concatenate([[self._last_look], looks[fresh]])
        self._last_look = int(times[-1])
        return times[1:], np.diff(times), edges[fresh], holds.released[fresh]

    def _take_late(self, late: Counts, now: int) -> list[Change]:
        """Late rows from any number of old buckets make one step, which adds no stake."""
        if not len(late.time):
            return []
        lanes, ledger, times = self._lanes, Ledger(late), np.unique(late.time)
        everyone = np.arange(len(lanes.groups))
        total = np.zeros_like(lanes.capital)
        for some in np.array_split(times, 1 + len(times) * lanes.broken.size // _MOST_LANE_TURNS_AT_ONCE):
            rates = ledger.between(some, some + 1, lanes.groups, self.guards.layers)
            detector = DetectorRoute(lanes, self.guards, self.terms, rates, fades=False)
            total += (detector.returns(everyone)[0] * (some[:, None, None] >= lanes.edge)[..., None]).sum(axis=0)
        lanes.capital += np.minimum(total, log_threshold(self.terms) / FEWEST_STEPS)
        changes = []
        for guard, group in np.argwhere(detector.has_won(everyone, lanes.capital)[-1]):
            rival = detector.rivals[-1, guard, group]
            changes += self._flip(guard, group, rival, edge=self._frontier, now=now, route="detector")
        return changes

    def _take_turns(self, steps: _Steps, looks: Looks, ledger: Ledger, history: History) -> list[Change]:
        """Find each group's first change, make it, and go over the later turns again for the groups that changed."""
        lanes, terms = self._lanes, self.terms
        rates = ledger.between(steps.start, steps.end, lanes.groups, self.guards.layers)
        detector = DetectorRoute(lanes, self.guards, terms, rates)
        windows = WindowRoute(lanes, self.guards, terms, history, looks, self._batches)
        turns = np.concatenate([steps.turn, looks.turn])
        steps_done = np.searchsorted(steps.turn, turns, "right")
        members = np.arange(len(lanes.groups))
        done = np.full(len(members), -1)
        changes: list[Change] = []
        while len(members):
            ahead = turns[:, None, None] > done[members]
            counted = ahead[: len(steps.turn)] & (steps.end[:, None, None] - terms.bucket >= lanes.edge[:, members])
            path = detector.path(members, steps.end - steps.start, counted)
            calls, rivals = windows.verdicts(members)
            if (pooled_only := lanes.pooled_only[:, members]).any():
                shortfall = windows.shortfall(members, looks.time)
                calls &= ~pooled_only | (shortfall <= 0)
                calls |= pooled_only & (shortfall < 0) & (mean_capital(path[steps_done[len(steps.turn) :]]) >= 1)
            due = np.concatenate([detector.has_won(members, path[1:]) & counted, calls]) & ahead
            first = np.where(due.any(axis=1), turns[:, None], _NEVER).argmin(axis=0)
            changed = due.any(axis=(0, 1))
            reached = np.where(changed, steps_done[first], len(steps.turn))
            capital = path[reached, :, np.arange(len(members))].swapaxes(0, 1)
            lanes.capital[:, members] = np.maximum(capital, NO_CAPITAL)
            for place in np.flatnonzero(changed):
                group, index = members[place], first[place]
                done[group] = turns[index]
                # Lanes break before others mend, so that a page passes from one to the next without a gap.
                due_guards: list[int] = np.flatnonzero(due[index, :, place]).tolist()
                for guard in sorted(due_guards, key=lambda guard: bool(lanes.broken[guard, group])):
                    if (look := index - len(steps.turn)) < 0:
                        rival, edge, now = detector.rivals[index, guard, group], steps.end[index], steps.look[index]
                        changes += self._flip(guard, group, rival, edge=edge, now=now, route="detector")
                    else:
                        rival, edge, now = rivals[look, guard, place], looks.edge[look], looks.time[look]
                        changes += self._flip_by_window(guard, group, rival, edge, now, windows)
            members = members[changed]
        lanes.memory = detector.memory_after
        return changes

    def _flip_by_window(
        self, guard: int, group: int, rival: int, edge: int, now: int, windows: WindowRoute
    ) -> list[Change]:
        lanes = self._lanes
        unconvinced = self._progress(lanes.capital[guard, group]) < 0.5
        changes = self._flip(guard, group, rival, edge=edge, now=now, route="window")
        if lanes.broken[guard, group] and unconvinced:
            # Unless the breach is too new for the detector, this is Simpson's paradox: the groups come at different
            # hours. The detector would clear the page at once, so the pooled counts must agree to that.
            member, lately = np.array([group]), FEWEST_STEPS * self.terms.bucket
            lanes.pooled_only[guard, group] = (
                windows.shortfall(member, np.array([now - lately]))[0, guard, 0] > 0
                or windows.shortfall(member, np.array([now]), lately)[0, guard, 0] < 0
            )
        return changes

    def _flip(self, guard: int, group: int, rival: int, *, edge: int, now: int, route: Route) -> list[Change]:
        lanes = self._lanes
        was_firing = bool(lanes.broken[:, group].any())
        lanes.broken[guard, group] ^= True
        lanes.pooled_only[guard, group] = False
        if lanes.broken[guard, group]:
            lanes.rival[guard, group] = rival
        firing = bool(lanes.broken[:, group].any())
        # Once a page clears, no other lane may raise it again for the same episode.
        spent = guard if firing else slice(None)
        lanes.capital[spent, group] = NO_CAPITAL
        lanes.edge[spent, group] = np.maximum(lanes.edge[spent, group], edge)
        if firing == was_firing:
            return []
        return [Change(int(now), lanes.groups[group], firing, lanes.groups[lanes.rival[guard, group]], route)]
