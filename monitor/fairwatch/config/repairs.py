"""A monitor's shadow repairs."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PlainValidator, field_validator

from fairwatch.config.columns import Text, refuse_repeats
from fairwatch.config.schedule import Window
from fairwatch.plugin import Duration, Options

MAX_REPAIRS = 8
DEFAULT_HOLDOUT = 0.3
DEFAULT_SEED = "0"


class ShadowRepair(Options):
    """One repair to try. The other keys are the plugin's own options, and it checks them."""

    model_config = ConfigDict(extra="allow")

    method: Text
    name: Text | None = None
    attribute: Text | None = None
    """By default the first protected attribute."""
    window: Annotated[Window, PlainValidator(Window.parse)] | None = None
    """By default the monitor's longest."""
    holdout: float = Field(default=DEFAULT_HOLDOUT, gt=0, lt=1)
    every: Duration = timedelta(hours=1)
    seed: Text = Field(default=DEFAULT_SEED, repr=False)
    out: Path | None = None

    @field_validator("method", "name")
    @classmethod
    def _plain_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w.-]{0,62}", name):
            raise ValueError("a repair's name has up to 63 letters, digits, `_`, `-` and `.`, since it names a file")
        return name

    @property
    def title(self) -> str:
        """Its name in series, pages and file names."""
        return self.name or self.method

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


def _entries(value: Any) -> Any:
    """Read a method's bare name, `{method: NAME, ...}` and `{NAME: {...}}`, alone or in a list."""
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return [entry for item in value for entry in _entries(item)]
    if isinstance(value, str):
        return [{"method": value}]
    if isinstance(value, dict) and "method" not in value and all(isinstance(v, dict | None) for v in value.values()):
        return [{"method": name, "name": name, **(settings or {})} for name, settings in value.items()]
    return [value]


def _distinct(repairs: tuple[ShadowRepair, ...]) -> tuple[ShadowRepair, ...]:
    try:
        refuse_repeats((repair.title for repair in repairs), "the repair")
    except ValueError as error:
        raise ValueError(f"{error}; give each its own `name`") from None
    refuse_repeats((str(repair.out) for repair in repairs if repair.out), "the plan file")
    return repairs


RepairSettings: TypeAlias = Annotated[
    tuple[ShadowRepair, ...], Field(max_length=MAX_REPAIRS), BeforeValidator(_entries), AfterValidator(_distinct)
]
