"""One model under watch."""

import re
from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, PlainValidator, field_validator, model_validator

from fairwatch.config.alerts import AlertSettings
from fairwatch.config.columns import Column, Columns, OneOrMore, SourceSettings, Text, refuse_repeats
from fairwatch.config.repairs import RepairSettings
from fairwatch.config.schedule import Schedule, Window
from fairwatch.config.triggers import trigger_for
from fairwatch.plugin import Duration, Options

MAX_WINDOWS = 8
_SHORTEST_DEFAULT_RETENTION = timedelta(days=2)


class Demographics(Options):
    """Protected columns that are kept in another table."""

    source: SourceSettings
    key: Column
    """The person's key among the predictions."""
    id: Column | None = None
    """Its name in the other table, if that differs."""
    attributes: OneOrMore[Text] | None = None
    """The protected attributes that come from there; by default all."""
    retention: Duration | None = None
    """How long a person's record is kept after it was last read; by default for ever, since they may come back."""


class Monitor(Columns):
    name: Text
    every: Annotated[Schedule, PlainValidator(Schedule.parse)] = Schedule.parse("1m")
    windows: OneOrMore[Annotated[Window, PlainValidator(Window.parse)]] = Field(
        default=(Window.parse("1d"), Window.parse("30d")), min_length=1, max_length=MAX_WINDOWS
    )
    source: SourceSettings
    demographics: Demographics | None = None
    retention: Duration | None = None
    timeout: Duration = Field(default=timedelta(seconds=60), gt=timedelta(0))
    alerts: AlertSettings = AlertSettings()
    repairs: RepairSettings = Field(default=(), validate_default=True)

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w.-]{0,62}", name):
            raise ValueError("a monitor's name has up to 63 letters, digits, `_`, `-` and `.`, since URLs hold it")
        return name

    @field_validator("every")
    @classmethod
    def _runnable(cls, schedule: Schedule) -> Schedule:
        trigger_for(schedule)
        return schedule

    @model_validator(mode="after")
    def _joins_and_retention(self) -> Self:
        refuse_repeats((window.name for window in self.windows), "the window")
        if self.label and self.label.source and not self.id:
            raise ValueError("labels from their own source are joined by id, so the monitor needs an `id` column")
        for name in self.joined_attributes:
            if name not in self.protected:
                raise ValueError(f"demographics names {name!r}, which is not under `protected`")
        for window in self.windows:
            if self.retention is not None and (window.length is None or window.length > self.retention):
                raise ValueError(f"the window {window.name} is longer than `retention`, so it could never be whole")
        return self

    @property
    def joined_attributes(self) -> tuple[str, ...]:
        """The protected attributes that come from the demographics source."""
        return (self.demographics.attributes or tuple(self.protected)) if self.demographics else ()

    @property
    def keep_for(self) -> timedelta | None:
        """How long rows are stored; None is for ever. By default a window can be compared with the one before it."""
        if self.retention is not None:
            return self.retention
        lengths = [window.length for window in self.windows if window.length]
        if len(lengths) < len(self.windows):
            return None
        return max(2 * max(lengths), _SHORTEST_DEFAULT_RETENTION)
