"""Adds one batch of records to the tables: each id once, with labels and demographics joined in either order."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairwatch.evaluate.layout import Layout
from fairwatch.ingest.recorder import Feed
from fairwatch.store.database import Arrays, length, take
from fairwatch.store.rows import Rows

# Bounds the stored rows that one step reads back and changes.
_JOINED_AT_ONCE = 250_000
_WORTH_A_THREAD = 100_000
_NOT_JOINED = ("time", "person_high", "person_low")


class Change(NamedTuple):
    """Rows that were added, or with a sign of -1 taken away. A corrected row is both."""

    records: Arrays
    sign: int


class Writer:
    """Works inside the caller's transaction."""

    def __init__(self, rows: Rows, layout: Layout, batch: int) -> None:
        self._rows = rows
        self._database = rows.database
        self._layout = layout
        self._batch = batch
        self._columns = rows.columns
        self._label_names = ["label", "label_time"] if "label_time" in self._columns else ["label"]
        self.changes: list[Change] = []
        self.repeated = 0
        """Records that told nothing new."""

    def add(self, feed: Feed, records: Arrays) -> None:
        if feed == "predictions" and length(records):
            self._add_predictions(records)
            return
        for start in range(0, length(records), _JOINED_AT_ONCE):
            part = take(records, slice(start, start + _JOINED_AT_ONCE))
            self.repeated += length(part) - (self._add_labels(part) if feed == "labels" else self._add_people(part))

    def _add_predictions(self, records: Arrays) -> None:
        """Of rows with one id the first stands, but a repeat may bring or correct the label."""
        repeats: Arrays = {}
        if "id_high" in self._columns:
            fresh = self._are_fresh(records)
            if not fresh.all():
                repeats, records = take(records, ~fresh), take(records, fresh)
        self.repeated += length(repeats)
        if length(records):
            rows = self._completed(records)
            self._rows.insert(rows)
            self.changes.append(Change(rows, 1))
        if "label" in repeats:
            self._add_labels(repeats)

    def _are_fresh(self, records: Arrays) -> NDArray[np.bool_]:
        if length(records) < _WORTH_A_THREAD:
            return _one_of_each(records, "id", last=False) & ~self._rows.holds(records)
        with ThreadPoolExecutor(1) as beside:
            firsts = beside.submit(_one_of_each, records, "id", last=False)
            return ~self._rows.holds(records) & firsts.result()

    def _completed(self, records: Arrays) -> Arrays:
        """With all the columns of the table, and the labels and demographics that came first."""
        rows = self._padded(records, "rows")
        if "labels" in self._database.tables:
            names = self._label_names
            waiting = self._database.find("labels", "id", rows, ["row", *names])
            for name in names:
                rows[name][waiting["position"]] = waiting[name]
            self._database.delete_rows("labels", waiting["row"])
        if "label" in rows:
            rows["label_batch"][self._is_labelled(rows)] = self._batch
        if "people" in self._database.tables:
            people = self._database.find("people", "person", rows, self._joined_names)
            for name in self._joined_names:
                rows[name][people["position"]] = people[name]
            rows["joined_batch"][people["position"]] = self._batch
        return rows

    def _padded(self, records: Arrays, table: str) -> Arrays:
        return {
            name: records[name] if name in records else np.full(length(records), self._blank(name), kind)
            for name, kind in self._database.tables[table].items()
            if name != "row"
        }

    def _blank(self, name: str) -> float:
        if name in self._layout.stored:
            return self._layout.missing_value(name)
        return self._batch if name == "batch" else 0

    @property
    def _joined_names(self) -> list[str]:
        return [name for name in self._database.tables["people"] if name not in _NOT_JOINED]

    def _is_labelled(self, records: Arrays) -> NDArray[np.bool_]:
        return records["label"] >= 0 if self._layout.binary_label else ~np.isnan(records["label"])

    def _add_labels(self, records: Arrays) -> int:
        """The latest label of an id stands; an empty one changes nothing. Returns how many were news."""
        names = self._label_names
        labels = take(records, self._is_labelled(records))
        if "label_time" in names:
            labels = take(labels, np.argsort(labels["label_time"], kind="stable"))
        labels = take(labels, _one_of_each(labels, "id", last=True))
        stored = self._rows.find("id", labels, list(self._columns))
        before = take(stored, _supersedes(take(labels, stored["position"]), stored, names))
        values = {name: labels[name][before["position"]] for name in names}
        self._correct(before, values, "label_batch")
        unmatched = np.ones(length(labels), np.bool_)
        unmatched[stored["position"]] = False
        if "labels" not in self._database.tables or not unmatched.any():
            return length(before)
        return length(before) + length(self._upsert("labels", "id", take(labels, unmatched), names))

    def _add_people(self, records: Arrays) -> int:
        """A person's latest record stands, for the rows that are stored too."""
        names, records = self._joined_names, self._padded(records, "people")
        people = self._upsert("people", "person", take(records, _one_of_each(records, "person", last=True)), names)
        if length(people):
            before = self._rows.find("person", people, list(self._columns))
            self._correct(before, {name: people[name][before["position"]] for name in names}, "joined_batch")
        return length(people)

    def _correct(self, before: Arrays, values: Arrays, first_batch: str) -> None:
        if length(before):
            first = np.where(before[first_batch] == 0, self._batch, before[first_batch])
            self._rows.correct({**before, **values, first_batch: first})
            self.changes += [Change(before, -1), Change({**before, **values}, 1)]

    def _upsert(self, table: str, key: str, records: Arrays, names: list[str]) -> Arrays:
        """Returns the records that were new or changed."""
        stored = self._database.find(table, key, records, ["row", *names])
        changed = _supersedes(take(records, stored["position"]), stored, names)
        # A person who is read again is kept longer, even where nothing has changed.
        written = changed | (table == "people")
        values = {name: records[name][stored["position"][written]] for name in ("time", *names)}
        self._database.update(table, stored["row"][written], values)
        news = np.ones(length(records), np.bool_)
        news[stored["position"]] = False
        self._database.insert(table, take(records, news))
        news[stored["position"][changed]] = True
        return take(records, news)


def with_ids(records: Arrays) -> Arrays:
    return take(records, (records["id_high"] | records["id_low"]) != 0)


def _supersedes(new: Arrays, old: Arrays, names: list[str]) -> NDArray[np.bool_]:
    # A value that differs from itself is NaN, and two NaNs say the same.
    differs = [(new[name] != old[name]) & ((new[name] == new[name]) | (old[name] == old[name])) for name in names]
    in_time = new["label_time"] >= old["label_time"] if "label_time" in names else True
    return np.asarray(np.logical_or.reduce(differs) & in_time)


def _one_of_each(records: Arrays, key: str, *, last: bool) -> NDArray[np.bool_]:
    """Marks the first or last record of each key, and every record that has none."""
    high, low = records[f"{key}_high"], records[f"{key}_low"]
    keep = np.ones(len(high), np.bool_)
    ordered = np.sort(high)
    if (ordered[1:] != ordered[:-1]).all():
        return keep
    order = np.lexsort((low, high))
    high, low = high[order], low[order]
    same = (high[1:] == high[:-1]) & (low[1:] == low[:-1]) & ((high | low)[1:] != 0)
    keep[(order[:-1] if last else order[1:])[same]] = False
    return keep
