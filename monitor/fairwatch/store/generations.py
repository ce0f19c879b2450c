"""A monitor's files of rows. New settings start a new file, which takes over the rows that still mean the same."""

import logging
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from fairwatch.config.monitor import Monitor
from fairwatch.evaluate.layout import Layout
from fairwatch.evaluate.vocabulary import Vocabulary
from fairwatch.ingest.recorder import Feed
from fairwatch.plugin import Json
from fairwatch.store.database import Database, remove_file
from fairwatch.store.ledger import Ledger
from fairwatch.store.meaning import Origin, meaning_of, shared_columns, tables_for
from fairwatch.store.state import State, move_into_place
from fairwatch.store.writer import Writer

log = logging.getLogger(__name__)

SUPERSEDED_SECONDS = 7 * 86400
"""How long the rows of earlier settings are kept, so that a mistaken change can be undone."""

_KEYS = {"time", "id_high", "id_low"}
# The tables that a feed's rows are in, and the columns that go with them whatever else does.
_CARRIED: dict[Feed, tuple[tuple[str, ...], set[str]]] = {
    "demographics": (("people",), {"time", "person_high", "person_low"}),
    "predictions": (("rows",), _KEYS),
    "labels": (("rows", "labels"), {*_KEYS, "label_time"}),
}


def generations(folder: Path) -> list[Path]:
    """The newest first."""
    return sorted(folder.glob("rows-[0-9]*.duckdb"), reverse=True)


def open_current(state: State, monitor: Monitor, origins: Mapping[Feed, Origin]) -> Database:
    folder, meaning = state.monitor_folder(monitor.name), meaning_of(monitor, origins)
    folder.mkdir(parents=True, exist_ok=True)
    older, draft = generations(folder), folder / "draft.duckdb"
    remove_file(draft)
    if older:
        database = Database(state, older[0])
        if database.notes("file")["meaning"] == meaning:
            return database
        database.close()
    with closing(Database(state, draft)) as database:
        with database.transaction():
            database.create(tables_for(monitor))
        _Heir(database, monitor, meaning, origins).inherit(state, older)
        database.checkpoint()
    path = folder / f"rows-{int(older[0].stem.removeprefix('rows-')) + 1 if older else 1:06}.duckdb"
    if older:
        older[0].with_suffix(".superseded").touch()
    move_into_place(draft, path)
    return Database(state, path)


def remove_superseded(folder: Path, older_than: float) -> None:
    for path in generations(folder)[1:]:
        mark = path.with_suffix(".superseded")
        if not mark.exists() or time.time() - mark.stat().st_mtime >= older_than:
            remove_file(path)
            mark.unlink(missing_ok=True)


class _Heir:
    def __init__(self, database: Database, monitor: Monitor, meaning: Json, origins: Mapping[Feed, Origin]) -> None:
        self._database = database
        self._monitor = monitor
        self._layout = Layout(monitor)
        self._meaning = meaning
        self._origins = origins
        self._ledger = Ledger(batch=1)
        self._vocabulary = Vocabulary()

    def inherit(self, state: State, older: list[Path]) -> None:
        for feed in (feed for feed in _CARRIED if feed in self._origins):
            for path in older:
                with closing(Database(state, path)) as old:
                    if self._take_over(feed, old):
                        break
            else:
                if older and (feed == "predictions" or not self._origins[feed].replayable):
                    again = "read again" if self._origins[feed].replayable else "counted from now on"
                    log.warning(
                        f"the settings changed, so the {feed} are {again}", extra={"monitor": self._monitor.name}
                    )
        notes = {"meaning": self._meaning, "ledger": self._ledger.to_json(), **self._vocabulary.to_json()}
        self._database.write_notes({("file", key): value for key, value in notes.items()})

    def _take_over(self, feed: Feed, old: Database) -> bool:
        saved, replayable = old.notes("file"), self._origins[feed].replayable
        shared = shared_columns(self._meaning, saved["meaning"], feed, replayable=replayable)
        ledger = Ledger.from_json(saved["ledger"])
        # Labels of deleted rows are gone, and predictions that are read again may want them.
        lacks_labels = feed == "labels" and ledger.deleted_before != self._ledger.deleted_before
        if shared is None or (lacks_labels and replayable):
            return False
        tables, keys = _CARRIED[feed]
        for table in tables:
            for records in old.scan(table, [name for name in old.tables[table] if name in keys | shared]):
                with self._database.transaction():
                    Writer(self._database, self._layout, 1).add(feed, records)
        vocabulary = Vocabulary.from_json(saved)
        roles = shared | {"predictions": {"time"}, "labels": {"label_time"}}.get(feed, set())
        self._vocabulary.spellings |= {name: each for name, each in vocabulary.spellings.items() if name in roles}
        self._vocabulary.notes |= {name: each for name, each in vocabulary.notes.items() if name in roles}
        self._ledger.feeds[feed] = ledger.totals(feed)
        if feed == "predictions":
            self._ledger = replace(self._ledger, deleted_before=ledger.deleted_before, retention=ledger.retention)
            if ledger.backfill:
                self._ledger = replace(self._ledger, backfill=True)
                self._copy_cursor(old, "backfill")
        self._copy_cursor(old, feed)
        return True

    def _copy_cursor(self, old: Database, kind: str) -> None:
        self._database.write_notes({(kind, key): value for key, value in old.notes(kind).items()})
