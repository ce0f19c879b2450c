"""Any period of a monitor's past: from the store where it has the rows, and from daily cells where it does not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fairwatch.evaluate.cells import Cells
from fairwatch.evaluate.results import rfc3339
from fairwatch.groups import UNKNOWN, group_key
from fairwatch.history.database import DAY, History
from fairwatch.history.days import DailyCells, outlines, store_prevails
from fairwatch.plugin import InputError

if TYPE_CHECKING:
    from fairwatch.store.monitor import MonitorStore

EXACT_PEOPLE = 5_000_000
"""Up to this many, the store's scores are not rounded."""
_PARTS_PER_MERGE = 32


class PastPeriod:
    """A day that rests on daily cells cannot be cut, so `start` and `end` widen to hold it whole."""

    def __init__(self, store: MonitorStore, history: History, now: int, start: int | None, end: int | None) -> None:
        self._monitor, self._store, self._history = store.columns, store, history
        held, kept = outlines(store), history.days()

        def within(day: int) -> bool:
            return (start is None or day + DAY > start) and (end is None or day < end)

        self.days = [
            day
            for day in kept.values()
            if within(day.day) and not (day.day in held and store_prevails(store, now, held[day.day], day))
        ]
        """Those that rest on daily cells."""
        self.start = min(start, self.days[0].day) if self.days and start is not None else start
        self.end = max(end, self.days[-1].day + DAY) if self.days and end is not None else end
        self.people_by_day = {day: float(cells.weight.sum()) for day, cells in held.items() if within(day)}
        self.people_by_day.update((day.day, day.people) for day in self.days)
        self._held_days = sorted(held)
        self.vocabulary = store.vocabulary.copy()
        self._columns = set(store.layout.names)
        self._codes: dict[str, dict[str, int]] = {}
        for packed in history.cells_of(self.days):
            for column, names in DailyCells.unpack(packed).names.items():
                self._learn(column, names)

    def _learn(self, column: str, names: Sequence[str]) -> None:
        """Give a code to each name that the store has not seen. Bands and proxies have only their set names."""
        kind, _, attribute = column.partition(":")
        settings = self._monitor.protected.get(attribute) if kind == "group" else None
        if column not in self._columns:
            return
        known = list(self.vocabulary.names(self._monitor, column))
        codes = self._codes.setdefault(column, {group_key(name): code for code, name in enumerate(known)})
        if settings is None or not (settings.bands or settings.probabilities):
            for name in names:
                if codes.setdefault(group_key(name), len(known)) == len(known):
                    known.append(name)
            self.vocabulary.spellings[column] = tuple(known)

    def cells(self, names: Sequence[str]) -> Cells:
        parts: list[Cells] = []
        for part in self._parts(names):
            parts.append(part)
            if len(parts) == _PARTS_PER_MERGE:
                parts = [_merged(parts, names)]
        return _merged(parts, names) if self.days else parts[0]

    def _parts(self, names: Sequence[str]) -> Iterator[Cells]:
        start = self.start
        exact = sum(self.people_by_day.values()) <= EXACT_PEOPLE and not self._store.layout.is_wide(names)
        for day, packed in zip(self.days, self._history.cells_of(self.days), strict=True):
            yield self._recall(day.day, DailyCells.unpack(packed), names)
            if any((start is None or held + DAY > start) and held < day.day for held in self._held_days):
                yield self._store.period(start, day.day, exact=exact).cells(names)
            start = day.day + DAY
        yield self._store.period(start, self.end, exact=exact).cells(names)

    def _recall(self, day: int, daily: DailyCells, names: Sequence[str]) -> Cells:
        """An attribute or a label that was not recorded on that day is unknown for its rows."""
        recorded = {name for table in daily.tables for name in table.columns}
        optional = ("group:", "labelled", *["label"] * self._store.layout.binary_label)
        absent = {name for name in names if name not in recorded and name.startswith(optional)}
        present = [name for name in names if name not in absent]
        covering = [table for table in daily.tables if set(present) <= set(table.columns)]
        if not covering:
            lacking = [name.rpartition(":")[2] for name in present if name not in recorded]
            what = ", ".join(lacking) if lacking else "this combination of columns"
            date = str(rfc3339(day / 1e6))[:10]
            raise InputError(f"the rows of {date} are gone, and its daily cells do not hold {what}")
        table = min(covering, key=len)
        columns = {}
        for name in names:
            if name in absent:
                columns[name] = np.full(len(table), 0 if name == "labelled" else UNKNOWN, np.int16)
            elif name in daily.names:
                codes = [self._codes[name].get(group_key(each), UNKNOWN) for each in daily.names[name]]
                columns[name] = np.array([*codes, UNKNOWN], np.int16)[table[name]]
            else:
                columns[name] = table[name]
        return replace(table, columns=columns)


def _merged(parts: Sequence[Cells], names: Sequence[str]) -> Cells:
    joined = Cells.joined(parts)
    return joined.on_grid(joined.score_step).merged(names)
