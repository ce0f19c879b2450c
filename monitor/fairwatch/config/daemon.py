"""The whole configuration file."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, PlainValidator, SecretStr, model_validator

from fairwatch.config.columns import refuse_repeats
from fairwatch.config.monitor import Monitor
from fairwatch.plugin import Options

MAX_MONITORS = 1000


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, value: object) -> "Address":
        """Read `HOST:PORT`. A bare port is on loopback and `:PORT` on every interface, as in Prometheus."""
        if isinstance(value, Address):
            return value
        host, colon, port = str(value).strip().rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"{value!r} is not an address; write it like 127.0.0.1:19740")
        return cls(host.strip("[]") or ("0.0.0.0" if colon else "127.0.0.1"), int(port))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Tls(Options):
    certificate: Path
    key: Path


class Config(Options):
    listen: Annotated[Address, PlainValidator(Address.parse)] = Address("127.0.0.1", 19740)
    tls: Tls | None = None
    token: Annotated[SecretStr, Field(min_length=8)] | None = None
    state: Path = Path("state")
    store_memory: ByteSize = Field(default=ByteSize(192 * 2**20), ge=128 * 2**20)
    max_series: int = Field(default=20_000, ge=100)
    log_format: Literal["logfmt", "json"] = "logfmt"
    monitors: tuple[Monitor, ...] = Field(min_length=1, max_length=MAX_MONITORS)

    @model_validator(mode="after")
    def _distinct_monitors(self) -> Self:
        refuse_repeats((monitor.name for monitor in self.monitors), "the monitor")
        return self
