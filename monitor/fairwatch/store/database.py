"""One DuckDB file of a monitor's rows, spoken to in NumPy arrays. No user's text ever becomes part of a query."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairwatch.plugin import Json
from fairwatch.store.state import State, move_into_place

Arrays: TypeAlias = dict[str, NDArray[Any]]

SCAN_ROWS = 2**19
# DuckDB keeps every value that a note ever had in memory until the next checkpoint.
_NOTE_BYTES_PER_CHECKPOINT = 2**19
_BLOCK_BYTES = 2**16
_SQL_TYPES = {"int8": "TINYINT", "int16": "SMALLINT", "int64": "BIGINT", "uint64": "UBIGINT", "float64": "DOUBLE"}
_aliases = count()


def length(arrays: Mapping[str, NDArray[Any]]) -> int:
    return len(next(iter(arrays.values()), ()))


def take(arrays: Mapping[str, NDArray[Any]], which: NDArray[Any] | slice) -> Arrays:
    return {name: values[which] for name, values in arrays.items()}


def joined(parts: Sequence[Arrays]) -> Arrays:
    """With the columns of the first."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def remove_file(path: Path) -> None:
    for each in path.parent.glob(f"{path.name}*"):
        each.unlink()


class Database:
    """Tables are addressed by the names of the records' columns; in the file a column is `c0`, `c1` and so on.

    Besides its tables it holds notes: JSON values by kind and key.
    """

    def __init__(self, state: State, path: Path) -> None:
        self.path = path
        self.tables: dict[str, dict[str, str]] = {}
        """The NumPy type of each column of each table, in order."""
        self._left_attached = state.left_attached
        self._connection = state.connect()
        self._alias = ""
        self._note_bytes = 0
        try:
            self._use_file()
            self._connection.execute("CREATE TABLE IF NOT EXISTS notes (kind VARCHAR, key VARCHAR, value VARCHAR)")
            self.tables = self.notes("file").get("tables", {})
        except BaseException:
            self.close()
            raise

    def _attach(self, path: Path) -> str:
        alias, quoted = f"file{next(_aliases)}", str(path.absolute()).replace("'", "''")
        size = "" if path.exists() else f" (BLOCK_SIZE {_BLOCK_BYTES})"
        self._connection.execute(f"ATTACH '{quoted}' AS {alias}{size}")
        return alias

    def _use_file(self) -> None:
        self._detach_leftover()
        self._alias = self._attach(self.path)
        self._connection.execute(f"USE {self._alias}")

    def _leave_file(self) -> None:
        if self._alias:
            self._left_attached[self.path], self._alias = self._alias, ""
            self._detach_leftover()

    def _detach_leftover(self) -> None:
        if alias := self._left_attached.get(self.path):
            self._connection.execute(f"USE memory; DETACH DATABASE IF EXISTS {alias}")
            del self._left_attached[self.path]

    def close(self) -> None:
        # What was committed is in the journal, even where a full disk fails the closing checkpoint.
        with suppress(duckdb.Error):
            self._leave_file()
        self._connection.close()

    def create(self, tables: dict[str, dict[str, str]]) -> None:
        self.tables = tables
        for table, columns in tables.items():
            typed = ", ".join(f"c{at} {_SQL_TYPES[kind]} NOT NULL" for at, kind in enumerate(columns.values()))
            self._connection.execute(f"CREATE TABLE {table} ({typed})")
        self.write_notes({("file", "tables"): tables})

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._note_bytes > _NOTE_BYTES_PER_CHECKPOINT:
            self.checkpoint()
        self._connection.begin()
        try:
            yield
        except BaseException:
            with suppress(duckdb.Error):
                self._connection.rollback()
            raise
        self._connection.commit()

    def checkpoint(self) -> None:
        self._connection.execute(f"CHECKPOINT {self._alias}")
        self._note_bytes = 0

    def copy_to(self, path: Path) -> None:
        """Write the live rows, and no trace of deleted ones, to a new file."""
        remove_file(path)
        try:
            copy = self._attach(path)
            try:
                self._connection.execute(f"COPY FROM DATABASE {self._alias} TO {copy}; CHECKPOINT {copy}")
            finally:
                self._connection.execute(f"DETACH {copy}")
        except BaseException:
            remove_file(path)
            raise

    def rewrite(self) -> None:
        """DuckDB only marks a row as deleted, and does not wipe a block that it frees."""
        draft = self.path.with_name("draft.duckdb")
        self.checkpoint()
        self.copy_to(draft)
        self._leave_file()
        move_into_place(draft, self.path)
        self._use_file()

    def notes(self, kind: str) -> dict[str, Json]:
        found = self._connection.execute("SELECT key, value FROM notes WHERE kind = ?", [kind]).fetchall()
        return {json.loads(key): json.loads(value) for key, value in found}

    def write_notes(self, notes: Mapping[tuple[str, str], Json]) -> None:
        """None deletes a note."""
        values = [None if value is None else json.dumps(value) for value in notes.values()]
        self._note_bytes += sum(len(value or "") for value in values)
        kinds, keys = [kind for kind, _ in notes], [json.dumps(key) for _, key in notes]
        given = pa.table([pa.array(each, pa.string()) for each in (kinds, keys, values)], ["kind", "key", "value"])
        with self._given(given):
            self._connection.execute(
                "MERGE INTO notes USING given ON notes.kind = given.kind AND notes.key = given.key "
                "WHEN MATCHED AND given.value IS NULL THEN DELETE "
                "WHEN MATCHED THEN UPDATE SET value = given.value "
                "WHEN NOT MATCHED AND given.value IS NOT NULL THEN INSERT"
            )

    def column(self, table: str, name: str) -> str:
        """Its name in SQL. A table without a column `row` has DuckDB's, which holds only within a transaction."""
        names = list(self.tables[table])
        return "rowid" if name == "row" and name not in names else f"c{names.index(name)}"

    def one(self, query: str) -> tuple[Any, ...]:
        return self._connection.execute(query).fetchall()[0]

    def scan(self, table: str, names: Sequence[str], where: str = "true", rows: int = SCAN_ROWS) -> Iterator[Arrays]:
        """The rows in pieces of bounded size. No other call may come between two pieces."""
        query = f"SELECT {self._listed(table, names)} FROM {table} WHERE {where}"
        with self._connection.sql(query).to_arrow_reader(rows) as reader:
            for piece in filter(len, reader):
                yield dict(zip(names, (values.to_numpy() for values in piece.columns), strict=True))

    def select(self, table: str, names: Sequence[str], where: str = "true") -> Arrays:
        return self._arrays(f"SELECT {self._listed(table, names)} FROM {table} WHERE {where}", names)

    def find(self, table: str, key: str, among: Arrays, names: Sequence[str], where: str = "true") -> Arrays:
        """The rows whose `key` is that of one of `among`, and as `position` which of them it is."""
        high, low = among[f"{key}_high"], among[f"{key}_low"]
        if not self.one(f"SELECT EXISTS (FROM {table} WHERE {where})")[0]:
            kinds = {"position": "int64", "row": "int64", **self.tables[table]}
            return {name: np.empty(0, kinds[name]) for name in ("position", *names)}
        position = np.flatnonzero((high | low) != 0)
        if len(position) < len(high):
            high, low = high[position], low[position]
        with self._given(pa.table({"high": high, "low": low, "position": position})):
            return self._arrays(
                f"SELECT given.position, {self._listed(table, names)} FROM {table} JOIN given "
                f"ON {self.column(table, f'{key}_high')} = given.high "
                f"AND {self.column(table, f'{key}_low')} = given.low WHERE {where}",
                ["position", *names],
            )

    def insert(self, table: str, records: Arrays) -> None:
        if length(records):
            with self._given(_numbered([records[name] for name in self.tables[table]])):
                self._connection.execute(f"INSERT INTO {table} SELECT * FROM given")

    def update(self, table: str, rows: NDArray[np.int64], values: Arrays) -> None:
        if len(rows):
            assignments = ", ".join(f"{self.column(table, name)} = v{at + 1}" for at, name in enumerate(values))
            with self._given(_numbered([rows, *values.values()])):
                self._connection.execute(
                    f"UPDATE {table} SET {assignments} FROM given WHERE {self.column(table, 'row')} = v0"
                )

    def update_from(self, table: str, twin: str, names: Sequence[str], where: str) -> None:
        """Copy these columns from the rows of the same number in a table of the same shape."""
        assignments = ", ".join(f"{self.column(table, name)} = v{at + 1}" for at, name in enumerate(names))
        listed = ", ".join(f"{self.column(twin, name)} AS v{at}" for at, name in enumerate(["row", *names]))
        self._connection.execute(
            f"UPDATE {table} SET {assignments} FROM (SELECT {listed} FROM {twin} WHERE {where}) "
            f"WHERE {self.column(table, 'row')} = v0 AND {where}"
        )

    def delete(self, table: str, where: str) -> int:
        return int(self.one(f"DELETE FROM {table} WHERE {where}")[0])

    def delete_rows(self, table: str, rows: NDArray[np.int64]) -> None:
        if len(rows):
            with self._given(_numbered([rows])):
                self._connection.execute(f"DELETE FROM {table} USING given WHERE {self.column(table, 'row')} = v0")

    def _listed(self, table: str, names: Sequence[str]) -> str:
        return ", ".join(self.column(table, name) for name in names)

    def _arrays(self, query: str, names: Sequence[str]) -> Arrays:
        found = self._connection.sql(query).to_arrow_table()
        return dict(zip(names, (values.to_numpy() for values in found.columns), strict=True))

    @contextmanager
    def _given(self, table: pa.Table) -> Iterator[None]:
        # In pieces of a row group, so that DuckDB can work on them side by side.
        self._connection.register("given", pa.Table.from_batches(table.to_batches(122_880), table.schema))
        yield
        self._connection.unregister("given")


def _numbered(arrays: Sequence[NDArray[Any]]) -> pa.Table:
    return pa.table({f"v{at}": values for at, values in enumerate(arrays)})
