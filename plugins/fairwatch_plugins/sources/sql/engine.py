"""Push-down to PostgreSQL."""

from collections.abc import Mapping

import pyarrow as pa
import sqlalchemy as sa

from fairwatch.plugin import Dialect, Engine, InputError, Relation, SqlColumn
from fairwatch_plugins.sources.sql.database import Database
from fairwatch_plugins.sources.sql.options import SqlOptions
from fairwatch_plugins.sources.sql.values import to_arrow

# The planner takes few rows to pass the search for repeats, and would then join each with every other.
_PLANNING = "SELECT set_config('enable_nestloop', 'off', true), set_config('jit', 'off', true)"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""').replace(":", r"\:") + '"'


def _column(name: str, type_id: object) -> SqlColumn:
    """The ids are those of pg_type, which are fixed for the built-in types."""
    sql = _quoted(name)
    match type_id:
        case 16:
            return SqlColumn(sql, "boolean")
        case 20 | 21 | 23:
            return SqlColumn(sql, "integer")
        case 700:  # A real 0.7 widens to 0.699999988, and would miss a threshold of 0.7.
            return SqlColumn(f"CAST(CAST({sql} AS TEXT) AS DOUBLE PRECISION)", "number")
        case 701 | 1700:
            return SqlColumn(sql, "number")
        case 1082 | 1114:
            return SqlColumn(sql, "local")
        case 1184:
            return SqlColumn(sql, "instant")
    return SqlColumn(sql, "text")


class PostgresEngine(Engine):
    dialect = Dialect(
        text_type="TEXT",
        double_type="DOUBLE PRECISION",
        instant_type="TIMESTAMPTZ",
        local_type="TIMESTAMP",
        micros="CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS BIGINT)",
        in_zone="(CAST({0} AS TIMESTAMP) AT TIME ZONE {1})",
        matches="({0} ~ {1})",
    )

    def __init__(self, database: Database, options: SqlOptions) -> None:
        if database.backend != "postgresql":
            raise InputError(
                f"push-down works with PostgreSQL, not {database.backend}; give a `cursor` to read the rows"
            )
        self.place = database.identity()
        self._database = database
        self._options = options

    def relation(self) -> Relation:
        rows = self._database.relation()
        if isinstance(rows, sa.TableClause):
            sql = ".".join(_quoted(part) for part in (rows.schema, rows.name) if part)
        else:
            sql = f"({self._database.query()})"
        with self._database.connect() as connection:
            result = connection.execute(sa.text(f"SELECT * FROM {sql} r WHERE false"))
            columns = {name: _column(name, type_id) for name, type_id, *_ in result.cursor.description}
        options = self._options
        return Relation(
            sql=sql, title=self._database.label, columns=columns, cursor=options.cursor, unique=options.unique
        )

    def fetch(self, query: str, parameters: Mapping[str, str]) -> pa.Table:
        with self._database.connect() as connection:
            connection.exec_driver_sql(_PLANNING)
            result = connection.execute(sa.text(query), dict(parameters))
            names, rows = list(result.keys()), result.all()
        return pa.table({name: to_arrow([row[at] for row in rows]) for at, name in enumerate(names)})
