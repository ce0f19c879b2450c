"""A copy of the state folder that can take its place."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fairwatch.plugin import InputError
from fairwatch.store.state import MARKER, State


@contextmanager
def new_backup(state: State, out: Path) -> Iterator[Path]:
    """Gives the folder for the monitors. The marker comes last, so a copy that was cut short cannot be opened."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists; a backup needs a new or empty folder")
    if out.resolve().is_relative_to(state.folder.resolve()):
        raise InputError("a backup cannot be inside the state folder")
    (out / "monitors").mkdir(parents=True)
    out.chmod(0o700)
    yield out / "monitors"
    shutil.copy(state.folder / MARKER, out / MARKER)


def copy_monitor(folder: Path, out: Path) -> None:
    """No cycle of the monitor may run meanwhile. Rows may still be pushed."""
    left_out = shutil.ignore_patterns("*.sqlite-*", "draft.duckdb*", "*.duckdb.index-*", ".*.new")
    shutil.copytree(folder, out, ignore=left_out, copy_function=_copy_file)


def _copy_file(source: str, target: str) -> None:
    if source.endswith(".sqlite"):
        with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
            original.backup(copy)
    else:
        shutil.copy2(source, target)
