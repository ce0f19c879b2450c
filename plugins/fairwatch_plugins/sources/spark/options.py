"""The settings of the spark source."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from fairwatch.plugin import Duration, Options

_Setting = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]


class SparkOptions(Options):
    remote: SecretStr | None = None
    master: str | None = Field(default=None, min_length=1)
    config: dict[str, _Setting] = Field(default={}, repr=False)
    table: str | None = Field(default=None, min_length=1)
    path: str | None = Field(default=None, min_length=1)
    query: str | None = Field(default=None, min_length=1)
    format: str = Field(default="parquet", min_length=1)
    options: dict[str, _Setting] = Field(default={}, repr=False)
    cursor: str | None = Field(default=None, min_length=1)
    unique: bool = False
    timeout: Duration = Field(default=timedelta(seconds=60), ge=timedelta(seconds=1), le=timedelta(days=1))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if [self.table, self.path, self.query].count(None) != 2:
            raise ValueError("give one of `table`, `path` and `query`")
        if self.path is None and "format" in self.model_fields_set:
            raise ValueError("`format` describes a `path`")
        if self.query is not None and self.options:
            raise ValueError("`options` describe a `path` or `table`")
        if (self.remote is None) == (self.master is None):
            raise ValueError("give either `remote`, a Spark Connect address such as sc://host:15002, or `master`")
        if self.remote is not None and not self.remote.get_secret_value().startswith("sc://"):
            raise ValueError("`remote` is a Spark Connect address, such as sc://host:15002")
        return self

    @property
    def cluster(self) -> str:
        """Without the parameters of a Connect address, which may hold a token."""
        return self.remote.get_secret_value().partition(";")[0].rstrip("/") if self.remote else str(self.master)
