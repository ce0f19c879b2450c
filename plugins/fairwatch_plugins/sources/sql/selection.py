"""Which columns are fetched. Only the cursor and the wanted ones leave the database."""

import json
from collections.abc import Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import sqlalchemy as sa

from fairwatch.plugin.columns import match_columns, table_from_objects
from fairwatch_plugins.sources.sql.database import Database
from fairwatch_plugins.sources.sql.values import to_arrow

Row: TypeAlias = Sequence[Any]
"""The cursor value, then the fetched columns."""

# The type ids of date, timestamp and timestamptz, which reach further than Python's times.
_POSTGRESQL_TIMES = (1082, 1114, 1184)


class Selection:
    def __init__(self, connection: sa.Connection, database: Database, cursor: str, wanted: Sequence[str]) -> None:
        self.relation = database.relation()
        with connection.execute(sa.select(sa.text("*")).select_from(self.relation).where(sa.false())) as result:
            available = list(result.keys())
            type_codes = [column[1] for column in result.cursor.description]
        folded = {name.strip().casefold() for name in available}
        heads = {}
        for name in wanted or available:
            head = name.replace("[", ".").partition(".")[0]
            is_path = name.strip().casefold() not in folded and head.strip().casefold() in folded
            heads[name] = head if is_path else name
        spellings = match_columns([cursor, *heads.values()], available)
        self.cursor: sa.ColumnClause[Any] = sa.column(spellings[cursor])
        self.placed: sa.ColumnElement[bool] = self.cursor.is_not(None)
        """Whether a row has a place in the cursor's order."""
        if database.backend == "postgresql" and type_codes[available.index(spellings[cursor])] in _POSTGRESQL_TIMES:
            self.placed &= self.cursor.between(sa.literal_column("'0002-01-01'"), sa.literal_column("'9999-12-30'"))
        self.columns = {name: spellings[head] for name, head in heads.items()}
        """For each wanted name, the column that it is, or the JSON column that it is a path into."""
        self._paths = {name for name, head in heads.items() if head != name}
        # Sorted, so that reordering the configuration does not change the digests of rows.
        self._fetched = [spellings[cursor], *sorted(set(self.columns.values()) - {spellings[cursor]})]
        self.cursor_is_wanted = spellings[cursor] in self.columns.values()

    def select(self) -> sa.Select[Any]:
        return sa.select(self.cursor, *map(sa.column, self._fetched[1:])).select_from(self.relation)

    def table(self, rows: Sequence[Row]) -> pa.Table:
        if not rows:
            return pa.table({})
        fetched = dict(zip(self._fetched, zip(*rows, strict=True), strict=True))
        columns = {}
        for name, column in self.columns.items():
            if name in self._paths:
                columns[name] = table_from_objects([{column: _parsed(text)} for text in fetched[column]], [name])[name]
            else:
                columns[name] = to_arrow(fetched[column])
        return pa.table(columns)


def _parsed(value: Any) -> Any:
    """JSON that is kept in a text column. What is not JSON has no fields."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None
