"""A whole history in memory, so that thousands of spans of it are cheap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairwatch.alerts.counts import History, Ledger
from fairwatch.alerts.past import Counter, News, Past, counted_columns
from fairwatch.alerts.timing import Times
from fairwatch.evaluate.cells import Cells
from fairwatch.groups import UNKNOWN
from fairwatch.store.monitor import MonitorStore

_LABEL_COLUMNS = {"label", "labelled"}


def _between(cells: Cells, by: Times, start: int, end: int) -> Cells:
    part = slice(*np.searchsorted(by, [start, end]))
    columns = {name: values[part] for name, values in cells.columns.items()}
    return replace(cells, columns=columns, weight=cells.weight[part], rows=cells.rows[part])


class Archive:
    """Times are rounded down to `resolution`, which must divide the ends of every span that is asked for."""

    def __init__(self, store: MonitorStore, resolution: int) -> None:
        self.monitor, self.vocabulary = store.columns, store.vocabulary
        self.has_label_times = bool(self.monitor.label and self.monitor.label.time)
        self._store, self._resolution = store, resolution
        self._cells: dict[tuple[str, ...], Cells] = {}
        self._labelled: dict[str, tuple[Cells, Times]] = {}
        self._ledgers: dict[tuple[object, ...], Ledger] = {}

    def cells(self, names: Sequence[str]) -> Cells:
        """In order of time."""
        if (key := tuple(names)) not in self._cells:
            timed = self.has_label_times and _LABEL_COLUMNS.intersection(names)
            self._cells[key] = self._store.buckets([*names, *(["label_time"] if timed else [])], self._resolution)
        return self._cells[key]

    def labelled(self, attribute: str) -> tuple[Cells, Times]:
        """The rows with a label, in the order of the times from which that was known; and those times."""
        if attribute not in self._labelled:
            names = counted_columns(self.monitor, attribute)
            cells = self.cells([*names, "labelled"] if self.monitor.label else names)
            cells = cells.take(cells["labelled"] == 1 if self.monitor.label else np.zeros(len(cells), bool))
            known = np.maximum(cells["time"], cells["label_time"]) if self.has_label_times else cells["time"]
            order = np.argsort(known, kind="stable")
            self._labelled[attribute] = cells.take(order), known[order]
        return self._labelled[attribute]

    def news(self, attribute: str, start: int, end: int) -> News:
        rows = self.cells(counted_columns(self.monitor, attribute))
        return News(_between(rows, rows["time"], start, end), _between(*self.labelled(attribute), start, end))

    def ledger(self, counter: Counter) -> Ledger:
        if (key := (counter.attribute, *counter.layers)) not in self._ledgers:
            rows = self.cells(counted_columns(self.monitor, counter.attribute))
            self._ledgers[key] = Ledger(counter.counts(News(rows, self.labelled(counter.attribute)[0])))
        return self._ledgers[key]


@dataclass(frozen=True)
class _Span:
    """Its rows as they were known at its end."""

    archive: Archive
    start: int
    end: int

    def cells(self, names: Sequence[str]) -> Cells:
        whole = self.archive.cells(names)
        cells = _between(whole, whole["time"], self.start, self.end)
        if "label_time" in cells.columns:
            known, columns = cells["label_time"] < self.end, dict(cells.columns)
            for name in _LABEL_COLUMNS.intersection(names):
                missing = 0 if name == "labelled" else UNKNOWN if columns[name].dtype.kind == "i" else np.nan
                columns[name] = np.where(known, columns[name], missing).astype(columns[name].dtype)
            cells = replace(cells, columns=columns)
        return cells.merged(names)


class ArchivedPast(Past):
    def __init__(self, archive: Archive) -> None:
        super().__init__(archive.monitor, archive.vocabulary, lambda start, end: _Span(archive, start, end))
        self._archive = archive

    def history(self, counter: Counter) -> History:
        if self._archive.has_label_times and any(counter.layers):
            return super().history(counter)
        return self._archive.ledger(counter)
