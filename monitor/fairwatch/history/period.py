"""Any period of a monitor's past. Each day comes from rows or from daily cells, and never from both."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairwatch.evaluate.cells import Cells
from fairwatch.evaluate.results import rfc3339
from fairwatch.groups import UNKNOWN, group_key
from fairwatch.history.database import FOREVER, Day, History
from fairwatch.history.days import DailyCells, at_least, is_whole, outlines
from fairwatch.history.meaning import Meaning, restated
from fairwatch.ingest.wall_clock import DAY
from fairwatch.plugin import InputError

if TYPE_CHECKING:
    from fairwatch.store.monitor import MonitorStore

EXACT_PEOPLE = 5_000_000
"""Up to this many, the store's scores are not rounded."""
_PARTS_PER_MERGE = 32


class _Stretch(NamedTuple):
    """The span of time for which a store supplies the rows."""

    store: MonitorStore
    start: int
    end: int
    days: dict[int, Cells]


class PastPeriod:
    """A day that rests on daily cells cannot be cut, so `start` and `end` widen to hold it whole.

    `reread` holds what the sources have now. It stands in for the rows that retention has deleted from `store`.
    """

    def __init__(
        self,
        store: MonitorStore,
        history: History,
        now: int,
        span: tuple[int | None, int | None],
        reread: MonitorStore | None = None,
    ) -> None:
        self._monitor, self._store, self._history = store.columns, store, history
        self.meaning = Meaning.of(store)
        self.vocabulary = store.vocabulary.copy()
        self._codes: dict[str, dict[str, int]] = {}
        start, end = span

        def within(day: int) -> bool:
            return (start is None or day + DAY > start) and (end is None or day < end)

        self._stretches = _stretches(store, reread)
        held: dict[int, list[Cells]] = defaultdict(list)
        for stretch in self._stretches:
            for midnight in filter(within, stretch.days):
                held[midnight].append(stretch.days[midnight])
        self.held_people = {day: sum(float(part.weight.sum()) for part in parts) for day, parts in held.items()}
        """What the rows have of each day, whether or not they are used."""
        kept = [day for day in history.days() if within(day.day)]
        sources = [Meaning.parse(day.meaning).rows for day in sorted(kept, key=lambda day: day.configuration)]
        self.from_other_source = bool(sources) and not held and self.meaning.rows not in sources
        """With nothing under the current source, id and time, the period rests on the last that has something."""
        self._source = sources[-1] if self.from_other_source else self.meaning.rows

        chosen: dict[int, Day] = {}
        unusable: dict[int, Day] = {}
        for day in sorted(kept, key=lambda day: (day.people, day.meaning == self.meaning.text, day.configuration)):
            if day.day in held and day.meaning == self.meaning.text and is_whole(store, now, day):
                continue
            if (daily := self._usable(day)) is None:
                unusable[day.day] = day
            elif day.day not in held or not _holds_all(held[day.day], day, daily):
                chosen[day.day] = day
        self.days = sorted(chosen.values())
        """Those that rest on daily cells."""
        self.people_by_day = self.held_people | {day.day: day.people for day in self.days}
        self.left_out = _not_made_up_for(sorted(unusable.values()), self.people_by_day)
        """Days of another meaning, which had more people than the period has for them."""
        self.start = min(start, self.days[0].day) if self.days and start is not None else start
        self.end = max(end, self.days[-1].day + DAY) if self.days and end is not None else end
        for stretch in self._stretches[:-1]:
            self._learn(stretch.store.vocabulary.spellings)
        for daily in map(self._usable, self.days):
            self._learn(daily.names if daily else {})

    def _usable(self, day: Day) -> DailyCells | None:
        """The day's cells as far as they have the current meaning, unless they count other people or decisions."""
        then = Meaning.parse(day.meaning)
        changed = self.meaning.changed_since(then)
        if then.rows != self._source or "weight" in changed:
            return None
        daily = DailyCells.unpack(self._history.cells_of(day))
        threshold = None if self._monitor.decision else self._monitor.threshold
        tables = [restated(table, changed, threshold) for table in daily.tables]
        essential = "decision" if self._monitor.has_decisions else "score"
        if essential in changed and not any(essential in table.columns for table in tables):
            return None
        return DailyCells(tables, {name: each for name, each in daily.names.items() if name not in changed})

    def _learn(self, spellings: Mapping[str, Sequence[str]]) -> None:
        """Give a code to each name that the store has not seen. Bands and proxies have only their set names."""
        for column in set(spellings).intersection(self._store.layout.names):
            kind, _, attribute = column.partition(":")
            settings = self._monitor.protected[attribute] if kind == "group" else None
            known = list(self.vocabulary.names(self._monitor, column))
            codes = self._codes.setdefault(column, {group_key(name): code for code, name in enumerate(known)})
            if settings is None or not (settings.bands or settings.probabilities):
                for name in spellings[column]:
                    if codes.setdefault(group_key(name), len(known)) == len(known):
                        known.append(name)
                self.vocabulary.spellings[column] = tuple(known)

    def _recoded(self, cells: Cells, spellings: Mapping[str, Sequence[str]]) -> Cells:
        columns = dict(cells.columns)
        for name in set(spellings).intersection(columns):
            codes = [self._codes[name].get(group_key(each), UNKNOWN) for each in spellings[name]]
            columns[name] = np.array([*codes, UNKNOWN], np.int16)[cells[name]]
        return replace(cells, columns=columns)

    def cells(self, names: Sequence[str]) -> Cells:
        parts: list[Cells] = []
        for part in self._parts(names):
            parts.append(part)
            if len(parts) == _PARTS_PER_MERGE:
                parts = [_merged(parts, names)]
        return _merged(parts or [self._store.period(0, 0).cells(names)], names)

    def _parts(self, names: Sequence[str]) -> Iterator[Cells]:
        start = -FOREVER if self.start is None else self.start
        for day in self.days:
            yield self._recall(day, names)
            yield from self._rows(start, day.day, names)
            start = day.day + DAY
        yield from self._rows(start, FOREVER if self.end is None else self.end, names)

    def _rows(self, start: int, end: int, names: Sequence[str]) -> Iterator[Cells]:
        exact = sum(self.people_by_day.values()) <= EXACT_PEOPLE and not self._store.layout.is_wide(names)
        for stretch in self._stretches:
            first, last = max(start, stretch.start), min(end, stretch.end)
            if first < last and any(first - DAY < day < last for day in stretch.days):
                cells = stretch.store.period(_open(first), _open(last), exact=exact).cells(names)
                yield (
                    cells if stretch.store is self._store else self._recoded(cells, stretch.store.vocabulary.spellings)
                )

    def _recall(self, day: Day, names: Sequence[str]) -> Cells:
        """An attribute or a label that was not recorded on that day is unknown for its rows."""
        daily = self._usable(day) or DailyCells([], {})
        recorded = {name for table in daily.tables for name in table.columns}
        optional = ("group:", "labelled", *["label"] * self._store.layout.binary_label)
        absent = {name for name in names if name not in recorded and name.startswith(optional)}
        present = [name for name in names if name not in absent]
        covering = [table for table in daily.tables if set(present) <= set(table.columns)]
        if not covering:
            lacking = [name.rpartition(":")[2] for name in present if name not in recorded]
            what = ", ".join(lacking) if lacking else "this combination of columns"
            date = str(rfc3339(day.day / 1e6))[:10]
            raise InputError(f"the rows of {date} are gone, and its daily cells do not hold {what}")
        table = min(covering, key=len)
        columns = {
            name: np.full(len(table), 0 if name == "labelled" else UNKNOWN, np.int16) if name in absent else table[name]
            for name in names
        }
        return self._recoded(replace(table, columns=columns), daily.names)


def _open(time: int) -> int | None:
    return None if abs(time) == FOREVER else time


def _stretches(store: MonitorStore, reread: MonitorStore | None) -> list[_Stretch]:
    """They do not overlap, and the monitor's own store comes last."""
    cut = store.ledger.deleted_before
    both = reread and cut is not None and [(reread, -FOREVER, cut), (store, cut, FOREVER)]
    return [
        _Stretch(each, start, end, outlines(each, _open(start), _open(end)))
        for each, start, end in both or [(store, -FOREVER, FOREVER)]
    ]


def _not_made_up_for(days: Sequence[Day], people_by_day: Mapping[int, float]) -> list[Day]:
    """A new time zone moves people between neighbouring days and loses none, so the total counts too."""
    nearby = {day.day + shift for day in days for shift in (-DAY, 0, DAY)}
    now = sum(people_by_day.get(day, 0) for day in nearby)
    if math.isclose(now, sum(day.people for day in days)) and any(day.day in people_by_day for day in days):
        return []
    return [day for day in days if not at_least(people_by_day.get(day.day, 0), day.people)]


def _holds_all(rows: Sequence[Cells], day: Day, daily: DailyCells) -> bool:
    """Whether a day's rows have as many people as its cells, as many labels, and as many of known group."""

    def known(cells: Cells, name: str) -> float:
        return float(cells.weight[cells[name] != (0 if name == "labelled" else UNKNOWN)].sum())

    return at_least(sum(part.weight.sum() for part in rows), day.people) and all(
        at_least(sum(known(part, name) for part in rows), known(table, name))
        for table in daily.tables
        for name in set(table.columns).intersection(rows[0].columns)
        if name.startswith(("group:", "labelled"))
    )


def _merged(parts: Sequence[Cells], names: Sequence[str]) -> Cells:
    if len({part.sampled for part in parts if len(part)}) > 1:
        raise InputError("so many rows need a sample, which cannot span the start of the retention; split the period")
    joined = Cells.joined(parts)
    return joined.on_grid(joined.score_step).merged(names)
