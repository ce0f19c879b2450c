"""Moves the new rows of one feed from its source into the store."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from fairwatch.config.columns import SourceSettings
from fairwatch.config.monitor import Monitor
from fairwatch.daemon.host import Host
from fairwatch.export.snapshot import FeedStatus
from fairwatch.ingest.feed import BackOff, GuardedSource
from fairwatch.ingest.recorder import Feed, Recorder
from fairwatch.plugin import Batch, SourceContext
from fairwatch.store.ledger import FeedTotals
from fairwatch.store.monitor import BACKFILL, MonitorStore

# All monitors share one memory limit, so few may hold a converted batch at once.
_COMMITS = threading.BoundedSemaphore(2)

FEED_PLACES: dict[Feed, tuple[str, ...]] = {
    "demographics": ("demographics", "source"),
    "predictions": ("source",),
    "labels": ("label", "source"),
}
"""Where each feed's source is in a monitor's settings, in the order in which they are cheapest to join."""


def source_settings(monitor: Monitor, feed: Feed) -> SourceSettings | None:
    owner = {"predictions": monitor, "labels": monitor.label, "demographics": monitor.demographics}[feed]
    source: SourceSettings | None = getattr(owner, "source", None)
    return source


class Intake:
    def __init__(self, monitor: Monitor, feed: Feed, settings: SourceSettings, host: Host, interval: float) -> None:
        self.feed = feed
        self.recorder = Recorder(monitor, strict=False, feed=feed, hasher=host.state.hasher if host.state else None)
        context = SourceContext(
            base=host.base,
            columns=self.recorder.wanted,
            folder=host.state.monitor_folder(monitor.name) / feed if host.state else None,
            conceal=self.recorder.conceal,
            exposed=host.exposed,
            identified=self.recorder.identified,
        )
        self.source = GuardedSource(settings, host.registry, context, monitor.timeout.total_seconds())
        if self.source.options:
            host.secrets.learn(self.source.options)
        self.back_off = BackOff(interval)
        self.error: str | None = None
        self.backlog = False
        self._scrub = host.secrets.scrub
        self._last_success: float | None = None

    def pull(self, store: MonitorStore, now: int | None, go_on: Callable[[int, float | None], bool]) -> None:
        """Read until nothing is left or `go_on`, told the rows read and the share done, says no."""
        backfill = self.feed == "predictions" and store.ledger.backfill
        done = (not backfill or self._read(store, now, go_on, BACKFILL)) and self._read(store, now, go_on, self.feed)
        if done and backfill:
            store.finish_backfill()
        self.source.committed(store.cursor(self.feed))
        self.succeed(backlog=not done)

    def succeed(self, *, backlog: bool = False) -> None:
        self.back_off.succeeded()
        self.error, self.backlog, self._last_success = None, backlog, time.time()

    def _read(
        self, store: MonitorStore, now: int | None, go_on: Callable[[int, float | None], bool], kind: str
    ) -> bool:
        rows = 0
        with closing(self.source.batches(store.cursor(kind))) as batches:
            for batch in batches:
                if batch.rows.num_rows or batch.cursor or batch.set_aside:
                    self._commit(store, batch, now, backfill=kind == BACKFILL)
                if batch.rows.num_rows:
                    self.back_off.succeeded()  # One bad file among good ones must not slow them.
                rows += batch.rows.num_rows
                if not go_on(rows, batch.progress):
                    return False
        return True

    def _commit(self, store: MonitorStore, batch: Batch, now: int | None, *, backfill: bool) -> None:
        with _COMMITS:
            self.recorder.vocabulary = store.vocabulary
            recorded = self.recorder.record(batch, now)
            set_aside = [replace(entry, where=self._scrub(entry.where)) for entry in recorded.set_aside]
            store.commit(
                self.feed, batch, recorded._replace(set_aside=set_aside), self.recorder.vocabulary, backfill=backfill
            )

    def fail(self, message: str) -> None:
        self.source.close()
        self.back_off.failed()
        self.error, self.backlog = message, False

    def status(self, totals: FeedTotals) -> FeedStatus:
        return FeedStatus(
            feed=self.feed,
            source=self.source.name,
            up=self.error is None,
            error=self.error,
            backlog=self.backlog,
            last_success=self._last_success,
            rows_read=totals.read,
            duplicates=totals.repeated,
            expired=totals.expired,
            set_aside={reason: (entry.count, entry.where) for reason, entry in totals.set_aside.entries.items()},
        )
