"""The immutable result of a monitor's last cycle. Scrapes and pages only read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from fairwatch.config.monitor import Monitor
from fairwatch.evaluate.results import Evaluation, rfc3339
from fairwatch.plugin import Json, Limit
from fairwatch.stages import Section


@dataclass(frozen=True, kw_only=True)
class FeedStatus:
    feed: str
    source: str
    up: bool = True
    error: str | None = None
    backlog: bool = False
    """True where the cycle stopped reading before the end, so that its readings lack some rows."""
    last_success: float | None = None
    rows_read: int = 0
    """With those that were set aside or repeated."""
    duplicates: int = 0
    expired: int = 0
    set_aside: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    """By reason: how many, and where a recent one is."""

    def to_json(self) -> Json:
        return {
            "feed": self.feed,
            "source": self.source,
            "up": self.up,
            "error": self.error,
            "backlog": self.backlog,
            "last_success": rfc3339(self.last_success),
            "rows_read": self.rows_read,
            "rows_repeated": self.duplicates,
            "rows_expired": self.expired,
            "set_aside": [
                {"reason": reason, "rows": count, "where": where}
                for reason, (count, where) in sorted(self.set_aside.items())
            ],
        }


@dataclass(frozen=True)
class Health:
    """How the monitor itself has fared since the daemon started."""

    cycles: int = 0
    skipped_cycles: int = 0
    cycle_seconds: float | None = None
    last_success: float | None = None
    newest_row: float | None = None
    plugin_errors: Mapping[str, int] = field(default_factory=dict)
    """For every plugin and stage in use, how often it has failed."""
    failing: Mapping[str, str] = field(default_factory=dict)
    """Those that failed in the last cycle, and how."""


@dataclass(frozen=True)
class MonitorSnapshot:
    monitor: Monitor
    time: float | None = None
    """None before the first cycle."""
    evaluations: tuple[Evaluation, ...] = ()
    sections: Mapping[str, Section] = field(default_factory=dict)
    feeds: tuple[FeedStatus, ...] = ()
    error: str | None = None
    """Why the cycle gave no readings."""
    health: Health = Health()
    limits: Mapping[tuple[str, str], Limit] = field(default_factory=dict)
    """By metric and attribute."""

    def public(self) -> "MonitorSnapshot":
        """As it may be shown over HTTP."""
        return self._public

    @cached_property
    def _public(self) -> "MonitorSnapshot":
        return replace(self, evaluations=tuple(each.public(self.monitor.min_rows) for each in self.evaluations))

    @property
    def problems(self) -> list[str]:
        """What kept rows from being read or measured."""
        feeds = [f"{feed.feed}: {feed.error}" for feed in self.feeds if feed.error and feed.error != self.error]
        return [*([self.error] if self.error else []), *feeds]
