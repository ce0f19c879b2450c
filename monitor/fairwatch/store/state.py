"""The state folder: its format, its lock, its salt, and the one DuckDB engine that all monitors share."""

import fcntl
import json
import os
import secrets
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

import duckdb

from fairwatch.ingest.ids import Hasher
from fairwatch.plugin import InputError

FORMAT = 1
MARKER = "format.json"

# DuckDB cannot let go of about 1 MiB for each open file, so many monitors would leave it no room to work.
_BYTES_PER_FILE = 2 * 2**20


class StateInUse(InputError):
    """Another process holds the state folder."""


def is_locked(folder: Path) -> bool:
    try:
        with (folder / "lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def write_atomically(path: Path, text: str, mode: int = 0o600) -> None:
    draft = path.with_name(f".{path.name}.new")
    with draft.open("w", encoding="utf-8") as file:
        os.fchmod(file.fileno(), mode)
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    move_into_place(draft, path)


def move_into_place(draft: Path, path: Path) -> None:
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def read_salt(folder: Path) -> str:
    """Raises InputError unless the folder holds a state that this version can open."""
    try:
        marker = json.loads((folder / MARKER).read_bytes())
        if marker["format"] <= FORMAT:
            return str(marker["salt"])
    except FileNotFoundError:
        raise InputError(f"{folder} holds no fairwatch state: it has no {MARKER}") from None
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{folder / MARKER} is damaged; restore the state folder from a backup") from None
    raise InputError(
        f"the state in {folder} has format {marker['format']}, which a newer fairwatch wrote; this one reads up to "
        f"format {FORMAT}. Upgrade fairwatch, or give another `state` folder"
    )


class State:
    """Holds the folder's lock until it is closed."""

    def __init__(self, folder: Path, memory_bytes: int) -> None:
        if "?" in str(folder.absolute()):  # DuckDB takes it for the start of a URL's query.
            raise InputError(f"the path of the state folder cannot hold a `?`, as {folder} does; give another `state`")
        self.folder = folder
        self._memory_bytes = memory_bytes
        self._engine: duckdb.DuckDBPyConnection | None = None
        self._engine_lock = threading.Lock()
        self._most_files = 0
        self.left_attached: dict[Path, str] = {}
        """The names of the files that failed to close. DuckDB opens no file twice."""
        self._lock = -1
        # DuckDB and SQLite create their journals with whatever the mask allows.
        self._umask = os.umask(0o077)
        try:
            self._take_lock()
            self.hasher = Hasher(self._salt())
            shutil.rmtree(folder / "spill", ignore_errors=True)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise InputError(f"cannot use the state folder {folder}: {error.strerror}") from None
            raise

    def _take_lock(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if not any(self.folder.iterdir()):
            with suppress(PermissionError):  # A mounted volume may belong to root.
                self.folder.chmod(0o700)
        self._lock = os.open(self.folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        for _ in range(3):
            with suppress(BlockingIOError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(0.03)  # `is_locked` holds it for an instant.
        raise StateInUse(
            f"the state folder {self.folder} is locked: another fairwatch is already running on it. Stop that one, "
            "or give this one its own `state`"
        )

    def _salt(self) -> str:
        if not (self.folder / MARKER).exists() and not (self.folder / "monitors").exists():
            write_atomically(self.folder / MARKER, json.dumps({"format": FORMAT, "salt": secrets.token_hex(16)}) + "\n")
        return read_salt(self.folder)

    def monitor_folder(self, name: str) -> Path:
        return self.folder / "monitors" / name

    def stored_monitors(self) -> list[str]:
        return sorted(path.name for path in (self.folder / "monitors").glob("*"))

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A connection for one thread at a time."""
        with self._engine_lock:
            if self._engine is not None:
                try:
                    self._engine.execute("SELECT 1")
                except duckdb.Error:  # After a failed write to disk, DuckDB may refuse all further work.
                    self._engine.close()
                    self._engine = None
            if self._engine is None:
                self._engine, self._most_files = duckdb.connect(config=self._engine_settings()), 0
            ((files,),) = self._engine.execute("SELECT count(*) FROM duckdb_databases() WHERE path NOTNULL").fetchall()
            if files > self._most_files:
                self._engine.execute(f"SET memory_limit = '{self._memory_bytes + files * _BYTES_PER_FILE}B'")
                self._most_files = files
            return self._engine.cursor()

    def _engine_settings(self) -> dict[str, str | bool | int | float | list[str]]:
        return {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": f"{self._memory_bytes}B",
            "temp_directory": str(self.folder / "spill"),
            # Each join is written with its small side on the right. DuckDB cannot tell the size of an Arrow table.
            "disabled_optimizers": "join_order,build_side_probe_side",
        }

    def close(self) -> None:
        if self._engine is not None:
            self._engine.close()
            self._engine = None
        if self._lock >= 0:
            os.close(self._lock)
            self._lock = -1
        os.umask(self._umask)
