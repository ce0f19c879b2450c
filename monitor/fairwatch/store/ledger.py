"""The running totals that are committed with every batch."""

from dataclasses import dataclass, field, replace

from fairwatch.ingest.set_aside import SetAsideLog
from fairwatch.plugin import Json


@dataclass(frozen=True)
class FeedTotals:
    read: int = 0
    repeated: int = 0
    expired: int = 0
    """Rows that were older than some which retention had already deleted."""
    set_aside: SetAsideLog = field(default_factory=SetAsideLog)


@dataclass(frozen=True)
class Ledger:
    batch: int = 0
    """The number of the last batch."""
    feeds: dict[str, FeedTotals] = field(default_factory=dict)
    deleted_before: int | None = None
    """No row from before this time is taken in: its twin may have been stored and deleted, and it would count twice."""
    retention: int | None = None
    """The retention under which those rows were deleted."""
    backfill: bool = False
    """True while the deleted rows are being read again, since a longer retention wants them."""
    revived_before: int | None = None
    """Rows from before this time have been deleted and read again, so the alerts may have counted them already."""
    longest_retention: int = 0
    shrunk_at: int | None = None
    """When shorter windows made the retention less than `longest_retention`, which then holds for a while yet."""
    unwiped_rows: int = 0
    unwiped_since: int | None = None
    """Deleted rows stay in the file until it is written anew."""

    def totals(self, feed: str) -> FeedTotals:
        return self.feeds.get(feed, FeedTotals())

    def to_json(self) -> Json:
        feeds = {name: {**vars(each), "set_aside": each.set_aside.to_json()} for name, each in self.feeds.items()}
        return {**vars(self), "feeds": feeds}

    @classmethod
    def from_json(cls, saved: Json) -> "Ledger":
        feeds = {
            name: FeedTotals(**{**each, "set_aside": SetAsideLog.from_json(each["set_aside"])})
            for name, each in saved["feeds"].items()
        }
        return replace(cls(**saved), feeds=feeds)
