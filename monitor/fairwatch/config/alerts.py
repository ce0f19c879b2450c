"""A monitor's alert settings."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from fairwatch.config.columns import OneOrMore, Text
from fairwatch.plugin import Options


def _instant(value: object) -> datetime:
    try:
        parsed = value if isinstance(value, date) else datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(f"{value!r} is not a time; write it like 2026-03-01 or 2026-03-01T09:00:00Z") from None
    instant = parsed if isinstance(parsed, datetime) else datetime.combine(parsed, time())
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def _share(value: object) -> float:
    text = str(value).strip()
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = 0
    if not 1e-6 <= share <= 0.5:
        raise ValueError(f"{value!r} is not a chance from 0.0001% to 50%; write it like 5% or 0.05")
    return share


Instant = Annotated[datetime, PlainValidator(_instant)]


class Baseline(Options):
    """The period that drift is measured from. It holds its start and not its end."""

    start: Instant = Field(alias="from")
    end: Instant = Field(alias="to")
    metrics: Annotated[OneOrMore[Text], Field(min_length=1)] | None = None
    """By default those with a limit or, where none has one, all."""

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.start >= self.end:
            raise ValueError("a baseline's `to` must be later than its `from`; for one day, give the next day")
        return self


class AlertSettings(Options):
    budget: Annotated[float, BeforeValidator(_share)] = 0.05
    """The chance of any false page from this monitor in 30 days."""
    repeats: float = Field(default=1, ge=1, le=10_000)
    """The most rows that one person causes in a burst."""
    since: Instant | None = None
    """Predictions before this time are no evidence. Changing it starts the alerts afresh."""
    baseline: Baseline | None = None
