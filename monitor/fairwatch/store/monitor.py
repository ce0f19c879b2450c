"""One monitor's stored rows. A batch, its cursor and its totals are committed together or not at all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fairwatch.config.monitor import Monitor
from fairwatch.evaluate.cells import Cells, Period
from fairwatch.evaluate.layout import Layout, group_column
from fairwatch.evaluate.vocabulary import Vocabulary
from fairwatch.ingest.recorder import Feed, Recorded
from fairwatch.ingest.wall_clock import HOUR
from fairwatch.plugin import Batch, Cursor, Json
from fairwatch.store.database import Arrays, length, take
from fairwatch.store.forgotten import Forgotten
from fairwatch.store.generations import open_current, remove_superseded
from fairwatch.store.ledger import FeedTotals, Ledger
from fairwatch.store.meaning import Origin
from fairwatch.store.periods import BEGINNING, END, MovingWindow, StoredPeriod, stored_names, summed
from fairwatch.store.retention import Retention, is_overdue, needs_wiping
from fairwatch.store.rows import Rows
from fairwatch.store.state import State
from fairwatch.store.writer import Writer

BACKFILL = "backfill"
"""The cursor with which deleted predictions are read again."""


class Arrivals(NamedTuple):
    rows: Cells
    labelled: Cells
    mark: int


class MonitorStore:
    """For one thread at a time. Times are microseconds since 1970; a span holds its start and not its end."""

    def __init__(self, state: State, monitor: Monitor, origins: Mapping[Feed, Origin]) -> None:
        self.columns = monitor
        self.layout = Layout(monitor)
        self.database = open_current(state, monitor, origins)
        self._folder = state.monitor_folder(monitor.name)
        self._retention = Retention(monitor)
        self._windows: dict[str, MovingWindow] = {}
        try:
            self._rows = Rows(self.database)
            saved = self.database.notes("file")
            self.ledger = Ledger.from_json(saved["ledger"])
            self.vocabulary = Vocabulary.from_json(saved)
            self._cursors = {kind: self.database.notes(kind) for kind in (*origins, BACKFILL)}
            self._states = self.database.notes("stage")
            self._forgotten = Forgotten(self._folder)
            self._span = self._stored_span()
            self._follow_retention(origins)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.database.close()

    def cursor(self, kind: str) -> Cursor:
        return dict(self._cursors[kind])

    def commit(self, feed: Feed, batch: Batch, recorded: Recorded, vocabulary: Vocabulary, *, backfill: bool) -> None:
        records = read = self._forgotten.without(recorded.records)
        usable, horizon = length(records), self.ledger.deleted_before
        if feed == "predictions" and usable and horizon is not None:
            records = take(records, (records["time"] < horizon) == backfill)
        self._rows.fold_if_due()
        if self.ledger.backfill:
            self._rows.drop_index()  # It could not tell a deleted row from one that has come back.
        elif usable and feed != "demographics":
            self._rows.prepare(length(records), horizon)
        writer, kind = Writer(self._rows, self.layout, self.ledger.batch + 1), BACKFILL if backfill else feed
        with self.database.transaction():
            writer.add(feed, records)
            if backfill and {"id_high", "label"} <= read.keys():
                writer.add("labels", read)  # A repeat from after the horizon may correct a row that has come back.
            before = self.ledger.totals(feed)
            totals = FeedTotals(
                before.read + batch.rows.num_rows + sum(entry.count for entry in batch.set_aside),
                before.repeated + writer.repeated,
                before.expired + usable - length(records),
                before.set_aside.plus(recorded.set_aside, latest=True),
            )
            feeds = {**self.ledger.feeds, feed: before if backfill else totals}
            ledger = replace(self.ledger, batch=self.ledger.batch + bool(writer.changes), feeds=feeds)
            learnt = vocabulary.to_json()
            if vocabulary.spellings == self.vocabulary.spellings:
                del learnt["spellings"]
            notes = {("file", key): value for key, value in {"ledger": ledger.to_json(), **learnt}.items()}
            self.database.write_notes(notes | {(kind, key): value for key, value in batch.cursor.items()})
        self.ledger, self.vocabulary = ledger, vocabulary
        self._move_cursor(kind, batch.cursor)
        for window in self._windows.values():
            window.note(writer.changes)
        for changed, _ in writer.changes:
            first, last = int(changed["time"].min()), int(changed["time"].max())
            self._span = (min(first, self._span[0]), max(last, self._span[1])) if self._span else (first, last)

    def _move_cursor(self, kind: str, patch: Cursor) -> None:
        self._cursors[kind].update(patch)
        for key in [key for key, value in patch.items() if value is None]:
            del self._cursors[kind][key]

    def _save(self, ledger: Ledger, rewound: Sequence[str] = ()) -> None:
        cleared = {(kind, key): None for kind in rewound for key in self._cursors[kind]}
        self.database.write_notes({("file", "ledger"): ledger.to_json(), **cleared})
        self.ledger = ledger
        self._cursors |= {kind: {} for kind in rewound}

    def state(self, key: str) -> Json:
        """What a stage saved, or None."""
        return self._states.get(key)

    def save_state(self, key: str, value: Json) -> None:
        with self.database.transaction():
            self.database.write_notes({("stage", key): value})
        self._states[key] = value

    def span(self) -> tuple[int, int] | None:
        """The times of the oldest and the newest row."""
        return self._span

    def newest_by(self, now: int) -> int | None:
        """The time of the newest row, but for those dated in the future, which would hide that data has stopped."""
        if self._span is None or self._span[1] <= now:
            return self._span and self._span[1]
        newest = f"max({self._rows.column('time')})"
        recent = self._rows.aggregate(newest, self._between(now - HOUR, now + 1))
        return self._rows.aggregate(newest, self._between(None, now + 1)) if recent is None else recent

    def _stored_span(self) -> tuple[int, int] | None:
        time = self._rows.column("time")
        first, last = self.database.one(f"SELECT min({time}), max({time}) FROM rows")
        return None if first is None else (first, last)

    def _between(self, start: int | None, end: int | None) -> str:
        return self._rows.between(BEGINNING if start is None else start, END if end is None else end)

    def _rows_where(self, where: str, *, exact: bool = False) -> StoredPeriod:
        return StoredPeriod(self._rows, self.layout, where, self._rows.count(where), exact=exact)

    def period(self, start: int | None, end: int | None, *, exact: bool = False) -> Period:
        """With `exact`, scores are never rounded and rows never sampled, whatever memory that takes."""
        return self._rows_where(self._between(start, end), exact=exact)

    def window(self, name: str) -> MovingWindow:
        return self._windows.setdefault(name, MovingWindow(self._rows, self.layout))

    def time_quantile(self, start: int | None, end: int | None, share: float) -> int | None:
        """A time that about this share of the span's rows come before."""
        time, row, where = self._rows.column("time"), self._rows.column("row"), self._between(start, end)
        every = self._rows.count(where) // 1_000_000 + 1
        return self._rows.aggregate(f"quantile_disc({time}, {float(share)})", f"{where} AND hash({row}) % {every} = 0")

    def buckets(self, names: Sequence[str], bucket: int, start: int | None = None, end: int | None = None) -> Cells:
        """Cells that also have a `time`, rounded down to a multiple of `bucket`."""
        return self._buckets(names, bucket, self._between(start, end))

    def _buckets(self, names: Sequence[str], bucket: int, where: str) -> Cells:
        names = ["time", *(name for name in names if name != "time")]
        step = self._rows_where(where).step if "score" in names else 0.0
        pieces = (
            self.layout.cells({**piece, "time": piece["time"] // bucket}, names).on_grid(step)
            for piece in self._rows.scan(stored_names(self.layout, names), where)
        )
        cells = summed(pieces, names, self.layout)
        return replace(cells, columns={**cells.columns, "time": cells["time"] * bucket})

    def arrivals(self, names: Sequence[str], bucket: int, mark: int) -> Arrivals:
        """The rows that came after `mark`, and those whose first label did. Pass the new mark next time.

        A row whose groups are joined from elsewhere comes when they do.
        """
        joined = set(map(group_column, self.columns.joined_attributes)).intersection(names)
        came = self._rows.column("joined_batch" if joined else "batch")
        rows = labelled = "false"
        if mark < self.ledger.batch:
            unseen = self._between(self.ledger.revived_before if mark else None, None)
            rows = f"{came} > {int(mark)} AND {unseen}"
            if self.columns.label:
                label_came = self._rows.column("label_batch")
                labelled = f"{came} > 0 AND {label_came} > 0 AND ({rows} OR {label_came} > {int(mark)} AND {unseen})"
        return Arrivals(self._buckets(names, bucket, rows), self._buckets(names, bucket, labelled), self.ledger.batch)

    def _follow_retention(self, origins: Mapping[Feed, Origin]) -> None:
        """A retention that has grown wants back the rows that were deleted, where the source still has them."""
        if self._retention.has_grown(self.ledger) and self.columns.time and origins["predictions"].replayable:
            rewound = ["labels"] if "labels" in origins and origins["labels"].replayable else []
            revived = max(self.ledger.deleted_before or BEGINNING, self.ledger.revived_before or BEGINNING)
            self._save(replace(self.ledger, retention=None, backfill=True, revived_before=revived), rewound)

    def finish_backfill(self) -> None:
        self._rows.drop_index()
        self._save(replace(self.ledger, backfill=False, deleted_before=None), [BACKFILL])

    def apply_retention(self, now: int) -> None:
        """Delete what is past retention; and in time, wipe it from the file."""
        self._rows.rest()
        remove_superseded(self._folder, self._retention.superseded_seconds)
        if self.ledger.backfill:
            return
        ledger, lives = self._retention.lives(self.ledger, now)
        if ledger != self.ledger:
            self._save(ledger)
        lives = {table: life for table, life in lives.items() if table in self.database.tables}
        for table, life in lives.items():
            if is_overdue(self._oldest(table), life, now):
                self._delete_before(table, now - life, now)
        if needs_wiping(self.ledger, lives.values(), now, self._rows.count):
            self._wipe()

    def _oldest(self, table: str) -> int | None:
        if table == "rows":
            return self._span and self._span[0]
        oldest: int | None = self.database.one(f"SELECT min({self.database.column(table, 'time')}) FROM {table}")[0]
        return oldest

    def _delete_before(self, table: str, cutoff: int, now: int) -> None:
        ledger = self.ledger
        with self.database.transaction():
            where = f"{self.database.column(table, 'time')} < {cutoff}"
            count = self._rows.delete(where) if table == "rows" else self.database.delete(table, where)
            ledger = replace(
                ledger, unwiped_rows=ledger.unwiped_rows + count, unwiped_since=ledger.unwiped_since or now
            )
            if table == "rows":
                horizon = max(cutoff, ledger.deleted_before or cutoff)
                ledger = replace(ledger, deleted_before=horizon, retention=now - cutoff)
            self._save(ledger)
        if table == "rows":
            self._span = self._stored_span()
            for window in self._windows.values():
                window.note_deleted_before(cutoff)

    def _wipe(self) -> None:
        self._rows.drop_index()
        self.database.rewrite()
        self._save(replace(self.ledger, unwiped_rows=0, unwiped_since=None))

    def forget(self, key: str, hashes: Arrays) -> int | None:
        """Delete all that is stored under these ids or persons, and refuse it from now on.

        Returns how many records there were, or None where the monitor has no such key.
        """
        database, deleted = self.database, 0
        tables = [table for table, columns in database.tables.items() if f"{key}_high" in columns]
        if not tables:
            return None
        self._forgotten.add(hashes)
        self._rows.drop_index()
        if key == "person" and self.columns.id:
            self._forgotten.add(database.find("rows", key, hashes, ["id_high", "id_low"]))
        with database.transaction():
            for table in tables:
                rows = database.find(table, key, hashes, ["row"])["row"]
                database.delete_rows(table, rows)
                deleted += len(rows) * (table != "corrected")
        self._span = self._stored_span()
        for window in self._windows.values():
            window.reset()
        remove_superseded(self._folder, 0)
        self._wipe()
        return deleted
