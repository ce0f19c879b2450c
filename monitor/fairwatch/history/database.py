"""The history's SQLite file. Times are microseconds since 1970, and a span holds its start and not its end."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from fairwatch.ingest.wall_clock import DAY, HOUR, MINUTE
from fairwatch.plugin import InputError, Json

FORMAT = 1
FILE_NAME = "history.sqlite"
FOREVER = 2**62
SPACING = ((0, MINUTE), (2 * HOUR, 10 * MINUTE), (2 * DAY, HOUR), (30 * DAY, DAY), (730 * DAY, 7 * DAY))
"""From each age on, the history keeps the last point of each slot of this length."""

_SCHEMA = f"""
BEGIN;
CREATE TABLE configurations (id INTEGER PRIMARY KEY, since INTEGER NOT NULL, version TEXT NOT NULL, settings TEXT);
CREATE TABLE readings (
    window TEXT, metric TEXT, attribute TEXT, time INTEGER, configuration INTEGER NOT NULL, readings BLOB NOT NULL,
    PRIMARY KEY (window, metric, attribute, time)
);
CREATE INDEX readings_by_time ON readings (time);
CREATE TABLE alerts (
    time INTEGER, metric TEXT, attribute TEXT, group_name TEXT, state TEXT, reference TEXT, route TEXT,
    configuration INTEGER NOT NULL, PRIMARY KEY (time, metric, attribute, group_name, state)
);
CREATE TABLE days (
    day INTEGER NOT NULL, people REAL NOT NULL, digest TEXT NOT NULL, configuration INTEGER NOT NULL,
    meaning TEXT NOT NULL, cells BLOB NOT NULL, PRIMARY KEY (day, meaning)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Configuration(NamedTuple):
    id: int
    since: int
    version: str
    settings: Json


class Point(NamedTuple):
    """One metric's readings of one attribute, at one time."""

    window: str
    metric: str
    attribute: str
    time: int
    configuration: int
    readings: list[dict[str, Json]]


class Alert(NamedTuple):
    time: int
    metric: str
    attribute: str
    group: str
    """Empty for a whole attribute."""
    state: str
    reference: str | None
    route: str | None
    configuration: int


class Day(NamedTuple):
    day: int
    people: float
    digest: str
    configuration: int
    meaning: str
    """A day can be kept once for each meaning."""


class History:
    """No connection outlives a call, so any thread may use it and the file is whole between cycles."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME

    @contextmanager
    def _open(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        """A history that does not exist yet reads as an empty one."""
        if create:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)
        try:
            written = create or (self.path.exists() and self.path.stat().st_size)
            with closing(sqlite3.connect(self.path if written else ":memory:", timeout=30)) as database:
                (found,) = database.execute("PRAGMA user_version").fetchone()
                if found > FORMAT:
                    raise InputError(
                        f"{self.path} has format {found}, and this fairwatch reads up to {FORMAT}; upgrade fairwatch"
                    )
                if not found:
                    database.executescript(_SCHEMA)
                # Counts that were replaced, as after `fairwatch forget`, must not linger in free pages.
                database.execute("PRAGMA secure_delete = ON")
                with database:
                    yield database
        except sqlite3.DatabaseError as error:
            raise InputError(f"the history {self.path} cannot be used: {error}") from None

    def configure(self, now: int, version: str, settings: Json) -> int:
        """The number of this configuration, which is new if it differs from the latest."""
        written = json.dumps(settings, default=str)
        with self._open(create=True) as database:
            latest = database.execute("SELECT id, version, settings FROM configurations ORDER BY id DESC").fetchone()
            if latest and latest[1:] == (version, written):
                return int(latest[0])
            added = database.execute("INSERT INTO configurations VALUES (NULL, ?, ?, ?)", (now, version, written))
            return int(added.lastrowid or 0)

    def record(self, points: Sequence[Point], alerts: Iterable[Alert]) -> None:
        """A point takes the place of an earlier one of the same minute. A known alert is left as it is."""
        with self._open(create=True) as database:
            database.executemany(
                "DELETE FROM readings WHERE (window, metric, attribute) = (?, ?, ?) AND time BETWEEN ? AND ?",
                [(*point[:3], point.time // MINUTE * MINUTE, point.time) for point in points],
            )
            database.executemany(
                "INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?)",
                [(*point[:5], zlib.compress(json.dumps(point.readings).encode())) for point in points],
            )
            database.executemany("INSERT OR IGNORE INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", alerts)

    def thin(self, now: int) -> None:
        with self._open(create=True) as database:
            for age, slot in SPACING:
                database.execute(
                    """DELETE FROM readings WHERE rowid IN (SELECT rowid FROM (
                        SELECT rowid, row_number() OVER (
                            PARTITION BY window, metric, attribute, time / :slot ORDER BY time DESC
                        ) AS place FROM readings WHERE time < :before
                    ) WHERE place > 1)""",
                    {"slot": slot, "before": now - age},
                )

    def save_days(self, days: Sequence[tuple[Day, bytes]], superseded: Iterable[Day]) -> None:
        with self._open(create=True) as database:
            keys = [(day.day, day.meaning) for day in superseded]
            database.executemany("DELETE FROM days WHERE (day, meaning) = (?, ?)", keys)
            rows = [(*day, cells) for day, cells in days]
            database.executemany("INSERT OR REPLACE INTO days VALUES (?, ?, ?, ?, ?, ?)", rows)

    def configurations(self) -> list[Configuration]:
        with self._open() as database:
            rows = database.execute("SELECT * FROM configurations ORDER BY id").fetchall()
        return [Configuration(number, since, version, json.loads(text)) for number, since, version, text in rows]

    def series(self) -> list[tuple[str, str, str]]:
        """Each window, metric and attribute that has points."""
        with self._open() as database:
            return database.execute("SELECT DISTINCT window, metric, attribute FROM readings").fetchall()

    def points(self, window: str, metric: str, attribute: str, start: int = 0, end: int = FOREVER) -> list[Point]:
        with self._open() as database:
            rows = database.execute(
                """SELECT time, configuration, readings FROM readings
                WHERE (window, metric, attribute) = (?, ?, ?) AND time >= ? AND time < ? ORDER BY time""",
                (window, metric, attribute, start, end),
            ).fetchall()
        return [
            Point(window, metric, attribute, time, configuration, json.loads(zlib.decompress(packed)))
            for time, configuration, packed in rows
        ]

    def alerts(self, start: int = -FOREVER, end: int = FOREVER) -> list[Alert]:
        with self._open() as database:
            query = "SELECT * FROM alerts WHERE time >= ? AND time < ? ORDER BY time, rowid"
            return [Alert(*row) for row in database.execute(query, (start, end))]

    def days(self) -> list[Day]:
        with self._open() as database:
            rows = database.execute("SELECT day, people, digest, configuration, meaning FROM days ORDER BY day")
            return [Day(*row) for row in rows]

    def cells_of(self, day: Day) -> bytes:
        with self._open() as database:
            query = "SELECT cells FROM days WHERE (day, meaning) = (?, ?)"
            return bytes(database.execute(query, (day.day, day.meaning)).fetchall()[0][0])
