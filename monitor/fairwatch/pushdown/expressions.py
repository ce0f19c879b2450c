"""SQL for single values. Names come from the engine's own list of columns, and a user's text is always a parameter."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta

from fairwatch.config.columns import TimeColumn
from fairwatch.ingest.ids import NO_ID, ROUNDED_ID, UUID
from fairwatch.ingest.times import ticks_per_second
from fairwatch.ingest.wall_clock import DAY, EARLIEST, LATEST, SECOND
from fairwatch.plugin import Dialect, InputError, SqlColumn

LARGEST = 1e300

_UUID_SHAPE = "________-____-____-____-____________"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPACE = " \t\n\v\f\r"
# PostgreSQL takes these names for abbreviations, which have no summer time. The tz database links them so.
_ZONE_LINKS = {"CET": "Europe/Brussels", "MET": "Europe/Brussels", "EET": "Europe/Athens", "WET": "Europe/Lisbon"}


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

    def _trimmed(self, value: str) -> str:
        return f"TRIM(BOTH {self._parameter(_SPACE)} FROM {self.text(value)})"

    def _matches(self, text: str, pattern: str) -> str:
        return self._dialect.matches.format(text, self._parameter(f"(?i)^(?:{pattern})$"))

    def folded(self, value: str) -> str:
        return f"LOWER({self._trimmed(value)})"

    def is_filled(self, value: str, empty: Collection[str]) -> str:
        """`empty` holds keys as `group_key` makes them."""
        tests = [self._among(self.folded(value), empty)]
        if whole := sorted(key for key in empty if re.fullmatch("-?[0-9]+", key)):
            spelt = "|".join(f"-0*{key[1:]}" if key.startswith("-") else f"[+]?0*{key}" for key in whole)
            tests.append(self._matches(self._trimmed(value), f"({spelt})([.]0+|,00?)?"))
        return f"NOT ({' OR '.join(tests)})"

    def id(self, column: SqlColumn, *, as_text: bool) -> str:
        """Spelt as by `ingest.ids.id_text`, and NULL where there is none. LIKE spares most rows a slower pattern."""
        if column.kind == "integer":
            return self.text(column.sql) if as_text else column.sql
        text = self._trimmed(column.sql)
        cases = [(self._among(text, NO_ID), "NULL")]
        if column.kind == "number":
            exact = self.within(column.sql, -(2.0**53), 2.0**53)
            cases.append(
                (f"{exact} AND {column.sql} = FLOOR({column.sql})", self.text(f"CAST({column.sql} AS BIGINT)"))
            )
            cases.append((f"NOT {exact} AND LOWER({text}) LIKE '%e%'", "NULL"))
        dotted = f"{self.text(column.sql)} LIKE '%.%'"
        cases += [
            (f"{dotted} AND {self._matches(text, ROUNDED_ID)}", "NULL"),
            (
                f"{dotted} AND {self._matches(text, '-?[0-9]+[.]0+')}",
                f"SUBSTRING({text} FROM 1 FOR POSITION('.' IN {text}) - 1)",
            ),
            (f"{text} LIKE '{_UUID_SHAPE}' AND {self._matches(text, UUID)}", f"LOWER({text})"),
        ]
        return f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in cases)} ELSE {text} END"

    def micros(self, column: SqlColumn, settings: TimeColumn) -> str:
        """NULL where there is no plausible time."""
        if column.kind == "instant":
            micros = self._dialect.micros.format(column.sql)
        elif column.kind == "local":
            zone = self._parameter(_ZONE_LINKS.get(settings.zone, settings.zone))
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
