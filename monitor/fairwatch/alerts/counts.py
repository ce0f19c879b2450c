"""Favourable decisions by time and group, and how they are cut into the detector's steps."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fairwatch.alerts.timing import BEGINNING, Times
from fairwatch.plugin import Json, Rates
from fairwatch.stats.intervals import Floats

EVERYONE = 0
"""The layer that counts all people. Layer `1 + y` counts those with the label y."""

_STEP_ROWS = 10 - 1e-6  # A thinner step seldom holds both groups. Fractional weights add up inexactly.
_LATE_POOL_BUCKETS = 12
_MOST_WAITING = 3000


@dataclass(frozen=True)
class Counts:
    """Entry `i` says that `hits[i]` of `totals[i]` people were favoured. Entries may repeat, in any order."""

    groups: tuple[str, ...]
    time: Times
    layer: NDArray[np.int64]
    group: NDArray[np.int64]
    hits: Floats
    totals: Floats

    @classmethod
    def from_json(cls, saved: Json) -> "Counts":
        groups, *columns = saved
        types = (np.int64, np.int64, np.int64, np.float64, np.float64)
        arrays: list[Any] = [np.array(column, kind) for column, kind in zip(columns, types, strict=True)]
        return cls(tuple(groups), *arrays)

    def to_json(self) -> Json:
        return [list(self.groups), *(column.tolist() for column in self._columns())]

    def _columns(self) -> list[NDArray[Any]]:
        return [getattr(self, field.name) for field in fields(self)[1:]]

    def where(self, keep: NDArray[Any] | slice) -> "Counts":
        return Counts(self.groups, *(column[keep] for column in self._columns()))

    def among(self, groups: tuple[str, ...]) -> "Counts":
        """The same counts, numbered by another list of groups. Groups that it lacks are left out."""
        if groups == self.groups:
            return self
        numbers = {name: number for number, name in enumerate(groups)}
        group = np.array([numbers.get(name, -1) for name in self.groups], np.int64)[self.group]
        return replace(self, groups=groups, group=group).where(group >= 0)

    def __add__(self, other: "Counts") -> "Counts":
        groups = tuple(sorted({*self.groups, *other.groups}))
        pairs = zip(self.among(groups)._columns(), other.among(groups)._columns(), strict=True)
        return Counts(groups, *map(np.concatenate, pairs))


NO_COUNTS = Counts.from_json([[]] * 6)


class History(Protocol):
    """The counts of any span of prediction time."""

    def between(self, starts: Times, ends: Times, groups: tuple[str, ...], layers: int) -> Rates:
        """Arrays by span, layer and group. A span holds its start and not its end."""


class Ledger:
    """A history in memory, which sums many spans at once."""

    def __init__(self, counts: Counts) -> None:
        self._groups = {name: number for number, name in enumerate(counts.groups)}
        self._times, time_rank = np.unique(counts.time, return_inverse=True)
        keys = self._first_key(counts.layer, counts.group) + time_rank
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._sums = [np.concatenate([[0.0], np.cumsum(column[order])]) for column in (counts.hits, counts.totals)]

    def _first_key(self, layer: NDArray[np.int64], group: NDArray[np.int64]) -> NDArray[np.int64]:
        return (layer * (len(self._groups) + 1) + group) * (len(self._times) + 1)

    def between(self, starts: Times, ends: Times, groups: tuple[str, ...], layers: int) -> Rates:
        numbers = np.array([self._groups.get(name, len(self._groups)) for name in groups], np.int64)
        first_key = self._first_key(np.arange(layers)[:, None], numbers)[..., None]
        low, high = (
            np.moveaxis(np.searchsorted(self._keys, first_key + np.searchsorted(self._times, edge)), -1, 0)
            for edge in (np.minimum(starts, ends), ends)
        )
        return Rates(*(sums[high] - sums[low] for sums in self._sums))


class Steps(NamedTuple):
    """Counts that are ready for the detector."""

    on_time: Counts
    ends: Times
    """Where each step of `on_time` ends. The first begins at the frontier."""
    late: Counts
    """Rows from behind the frontier, which may be compared only with others of the same time."""
    waiting: Counts


def cut_steps(counts: Counts, *, layers: list[int], frontier: int, closed: int, bucket: int) -> Steps:
    """Join quiet buckets until they hold enough rows in `layers`.

    The cuts depend on how many rows there are and never on their decisions, so they do not bias the detector.
    """
    counts = replace(counts, time=counts.time // bucket * bucket)
    recent = counts.where(counts.time >= frontier)
    times, sizes, _ = _sizes_by_time(recent, layers)
    running = np.concatenate([[0.0], np.cumsum(sizes[times < closed])])
    next_cut = np.searchsorted(running, running + _STEP_ROWS).tolist()
    cuts = [0]
    while next_cut[cuts[-1]] < len(running):
        cuts.append(next_cut[cuts[-1]])
    ends = times[np.array(cuts[1:], np.intp) - 1] + bucket
    taken = recent.time < (ends[-1] if len(ends) else BEGINNING)

    late = counts.where(counts.time < frontier)
    pool = _LATE_POOL_BUCKETS * bucket
    late = replace(late, time=np.where(_is_enough(late, layers), late.time, late.time // pool * pool))
    ready = _is_enough(late, layers)
    stragglers = _merged(late.where(~ready)).where(slice(-_MOST_WAITING, None))
    return Steps(recent.where(taken), ends, late.where(ready), stragglers + _merged(recent.where(~taken)))


def _sizes_by_time(counts: Counts, layers: list[int]) -> tuple[Times, Floats, NDArray[np.intp]]:
    times, index = np.unique(counts.time, return_inverse=True)
    sizes = np.bincount(index, counts.totals * np.isin(counts.layer, layers), len(times)).astype(np.float64)
    return times, sizes, index


def _is_enough(counts: Counts, layers: list[int]) -> NDArray[np.bool_]:
    _, sizes, index = _sizes_by_time(counts, layers)
    return sizes[index] >= _STEP_ROWS


def _merged(counts: Counts) -> Counts:
    if not len(counts.time):
        return counts
    (time, layer, group), index = np.unique([counts.time, counts.layer, counts.group], axis=1, return_inverse=True)
    hits, totals = (np.bincount(index.ravel(), column).astype(np.float64) for column in (counts.hits, counts.totals))
    return Counts(counts.groups, time, layer, group, hits, totals)
