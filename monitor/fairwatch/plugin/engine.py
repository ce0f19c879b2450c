"""The push-down protocol: the host writes SQL that counts rows, and a source's engine runs it where the rows are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from fairwatch.plugin.base import Json

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Where engines differ. All else is standard SQL, with window functions, `MOD`, `LIMIT` and `PERCENTILE_CONT`."""

    text_type: str
    double_type: str
    instant_type: str
    local_type: str
    """Of a date and time without a zone."""
    micros: str
    """The instant `{0}` as whole microseconds since 1970."""
    in_zone: str
    """The instant at which the clocks of the zone named by `{1}` show the date or local time `{0}`."""
    matches: str
    """Whether the text `{0}` matches the regular expression `{1}`, which may start with `(?i)`."""


class SqlColumn(NamedTuple):
    sql: str
    """Its quoted name, or an expression."""
    kind: Literal["integer", "number", "boolean", "instant", "local", "text"]
    """`local` is a date, or a time without a zone. Whatever is `text` is cast to text before use."""


@dataclass(frozen=True, kw_only=True)
class Relation:
    """A source's rows, as a query can name them."""

    sql: str
    """What may follow FROM and take an alias: a quoted name, or a query in brackets."""
    title: str
    """For messages, such as `table loans`."""
    columns: Mapping[str, SqlColumn]
    cursor: str | None = None
    """A column that rises in the order in which rows were written."""
    unique: bool = False
    """True where no id occurs twice, which spares the search for repeats."""


class Engine(ABC):
    """It only reads. Its errors are InputErrors that hold no secret."""

    dialect: Dialect
    place: Json
    """Which database or cluster this is. One engine may be asked to join the relations of all in the same place."""

    @abstractmethod
    def relation(self) -> Relation:
        """Called at the start of each cycle, so that new files and columns are seen."""

    @abstractmethod
    def fetch(self, query: str, parameters: Mapping[str, str]) -> pa.Table:
        """Run one SELECT, in which `:name` stands for a parameter."""
