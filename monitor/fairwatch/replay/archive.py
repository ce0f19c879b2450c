"""A whole history in memory, so that thousands of spans of it are cheap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairwatch.alerts.counts import History, Ledger
from fairwatch.alerts.past import Counter, News, Past, counted_columns
from fairwatch.alerts.timing import Times
from fairwatch.evaluate.cells import Cells
from fairwatch.groups import UNKNOWN
from fairwatch.plugin import Rates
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


class _GrowingLedger:
    """The counts as far as their labels were known at the latest end that has been asked for."""

    def __init__(self, archive: Archive, counter: Counter) -> None:
        rows = archive.cells(counted_columns(archive.monitor, counter.attribute))
        labelled, known = archive.labelled(counter.attribute)
        counts = counter.counts(News(rows, labelled))
        comes = counter.counts(News(rows, replace(labelled, columns={**labelled.columns, "time": known}))).time
        order = np.argsort(comes, kind="stable")
        self._coming, self._comes, self._taken = counts.where(order), comes[order], 0
        keys = [self._coming.time, self._coming.layer * len(counts.groups) + self._coming.group]
        (self._time, self._kind), self._place = np.unique(keys, axis=1, return_inverse=True)
        self._sums = np.zeros((2, len(self._time)))

    def between(self, starts: Times, ends: Times, groups: tuple[str, ...], layers: int) -> Rates:
        new = slice(self._taken, max(self._taken, int(np.searchsorted(self._comes, ends.max()))))
        for sums, column in zip(self._sums, (self._coming.hits, self._coming.totals), strict=True):
            np.add.at(sums, self._place.ravel()[new], column[new])
        self._taken, names = new.stop, self._coming.groups
        spans = [slice(*pair) for pair in np.searchsorted(self._time, np.column_stack([starts, ends]))]
        found = np.reshape(
            [np.bincount(self._kind[span], sums[span], layers * len(names)) for sums in self._sums for span in spans],
            (2, len(spans), layers, len(names)),
        )
        # A group that has no label at all reads the added column of zeros.
        padded = np.pad(found.astype(np.float64), [(0, 0)] * 3 + [(0, 1)])
        return Rates(*padded[..., [names.index(name) if name in names else -1 for name in groups]])


class ArchivedPast(Past):
    """For one limit, whose looks only move forward."""

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive.monitor, archive.vocabulary, lambda start, end: _Span(archive, start, end))
        self._archive = archive
        self._history: History | None = None

    def history(self, counter: Counter) -> History:
        if self._history is None:
            grows = self._archive.has_label_times and any(counter.layers)
            self._history = _GrowingLedger(self._archive, counter) if grows else self._archive.ledger(counter)
        return self._history
