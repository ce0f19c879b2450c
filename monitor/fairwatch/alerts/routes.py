"""The two routes to a page on a rate limit. Each works on a stretch of time at once, and changes no state."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairwatch.alerts.batches import Batches
from fairwatch.alerts.counts import History
from fairwatch.alerts.guards import Guards, Indices, Pair
from fairwatch.alerts.lanes import MEMORIES, Lanes
from fairwatch.alerts.timing import BEGINNING, Terms, Times
from fairwatch.ingest.wall_clock import DAY
from fairwatch.plugin import Rates
from fairwatch.stats.intervals import Floats, wilson
from fairwatch.stats.sequential import capital_path, fading_sums, log_e_values, mean_capital, refutes

ROUTE_SHARE = 0.5
"""Each route's share of the budget."""
FEWEST_STEPS = 6
"""The detector's verdict rests on this many steps, or on a day of traffic, so that a short dip does not page."""
_TYPICAL_LEVEL = 1e-6


class Looks(NamedTuple):
    turn: Indices
    time: Times
    elapsed: Times
    edge: Times
    """The end of the data that each look sees."""
    released: NDArray[np.bool_]
    """Whether it ends the wait for a batch."""


def log_threshold(terms: Terms) -> float:
    """How far one bucket's stake has to grow."""
    return -float(np.log(ROUTE_SHARE * terms.allowance(terms.bucket)))


def _least_size(pair: Pair) -> Floats:
    return np.minimum(pair[1], pair[3])


class DetectorRoute:
    """The sequential detector over some steps. Late rows pass `fades=False`: they teach it no rates."""

    def __init__(self, lanes: Lanes, guards: Guards, terms: Terms, rates: Rates, *, fades: bool = True) -> None:
        self._lanes, self._guards, self._terms, self._rates = lanes, guards, terms, rates
        counts = np.stack(rates, axis=-1)
        sums = [
            fading_sums(lanes.memory[:, :, kind], counts * fades, keep if fades else 1.0)
            for kind, keep in enumerate(MEMORIES)
        ]
        self.memory_after = np.stack([faded[-1] for faded in sums], axis=2)
        slow, fast = (Rates(faded[:-1, ..., 0], faded[:-1, ..., 1]) for faded in sums[:2])
        self._past, self._seen = slow, Rates(sums[2][1:, ..., 0], sums[2][1:, ..., 1])
        # Rivals are chosen from earlier steps, so the choice costs no budget. A lower bound passes over lucky small
        # groups, and size breaks ties.
        merit = np.maximum(wilson(*slow)[0], wilson(*fast)[0]) + 1e-9 * np.log1p(rates.totals)
        merit -= self._seen.totals < terms.min_rows
        self.rivals = guards.rivals(merit, lanes.groups)
        sizes = _least_size(guards.pair(rates, np.arange(len(lanes.groups)), self.rivals))
        self._lanes_in_play = np.maximum((sizes > 0).sum(axis=(1, 2)), 1)

    def _rivals_of(self, members: Indices) -> Indices:
        return np.where(self._lanes.broken[:, members], self._lanes.rival[:, members], self.rivals[..., members])

    def returns(self, members: Indices) -> tuple[Floats, NDArray[np.bool_]]:
        """The log returns by step, guard, member and bet; and where both groups had rows."""
        guards, rivals = self._guards, self._rivals_of(members)
        pair = guards.pair(self._rates, members, rivals)
        _, _, hits, totals = guards.pair(self._past, members, rivals)
        returns = log_e_values(
            pair,
            (hits + 0.5) / (totals + 1),
            ratio=guards.ratio,
            tolerance=guards.tolerance,
            mirrored=self._lanes.broken[:, members],
        )
        return returns / self._terms.repeats, _least_size(pair) > 0

    def path(self, members: Indices, spans: Times, counted: NDArray[np.bool_]) -> Floats:
        """The log capital before and after each step, from the `counted` steps of each lane."""
        returns, both = self.returns(members)
        stakes = np.log(ROUTE_SHARE * self._terms.allowance(spans) / self._lanes_in_play)
        caps = log_threshold(self._terms) * np.clip(spans / DAY, 1 / FEWEST_STEPS, 1)
        return capital_path(
            self._lanes.capital[:, members],
            np.where(counted & both, stakes[:, None, None], -np.inf),
            np.minimum(returns, caps[:, None, None, None]) * counted[..., None],
        )

    def has_won(self, members: Indices, capital: Floats) -> NDArray[np.bool_]:
        """Where the capital after a step changes the lane. A page about a handful of people would expose them."""
        seen = _least_size(self._guards.pair(self._seen, members, self._rivals_of(members)))
        return (mean_capital(capital) >= 1) & (seen >= self._terms.min_rows) & ~self._lanes.pooled_only[:, members]


class WindowRoute:
    """The windows' pooled counts at some looks.

    A lane sees only the part of a window after its edge. An episode that has cleared therefore cannot page again
    while it drains from a long window, and the good weeks before an episode cannot clear it.
    """

    def __init__(
        self, lanes: Lanes, guards: Guards, terms: Terms, history: History, looks: Looks, batches: Batches
    ) -> None:
        self._lanes, self._guards, self._terms, self._history = lanes, guards, terms, history
        self._looks, self._edges, self._released = looks.time, looks.edge, looks.released
        self._batches = batches
        self._level = ROUTE_SHARE * terms.allowance(looks.elapsed) / (len(terms.windows) * len(guards.each))

    def _between(self, starts: Times, ends: Times) -> Rates:
        starts = np.maximum(starts, self._terms.since)
        return self._history.between(starts, ends, self._lanes.groups, self._guards.layers)

    def _starts(self, length: int | None, ends: Times, edges: Times, released: NDArray[np.bool_]) -> Times:
        if length is None:
            return np.full_like(ends, BEGINNING)
        return self._batches.window_starts(ends - length, edges, released)

    def verdicts(self, members: Indices) -> tuple[NDArray[np.bool_], Indices]:
        """By look, guard and member: whether a window calls for a change, and against which rival."""
        edges = self._lanes.edge[:, members]
        calls = np.zeros((len(self._looks), *edges.shape), bool)
        rivals = np.zeros(calls.shape, np.intp)
        for length in self._terms.windows if len(self._looks) else ():
            starts = self._starts(length, self._looks, self._edges, self._released)
            cuts = np.maximum(edges, starts.min())
            for cut in np.unique(cuts):
                chosen = np.flatnonzero((cuts == cut).any(axis=0))
                rates = self._between(np.maximum(starts, cut), self._looks)
                call, rival = self._judge(rates, members[chosen], length)
                call &= (cuts[:, chosen] == cut) & ~calls[..., chosen]
                rivals[..., chosen] = np.where(call, rival, rivals[..., chosen])
                calls[..., chosen] |= call
        return calls, rivals

    def _judge(self, rates: Rates, members: Indices, length: int | None) -> tuple[NDArray[np.bool_], Indices]:
        guards, terms = self._guards, self._terms
        enough = rates.totals >= max(terms.min_rows, 1e-9)
        # Against a lucky small group nothing could be shown, although a large one nearly as well off would do.
        merit = np.where(enough, wilson(*rates, _TYPICAL_LEVEL)[0], -1) + 1e-12 * np.log1p(rates.totals)
        rivals = guards.rivals(merit, self._lanes.groups)[..., members]
        broken, lost_to = self._lanes.broken[:, members], self._lanes.rival[:, members]
        if guards.reference is None and broken.any():
            # Only a rival that has left the traffic for good is replaced, lest it hold a page for ever.
            present = self._between(self._edges - terms.absence, self._looks).totals > 0
            rivals = np.where(broken & present[:, guards.layer, lost_to], lost_to, rivals)

        tested = enough[:, guards.used_layers].any(axis=1).sum(axis=-1)
        # The data chose the reference, so any ordered pair could have been the one tested.
        pairs = np.maximum((tested - 1) * (1 if guards.reference is not None else tested), 1)
        pair = guards.pair(rates, members, rivals)
        level = (self._level / pairs)[:, None, None] * (_least_size(pair) >= terms.min_rows)
        calls = self._proves(pair, broken, level)
        if calls.any():
            latest = self._between(self._batches.latest(self._edges), self._looks)
            apart = calls & (_least_size(guards.pair(latest, members, rivals)) <= 0)
            for guard, place in np.argwhere(apart.any(axis=0)):
                at = np.flatnonzero(apart[:, guard, place])
                calls[at, guard, place] = self._held_before(
                    at, guard, members[place], rivals[at, guard, place], length, level[at, guard, place]
                )
        return calls, rivals

    def _proves(self, pair: Pair, broken: NDArray[np.bool_], level: Floats) -> NDArray[np.bool_]:
        """Where the counts show a breach or, in a broken lane, that the limit is kept."""
        k0, n0, k1, n1 = (column / self._terms.repeats for column in pair)
        ratio, tolerance = self._guards.ratio, self._guards.tolerance
        calls = refutes((k0, n0, k1, n1), ratio=ratio, tolerance=tolerance, alpha=level * ~broken)
        if broken.any():
            calls |= refutes((k1, n1, k0, n0), ratio=1 / ratio, tolerance=-tolerance / ratio, alpha=level * broken)
        return calls

    def _held_before(
        self, at: Indices, guard: int, member: int, rivals: Indices, length: int | None, level: Floats
    ) -> NDArray[np.bool_]:
        """Whether the window agreed when the absent one of two groups last had rows.

        One group's new rows against the other's old ones prove nothing, since everyone's rate may have moved.
        """
        guards, members = self._guards, np.array([member])

        def pair(starts: Times, ends: Times) -> Pair:
            return guards.pair(self._between(starts, ends), members, rivals[:, None, None])

        def both_since(starts: Times) -> NDArray[np.bool_]:
            return _least_size(pair(starts, self._looks[at]))[:, guard, 0] > 0

        ends = self._batches.last_meeting(self._edges[at], self._terms.absence, both_since)
        starts = self._starts(length, ends, ends, np.ones(len(ends), bool))
        before = pair(np.maximum(starts, self._lanes.edge[guard, member]), ends)
        if self._lanes.broken[guard, member]:
            return self._proves(before, self._lanes.broken[:, members], level[:, None, None])[:, guard, 0]
        return np.asarray(guards.shortfall(before)[:, guard, 0] >= 0)

    def shortfall(self, members: Indices, ends: Times, length: int = DAY) -> Floats:
        """Above 0 where the pooled estimate up to each end breaks a lane's claim, and 0 where a group is absent."""
        rates = self._between(ends - min(length, self._terms.longest), ends)
        return self._guards.shortfall(self._guards.pair(rates, members, self._lanes.rival[:, members]))
