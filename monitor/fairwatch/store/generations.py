"""A monitor's files of rows. New settings start a new file, which takes over the rows that still mean the same."""

import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from fairwatch.config.monitor import Monitor
from fairwatch.ingest.recorder import Feed
from fairwatch.store.database import Database, remove_file
from fairwatch.store.inheritance import Heir
from fairwatch.store.meaning import Origin, meaning_of, tables_for
from fairwatch.store.state import State, move_into_place

SUPERSEDED_SECONDS = 7 * 86400
"""How long the rows of earlier settings are kept, so that a mistaken change can be undone."""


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
        Heir(database, monitor, meaning, origins).inherit(state, older)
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
