"""One monitor's cycle: read what is new, measure each window, run the stages, publish a snapshot."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import duckdb

from fairwatch.config.monitor import Monitor
from fairwatch.config.schedule import Window
from fairwatch.daemon.host import Host
from fairwatch.daemon.intake import FEED_PLACES, Intake, source_settings
from fairwatch.daemon.problems import Problems
from fairwatch.daemon.stage_list import STAGES
from fairwatch.evaluate.evaluator import Evaluator
from fairwatch.evaluate.results import Evaluation, rfc3339
from fairwatch.evaluate.tallies import Tallies
from fairwatch.export.snapshot import Health, MonitorSnapshot
from fairwatch.host.options import under
from fairwatch.ingest.recorder import Feed
from fairwatch.ingest.wall_clock import micros
from fairwatch.plugin import InputError, Json
from fairwatch.pushdown.limits import pushes_down, unserved_fields
from fairwatch.pushdown.store import PushdownStore
from fairwatch.stages import Cycle, Section, Setup, Stage, View
from fairwatch.store.ledger import Ledger
from fairwatch.store.meaning import Origin
from fairwatch.store.monitor import MonitorStore
from fairwatch.store.periods import BEGINNING, END

log = logging.getLogger(__name__)

_CRON_INTERVAL_SECONDS = 60


def clock() -> int:
    return time.time_ns() // 1000


class Runner:
    """The constructor does no I/O, and raises InputError for a mistake in the settings. A cycle never raises."""

    def __init__(
        self,
        monitor: Monitor,
        host: Host,
        stages: Sequence[type[Stage]] = STAGES,
        retain: bool = True,
        settings: Json = None,
    ) -> None:
        self.monitor = monitor
        self.interval = monitor.every.interval.total_seconds() if monitor.every.interval else _CRON_INTERVAL_SECONDS
        self.evaluator = Evaluator(monitor, host.registry, monitor.timeout.total_seconds())
        folder = host.state.monitor_folder(monitor.name) if host.state else host.base
        self.setup = Setup(
            monitor=monitor,
            evaluator=self.evaluator,
            registry=host.registry,
            base=host.base,
            folder=folder,
            settings=settings,
        )
        self._stages = [stage(self.setup) for stage in stages]
        self.intakes: dict[Feed, Intake] = {}
        for feed, place in FEED_PLACES.items():
            if source := source_settings(monitor, feed):
                with under(*place):
                    self.intakes[feed] = Intake(monitor, feed, source, host, self.interval)
        self.sources = {feed: intake.source for feed, intake in self.intakes.items()}
        started = all(source.identity is not None for source in self.sources.values())
        self.pushes_down = started and pushes_down(self.evaluator, monitor, self.sources)
        self.progress: Callable[[int, float | None], None] | None = None
        self.skipped_cycles = 0
        self._host = host
        self._retain = retain
        self._store: MonitorStore | None = None
        self._ledger = Ledger()
        self._evaluations: dict[str, tuple[object, Evaluation]] = {}
        self._lock = threading.RLock()
        self._stopping = threading.Event()
        self._failing: dict[str, str] = {}
        plugins = [*(each.source.name for each in self.intakes.values()), *self.evaluator.broken]
        plugins += [*(metric.name for metric in self.evaluator.metrics), *(stage.name for stage in stages)]
        self._problems = Problems(monitor.name, plugins, host.secrets.scrub)
        limits = {
            (metric.name, attribute): applies.limit
            for metric in self.evaluator.metrics
            for attribute, applies in metric.attributes.items()
            if applies.limit
        }
        self.snapshot = MonitorSnapshot(
            monitor, health=Health(plugin_errors=dict(self._problems.counts)), limits=limits
        )

    def succeed(self, other: "Runner") -> None:
        """Take over from the runner of the monitor's earlier settings, so that a reload resolves no page."""
        self.snapshot = replace(self.snapshot, sections=self._kept_sections(other.snapshot))

    def _kept_sections(self, snapshot: MonitorSnapshot) -> dict[str, Section]:
        kept = [stage.name for stage in self._stages if stage.keeps_section]
        return {name: section for name, section in snapshot.sections.items() if name in kept}

    @property
    def store(self) -> MonitorStore:
        if self._store is None:
            if self._host.state is None or self._stopping.is_set():
                raise InputError(f"the monitor {self.monitor.name} is not running")
            origins = {}
            for feed, intake in self.intakes.items():
                if intake.source.identity is None:
                    intake.source.start()
                origins[feed] = Origin(intake.source.identity, intake.source.replayable)
            self.pushes_down = pushes_down(self.evaluator, self.monitor, self.sources)
            if self.pushes_down:
                self._store = PushdownStore(self._host.state, self.monitor, self.sources)
            else:
                self._store = MonitorStore(self._host.state, self.monitor, origins)
        return self._store

    @contextmanager
    def exclusive(self) -> Iterator[MonitorStore]:
        """The store, between cycles."""
        with self._lock:
            try:
                yield self.store
            except duckdb.Error as error:
                self._close_store()
                raise InputError(f"the store of {self.monitor.name} failed: {error}") from None

    @property
    def retry_at(self) -> float | None:
        """When, on the monotonic clock, a failed source or a backlog wants a cycle outside the schedule."""
        times = [0.0 if each.backlog else each.back_off.retry_at for each in self.intakes.values()]
        return min((each for each in times if each is not None), default=None)

    def cycle(self, now: int | None = None, *, read_for: float = math.inf) -> MonitorSnapshot:
        """`read_for` bounds the seconds spent on each source, so that a long backlog still gives readings."""
        with self._lock:
            started = time.monotonic()
            if now is None and self.pushes_down:
                now = clock()  # The engine's first answer then holds the very windows that are measured.
            self.ingest(now, read_for=read_for)
            return self.snapshot if self._stopping.is_set() else self.evaluate(now, started)

    def ingest(self, now: int | None = None, *, read_for: float = math.inf) -> bool:
        """Returns whether it has caught up."""
        with self._lock:
            if self.pushes_down:
                return self._survey(clock() if now is None else now)
            for feed, intake in self.intakes.items():
                if intake.back_off.waiting or self._stopping.is_set():
                    continue
                try:
                    if isinstance(self.store, PushdownStore):
                        return self._survey(clock() if now is None else now)  # Its source has only now started.
                    intake.pull(self.store, now, self._reading_until(time.monotonic() + read_for))
                except Exception as error:
                    intake.fail(self._problems.report(feed, error, blamed=intake.source.name))
                    if isinstance(error, duckdb.Error):
                        self._close_store()
            return self._caught_up

    def _survey(self, now: int) -> bool:
        """One query joins all the feeds, so they succeed or fail together."""
        predictions = self.intakes["predictions"]
        if not (predictions.back_off.waiting or self._stopping.is_set()):
            try:
                cast(PushdownStore, self.store).survey(now)
            except Exception as error:
                message = self._problems.report("predictions", error, blamed=predictions.source.name)
                for intake in self.intakes.values():
                    intake.fail(message)
            else:
                for intake in self.intakes.values():
                    intake.succeed()
        return self._caught_up

    def _reading_until(self, deadline: float) -> Callable[[int, float | None], bool]:
        def go_on(rows: int, share: float | None) -> bool:
            if self.progress:
                self.progress(rows, share)
            return time.monotonic() < deadline and not self._stopping.is_set()

        return go_on

    @property
    def _caught_up(self) -> bool:
        # Labels are late by nature, so a label source that is down holds nothing else up.
        return not any(each.backlog or (each.error and feed != "labels") for feed, each in self.intakes.items())

    def evaluate(self, now: int | None = None, started: float | None = None) -> MonitorSnapshot:
        with self._lock:
            now, started = clock() if now is None else now, time.monotonic() if started is None else started
            self._failing = {each.source.name: each.error for each in self.intakes.values() if each.error}
            sections, newest, error = self._kept_sections(self.snapshot), None, None
            try:
                self._ledger = self.store.ledger
                views = [self._view(window, now) for window in self.monitor.windows]
                self._run_stages(now, views, sections)
                newest = self.store.newest_by(now)
            except Exception as problem:
                views, error = [], self._problems.report("cycle", problem)
                self._close_store()
            else:
                self._tidy(now)
            self._publish(now, views, sections, error, newest, time.monotonic() - started)
            return self.snapshot

    def _view(self, window: Window, now: int) -> View:
        store, length = self.store, micros(window.length) if window.length else None
        rows = store.window(window.name)
        changed = rows.move(now - length + 1, now + 1) if length else rows.move(BEGINNING, END)
        tallies = Tallies(self.monitor, store.vocabulary, rows)
        if self.pushes_down:
            tallies.unusable_fields |= unserved_fields(self.monitor)
        unusable, evaluation = self._evaluations.pop(window.name, (None, None))
        if (
            changed
            or evaluation is None
            or evaluation.errors
            or evaluation.no_data
            or unusable != tallies.unusable_fields
        ):
            origin = f"the {self.intakes['predictions'].source.name} source of {self.monitor.name}"
            evaluation = self.evaluator.evaluate(tallies, monitor=self.monitor.name, window=window.name, origin=origin)
            changed = True
        self._evaluations[window.name] = tallies.unusable_fields, evaluation
        self._note_errors(evaluation.errors)
        no_data = evaluation.no_data and evaluation.no_data + self._where_rows_are()
        evaluation = replace(evaluation, start=(now - length) / 1e6 if length else None, end=now / 1e6, no_data=no_data)
        return View(window, tallies, evaluation, changed)

    def _where_rows_are(self) -> str:
        if span := self.store.span():
            return f"; its rows run from {rfc3339(span[0] / 1e6)} to {rfc3339(span[1] / 1e6)}"
        return "; its rows are older than the retention" if self.store.ledger.deleted_before else ""

    def _run_stages(self, now: int, views: Sequence[View], sections: dict[str, Section]) -> None:
        for stage in self._stages:
            try:
                cycle = Cycle(
                    now=now, store=self.store, views=views, caught_up=self._caught_up, sections=dict(sections)
                )
                sections[stage.name] = stage.run(cycle)
                self._note_errors(sections[stage.name].errors)
            except duckdb.Error:
                raise
            except Exception as error:
                self._note_failure(stage.name, error)

    def _note_errors(self, errors: Mapping[str, str]) -> None:
        for plugin, message in errors.items():
            self._note_failure(plugin, InputError(message))

    def _note_failure(self, plugin: str, error: Exception) -> None:
        if plugin not in self._failing:
            self._failing[plugin] = self._problems.report(plugin, error, blamed=plugin)

    def _tidy(self, now: int) -> None:
        """Only after the stages, so that they see even the rows that were too old when they came."""
        try:
            for window in self.monitor.windows:
                self.store.window(window.name).rest()
            if self._retain and not any(each.backlog for each in self.intakes.values()):
                self.store.apply_retention(now)
        except Exception as error:
            self._note_failure("retention", error)
            self._close_store()

    def _publish(
        self,
        now: int,
        views: Sequence[View],
        sections: dict[str, Section],
        error: str | None,
        newest: int | None,
        seconds: float,
    ) -> None:
        before = self.snapshot.health
        failed = [*(feed for feed, each in self.intakes.items() if each.error), *(["cycle"] if error else [])]
        self._problems.only([*failed, *self._failing])
        self.snapshot = replace(
            self.snapshot,
            time=now / 1e6,
            evaluations=tuple(view.evaluation for view in views),
            sections=sections,
            feeds=tuple(each.status(self._ledger.totals(feed)) for feed, each in self.intakes.items()),
            error=error,
            health=Health(
                cycles=before.cycles + 1,
                skipped_cycles=self.skipped_cycles,
                cycle_seconds=seconds,
                last_success=before.last_success if failed else time.time(),
                newest_row=before.newest_row if newest is None else newest / 1e6,
                plugin_errors=dict(self._problems.counts),
                failing=self._failing,
            ),
        )
        log.debug("cycle done", extra={"monitor": self.monitor.name, "seconds": round(seconds, 3)})

    def _close_store(self) -> None:
        store, self._store, self._evaluations = self._store, None, {}
        if store:
            store.close()

    def stop(self) -> None:
        """Ask a running cycle to end after its current batch."""
        self._stopping.set()

    def close(self, timeout: float = -1) -> bool:
        """Returns False, and leaves all open, if a cycle is still running after `timeout` seconds."""
        self.stop()
        if not self._lock.acquire(timeout=timeout):
            return False
        try:
            for intake in self.intakes.values():
                intake.source.close()
            for stage in self._stages:
                stage.close()
            self._close_store()
        finally:
            self._lock.release()
        return True
