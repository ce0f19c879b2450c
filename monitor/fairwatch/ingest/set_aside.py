"""The running count of rows that could not be used."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from fairwatch.plugin import Json, SetAside

MAX_REASONS = 40


@dataclass(frozen=True)
class SetAsideLog:
    entries: dict[str, SetAside] = field(default_factory=dict)
    """By reason: how many in all, and the place of one."""

    def plus(self, more: Iterable[SetAside], *, latest: bool = False) -> "SetAsideLog":
        """A file's first bad row is the one to look at; of a stream, the `latest`."""
        entries = dict(self.entries)
        for entry in more:
            reason = entry.reason if entry.reason in entries or len(entries) < MAX_REASONS else "other"
            before = entries.get(reason, SetAside(reason, entry.where, 0))
            entries[reason] = SetAside(reason, entry.where if latest else before.where, before.count + entry.count)
        return SetAsideLog(entries)

    @property
    def total(self) -> int:
        return sum(entry.count for entry in self.entries.values())

    def to_json(self) -> Json:
        return [
            {"reason": reason, "rows": entry.count, "where": entry.where}
            for reason, entry in sorted(self.entries.items())
        ]

    @classmethod
    def from_json(cls, saved: Json) -> "SetAsideLog":
        return cls({entry["reason"]: SetAside(entry["reason"], entry["where"], entry["rows"]) for entry in saved})
