"""What follows the metrics in a cycle: alerts, shadow repairs and the history. Times are microseconds since 1970."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from fairwatch.plugin import Json

if TYPE_CHECKING:
    from fairwatch.config.monitor import Monitor
    from fairwatch.config.schedule import Window
    from fairwatch.evaluate.evaluator import Evaluator
    from fairwatch.evaluate.results import Evaluation
    from fairwatch.evaluate.tallies import Tallies
    from fairwatch.host.registry import Registry
    from fairwatch.store.monitor import MonitorStore


class Sample(NamedTuple):
    """One series. It is a counter if its name ends in `_total`. The host adds the label `monitor`."""

    name: str
    help: str
    labels: Mapping[str, str]
    value: float


@dataclass(frozen=True)
class Section:
    """A stage's part of the snapshot. It is served over HTTP as it is, so it holds no value of a small group."""

    samples: Sequence[Sample] = ()
    data: Json = None
    errors: Mapping[str, str] = field(default_factory=dict)
    """What went wrong with each plugin that failed."""


class View(NamedTuple):
    """One window. Its tallies read from the store, so they serve only during the cycle."""

    window: Window
    tallies: Tallies
    evaluation: Evaluation
    changed: bool = True
    """False where it holds the same rows as in the last cycle."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    monitor: Monitor
    evaluator: Evaluator
    registry: Registry
    base: Path
    """Where relative paths start."""
    folder: Path
    """The monitor's private place in the state folder. It outlasts changes of configuration, and may not exist yet."""
    settings: Json = None
    """The monitor's settings as they were written, without its sources' options, which may hold secrets."""


@dataclass(frozen=True, kw_only=True)
class Cycle:
    now: int
    store: MonitorStore
    views: Sequence[View]
    caught_up: bool
    """False where a source failed or still has a backlog."""
    sections: Mapping[str, Section]
    """What the earlier stages gave."""


class Stage(ABC):
    """The constructor does no I/O, and raises InputError for a mistake in the settings."""

    name: ClassVar[str]
    keeps_section: ClassVar[bool] = False
    """Whether its last section stands while cycles fail. A page must not resolve because a calculation did."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def run(self, cycle: Cycle) -> Section:
        """Called once in each cycle, never twice at a time, but not always from the same thread."""

    def close(self) -> None:
        return
