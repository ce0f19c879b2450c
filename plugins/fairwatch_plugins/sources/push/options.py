"""The settings of the push source."""

from datetime import timedelta
from typing import Any, Literal

from pydantic import ByteSize, Field, SecretStr, field_validator

from fairwatch.plugin import Duration, Options

_SHORTEST_TOKEN = 8


class PushOptions(Options):
    token: SecretStr | Literal[False] | None = None
    max_body: ByteSize = Field(default=ByteSize(8 * 2**20), ge=2**10, le=2**28)
    max_spool: ByteSize = Field(default=ByteSize(256 * 2**20), ge=2**16)
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    component: str = Field(default="predictor", min_length=1)
    pair_within: Duration = Field(default=timedelta(minutes=10), gt=timedelta(0))

    @field_validator("token", mode="before")
    @classmethod
    def _long_enough(cls, token: Any) -> Any:
        if token is None or token is False:
            return token
        if len(text := str(token).strip()) < _SHORTEST_TOKEN:
            raise ValueError(f"give a token of at least {_SHORTEST_TOKEN} characters, or false to do without one")
        return text

    @field_validator("inputs", "outputs", mode="before")
    @classmethod
    def _one_or_more(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @field_validator("inputs", "outputs")
    @classmethod
    def _distinct(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len({name.strip().casefold() for name in names}) < len(names):
            raise ValueError("a name is listed twice")
        return names
