"""Daily cells: each UTC day's counts, copied from the store so that a report can outlast the rows."""

from __future__ import annotations

import hashlib
import io
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fairwatch.config.columns import Columns
from fairwatch.evaluate.cells import Cells
from fairwatch.evaluate.layout import Layout, group_column
from fairwatch.evaluate.vocabulary import Vocabulary
from fairwatch.history.database import Day, History
from fairwatch.history.meaning import Meaning
from fairwatch.ingest.wall_clock import DAY, micros

if TYPE_CHECKING:
    from fairwatch.store.monitor import MonitorStore

MAX_CROSSED_ATTRIBUTES = 4
_DAYS_AT_ONCE = 16


@dataclass(frozen=True)
class DailyCells:
    tables: Sequence[Cells]
    names: dict[str, Sequence[str]]
    """What each code stands for. The store's codes change when it starts afresh."""

    def pack(self) -> bytes:
        """Compressed: one line of JSON, and then each table's columns, weights and rows as plain arrays."""
        arrays = [[*table.columns.values(), table.weight, table.rows] for table in self.tables]
        shapes = [
            {
                "columns": list(table.columns),
                "types": [a.dtype.str for a in own],
                "cells": len(table),
                "step": table.score_step,
            }
            for table, own in zip(self.tables, arrays, strict=True)
        ]
        header = json.dumps({"names": self.names, "tables": shapes}).encode()
        return zlib.compress(b"".join([header, b"\n", *(array.tobytes() for own in arrays for array in own)]))

    @classmethod
    def unpack(cls, packed: bytes) -> DailyCells:
        stream = io.BytesIO(zlib.decompress(packed))
        header, tables = json.loads(stream.readline()), []
        for shape in header["tables"]:
            kinds = map(np.dtype, shape["types"])
            *columns, weight, rows = (
                np.frombuffer(stream.read(shape["cells"] * kind.itemsize), kind) for kind in kinds
            )
            tables.append(Cells(dict(zip(shape["columns"], columns, strict=True)), weight, rows, shape["step"]))
        return cls(tables, header["names"])


def _requests(columns: Columns) -> list[tuple[str, ...]]:
    """A few attributes are kept crossed, so that a report can still make any intersection of them."""
    if 1 < len(columns.protected) <= MAX_CROSSED_ATTRIBUTES:
        columns = columns.model_copy(update={"intersections": (tuple(columns.protected),)})
    wanted = Layout(columns).narrow_requests()
    return [names for names in wanted if not any(set(names) < set(other) for other in wanted)]


def _by_day(cells: Cells) -> dict[int, Cells]:
    order = np.argsort(cells["time"], kind="stable")
    days, starts = np.unique(cells["time"][order], return_index=True)
    plain = replace(cells, columns={name: values for name, values in cells.columns.items() if name != "time"})
    return {day: plain.take(chosen) for day, chosen in zip(days.tolist(), np.split(order, starts[1:]), strict=False)}


def outlines(store: MonitorStore, start: int | None = None, end: int | None = None) -> dict[int, Cells]:
    """For each day that the store has rows of, the few counts that any new row, label or join would change."""
    layout = store.layout
    outcomes = [name for name in ("decision", "labelled", "label") if name in layout.names]
    groups = [group_column(name) for name in store.columns.protected][:MAX_CROSSED_ATTRIBUTES]
    names = [*groups, *(name for name in outcomes if not layout.is_wide([name]))]
    return _by_day(store.buckets(names, DAY, start, end))


def at_least(people: float, others: float) -> bool:
    """Sums of weights differ in their last digits with the order of the rows."""
    return bool(people >= others * (1 - 1e-9))


def is_whole(store: MonitorStore, now: int, day: Day) -> bool:
    """Whether retention cannot have taken any of the day's rows."""
    keep_for, deleted_before = store.columns.keep_for, store.ledger.deleted_before
    cuts = [deleted_before, None if keep_for is None else now - micros(keep_for)]
    return all(cut is None or cut <= day.day for cut in cuts)


def _digest(outline: Cells, configuration: int) -> str:
    merged = outline.merged(list(outline.columns))
    arrays: list[NDArray[Any]] = [*merged.columns.values(), merged.rows, np.array(configuration)]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def _names(vocabulary: Vocabulary, columns: Columns, tables: Sequence[Cells]) -> dict[str, Sequence[str]]:
    coded = {name for table in tables for name in table.columns if name.startswith(("group:", "given:"))}
    return {name: vocabulary.names(columns, name) for name in sorted(coded)}


def copy_days(history: History, store: MonitorStore, now: int, configuration: int) -> None:
    """Copy each day that has changed. Copying a day twice does no harm.

    Cells of another meaning stay, so that a mistake in the settings destroys none, unless these count the same rows.
    """
    meaning, versions, changed = Meaning.of(store), history.days(), []
    kept = {day.day: day for day in versions if day.meaning == meaning.text}
    same_rows = [day for day in versions if Meaning.parse(day.meaning).rows == meaning.rows]
    for start, outline in outlines(store).items():
        day = Day(start, float(outline.weight.sum()), _digest(outline, configuration), configuration, meaning.text)
        old = kept.get(start)
        if not old or (old.digest != day.digest and (is_whole(store, now, day) or at_least(day.people, old.people))):
            changed.append(day)
    for at in range(0, len(changed), _DAYS_AT_ONCE):
        batch = changed[at : at + _DAYS_AT_ONCE]
        span = batch[0].day, batch[-1].day + DAY
        tables = [_by_day(store.buckets(names, DAY, *span)) for names in _requests(store.columns)]
        packed = []
        for day in batch:
            cells = [table[day.day] for table in tables]
            packed.append((day, DailyCells(cells, _names(store.vocabulary, store.columns, cells)).pack()))
        people = {day.day: day.people for day in batch}
        history.save_days(packed, [old for old in same_rows if at_least(people.get(old.day, -1), old.people)])
