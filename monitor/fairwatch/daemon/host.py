"""What all the monitors of one process share."""

from dataclasses import dataclass, field
from pathlib import Path

from fairwatch.config.secrets import Secrets
from fairwatch.host.registry import Registry
from fairwatch.store.state import State


@dataclass(frozen=True)
class Host:
    registry: Registry
    base: Path
    state: State | None = None
    """None where the settings are only checked."""
    exposed: bool = False
    secrets: Secrets = field(default_factory=Secrets)
