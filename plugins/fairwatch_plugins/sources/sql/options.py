"""The settings of the sql source."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, PlainValidator, SecretStr, model_validator

from fairwatch.plugin import Duration, Options, parse_duration

MAX_OVERLAP_ROWS = 1_000_000


def _parse_overlap(value: object) -> timedelta | int:
    count = str(value).strip().removesuffix("rows").strip()
    if not count.isdecimal():
        return parse_duration(value)
    if int(count) > MAX_OVERLAP_ROWS:
        raise ValueError(f"the overlap can be at most {MAX_OVERLAP_ROWS} rows")
    return int(count)


class SqlOptions(Options):
    url: SecretStr
    table: str | None = Field(default=None, min_length=1)
    query: str | None = Field(default=None, min_length=1)
    cursor: str | None = Field(default=None, min_length=1)
    overlap: Annotated[timedelta | int, PlainValidator(_parse_overlap)] | None = None
    page_rows: int = Field(default=50_000, ge=1, le=1_000_000)
    timeout: Duration = Field(default=timedelta(seconds=60), ge=timedelta(seconds=1), le=timedelta(days=1))
    pushdown: bool = False
    unique: bool = False

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`")
        if self.pushdown and (paging := sorted({"overlap", "page_rows"} & self.model_fields_set)):
            raise ValueError(f"push-down reads no rows, so it takes no `{paging[0]}`")
        if not self.pushdown and self.cursor is None:
            raise ValueError("give a `cursor`: a column that rises with each new row, such as a time or a serial id")
        if not self.pushdown and self.unique:
            raise ValueError("`unique` applies only with `pushdown: true`")
        return self
