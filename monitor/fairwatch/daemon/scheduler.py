"""Runs each monitor on its own schedule. APScheduler keeps the time; this is the only module that runs its jobs."""

import ctypes
import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from fairwatch.config.triggers import trigger_for
from fairwatch.daemon.runner import Runner
from fairwatch.daemon.turns import Turns

READ_SECONDS = 30
"""How long a cycle reads from one source before it gives readings and starts again."""

# Far more than the cores, because a monitor whose source hangs holds one until its timeout.
_WORKERS = 32
_AT_ONCE = 2
_TURN_SECONDS = 1
_WATCHDOG_SLACK_SECONDS = 10
_LONG_CYCLE_SECONDS = 2


def _return_freed_memory() -> None:
    """Allocators keep what a thread has freed for that thread, and the next cycle runs on another."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it.
        trim(0)


class Scheduler:
    def __init__(self, after_cycle: Callable[[Runner], object]) -> None:
        self._after_cycle = after_cycle
        self._jobs: dict[Runner, Any] = {}
        self._started: dict[Runner, float] = {}
        self._busy: set[Runner] = set()
        self._lock = threading.Lock()
        self._turns = Turns(_AT_ONCE, _TURN_SECONDS)
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(1), "cycles": ThreadPoolExecutor(_WORKERS)},
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._scheduler.start()

    def follow(self, runners: Mapping[str, Runner]) -> None:
        """New runners run at once, and after that at offsets that spread them over their interval."""
        for runner in self._jobs.keys() - runners.values():
            self._jobs.pop(runner).remove()
            self._started.pop(runner, None)
        fresh = [runner for runner in runners.values() if runner not in self._jobs]
        for at, runner in enumerate(fresh):
            intervals = 0.2 + (0.8 + at / len(fresh)) % 1
            second_run = datetime.now(UTC) + timedelta(seconds=runner.interval * intervals)
            self._jobs[runner] = self._scheduler.add_job(
                self._due, trigger_for(runner.monitor.every, second_run), [runner]
            )
            self._start(runner)

    def tick(self) -> None:
        """Start what the schedule would not: retries, backlogs, and runs that a wall clock set back has stalled."""
        now = time.monotonic()
        for runner in list(self._jobs):
            overdue = self._started.get(runner, now) + 2 * runner.interval + _WATCHDOG_SLACK_SECONDS < now
            if (runner.retry_at is not None and runner.retry_at <= now) or (overdue and runner.monitor.every.interval):
                self._start(runner)

    def _due(self, runner: Runner) -> None:
        if not self._start(runner):
            runner.skipped_cycles += 1

    def _start(self, runner: Runner) -> bool:
        with self._lock:
            if runner in self._busy:
                return False
            self._busy.add(runner)
        self._started[runner] = time.monotonic()
        self._scheduler.add_job(self._cycle, args=[runner], executor="cycles")
        return True

    def _cycle(self, runner: Runner) -> None:
        try:
            with nullcontext() if runner.pushes_down else self._turns.take():  # An engine's work is done elsewhere.
                snapshot = runner.cycle(read_for=READ_SECONDS)
                self._after_cycle(runner)
            if (snapshot.health.cycle_seconds or 0) > _LONG_CYCLE_SECONDS:
                _return_freed_memory()
        finally:
            self._busy.discard(runner)

    def close(self) -> None:
        self._scheduler.pause()
        self._scheduler.shutdown(wait=False)
