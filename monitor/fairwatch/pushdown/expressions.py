"""SQL for single values. Names come from the engine's own list of columns, and a user's text is always a parameter."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from fairwatch.config.columns import TimeColumn
from fairwatch.ingest.ids import NO_ID
from fairwatch.ingest.times import ticks_per_second
from fairwatch.ingest.wall_clock import DAY, EARLIEST, LATEST, SECOND
from fairwatch.plugin import Dialect, InputError, SqlColumn

LARGEST = 1e300

_UUID_SHAPE = "________-____-____-____-____________"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Expressions:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._names: dict[str, str] = {}

    @property
    def parameters(self) -> dict[str, str]:
        return {name: value for value, name in self._names.items()}

    def _parameter(self, value: str) -> str:
        return ":" + self._names.setdefault(value, f"p{len(self._names)}")

    def _among(self, text: str, values: Iterable[str]) -> str:
        return f"{text} IN ({', '.join(map(self._parameter, sorted(values)))})"

    def text(self, value: str) -> str:
        return f"CAST({value} AS {self._dialect.text_type})"

    def double(self, value: str) -> str:
        return f"CAST({value} AS {self._dialect.double_type})"

    def number(self, value: float) -> str:
        """Quoted, since a bare decimal would be compared as a decimal."""
        return self.double(f"'{float(value)!r}'")

    def within(self, value: str, low: float = -LARGEST, high: float = LARGEST) -> str:
        """False for NaN, which both engines sort above every number."""
        return f"{self.double(value)} BETWEEN {self.number(low)} AND {self.number(high)}"

    def value(self, column: SqlColumn) -> str:
        return column.sql if column.kind in ("integer", "number", "boolean") else self.text(column.sql)

    def is_filled(self, value: str, empty: Iterable[str]) -> str:
        return f"NOT {self._among(f'LOWER(TRIM({self.text(value)}))', empty)}"

    def id(self, column: SqlColumn, *, as_text: bool) -> str:
        """Spelt as by `ingest.ids.id_text`, and NULL where there is none."""
        if column.kind == "integer":
            return self.text(column.sql) if as_text else column.sql
        text = f"TRIM({self.text(column.sql)})"
        if column.kind == "number":
            whole = f"{self.within(column.sql, -1e18, 1e18)} AND {column.sql} = FLOOR({column.sql})"
            text = f"(CASE WHEN {whole} THEN {self.text(f'CAST({column.sql} AS BIGINT)')} ELSE {text} END)"
        return (
            f"CASE WHEN {self._among(text, NO_ID)} THEN NULL"
            f" WHEN {text} LIKE '{_UUID_SHAPE}' THEN LOWER({text}) ELSE {text} END"
        )

    def micros(self, column: SqlColumn, settings: TimeColumn) -> str:
        """NULL where there is no plausible time."""
        if column.kind == "instant":
            micros = self._dialect.micros.format(column.sql)
        elif column.kind == "local":
            zone = self._parameter(settings.zone)
            micros = self._dialect.micros.format(self._dialect.in_zone.format(column.sql, zone))
        elif (ticks := _ticks(column, settings)) > SECOND:
            per_micro = ticks // SECOND
            whole = f"CAST({column.sql} AS BIGINT)"
            micros = f"CAST(CAST({whole} - MOD({whole}, {per_micro}) AS DECIMAL(20, 0)) / {per_micro} AS BIGINT)"
        elif column.kind == "integer":
            micros = f"CAST({column.sql} AS BIGINT) * {SECOND // ticks}"
        else:
            micros = f"CAST(ROUND({column.sql} * {SECOND // ticks}) AS BIGINT)"
        return f"CASE WHEN {self.about(column, settings, EARLIEST, LATEST)} THEN {micros} END"

    def about(self, column: SqlColumn, settings: TimeColumn, start: int, end: int) -> str:
        """True for all of a span and a little more. It tests the bare column, so that indexes and partitions serve."""
        start, end = (min(max(edge, EARLIEST), LATEST) for edge in (start, end))
        if column.kind in ("instant", "local"):
            local = column.kind == "local"
            slack = DAY if local and settings.zone != "UTC" else 0
            kind = self._dialect.local_type if local else self._dialect.instant_type
            moments = (_EPOCH + timedelta(microseconds=edge) for edge in (start - slack, end + slack))
            low, high = (f"CAST('{each.replace(tzinfo=None) if local else each}' AS {kind})" for each in moments)
        else:
            ticks = _ticks(column, settings)
            low, high = str(start * ticks // SECOND), str(end * ticks // SECOND + 1)
        return f"{column.sql} >= {low} AND {column.sql} < {high}"


def _ticks(column: SqlColumn, settings: TimeColumn) -> int:
    if column.kind not in ("integer", "number"):
        raise InputError(
            f"push-down needs timestamps, dates or numbers in the time column {settings.column!r}, which holds "
            f"{column.kind}; convert it in the source's `query`"
        )
    ticks = ticks_per_second(settings)
    if ticks is None:
        raise InputError(
            f"the time column {settings.column!r} holds numbers, so push-down needs their unit: "
            "give `format` as s, ms, us or ns"
        )
    return ticks


def first_true(conditions: Iterable[str]) -> str:
    """The position of the first condition that holds, or -1."""
    cases = " ".join(f"WHEN {condition} THEN {position}" for position, condition in enumerate(conditions))
    return f"CASE {cases} ELSE -1 END"
