"""What a request asks for."""

from datetime import UTC, datetime
from typing import Self
from urllib.parse import parse_qsl

from pydantic import Field, field_validator, model_validator

from fairwatch.config.alerts import Instant
from fairwatch.host.options import validated
from fairwatch.plugin import InputError, Options


class NotFound(InputError):
    """The request names something that does not exist."""


class Query(Options):
    monitor: str | None = None
    window: str | None = None
    attribute: str | None = None
    metric: str | None = None
    group: str | None = None
    start: Instant | None = Field(default=None, alias="from")
    end: Instant | None = Field(default=None, alias="to")
    before_from: Instant | None = None
    before_to: Instant | None = None

    @classmethod
    def parse(cls, text: str, *, strict: bool) -> "Query":
        """Unless it is `strict`, it passes over other parameters, such as those that chat programs add to links."""
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return validated(cls, {key: value for key, value in parse_qsl(text) if strict or key in known})

    @field_validator("start", "end", "before_from", "before_to")
    @classmethod
    def _in_utc(cls, time: datetime) -> datetime:
        if not 1900 <= time.year < 3000:
            raise ValueError("the year must be from 1900 to 2999")
        return time.astimezone(UTC)

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        times = [time for time in (self.before_from, self.before_to, self.start, self.end) if time]
        if times != sorted(times):
            raise ValueError("the times must be in the order before_from, before_to, from, to")
        return self
