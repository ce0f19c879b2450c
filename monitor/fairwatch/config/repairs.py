"""A monitor's shadow repairs."""

from typing import Any, TypeAlias

RepairSettings: TypeAlias = tuple[dict[str, Any], ...]
