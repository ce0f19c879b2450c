"""The daemon under load, and the command line's start."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from benchmarks.speed.measuring import RUNS, Result, duration, require, timed
from benchmarks.speed.process import FAIRWATCH, daemon
from benchmarks.speed.store import scratch
from benchmarks.speed.traffic import Traffic, clock

MONITORS = 200
_MONITOR_ROWS = 20_000
_MONITOR_NEWS = 200
_MINUTES = 2
_SERIES = 20_000


def monitors() -> Iterator[Result]:
    """All read the same folders, but each has its own store, and finds new rows and labels in every cycle."""
    with scratch() as folder:
        traffic = Traffic(folder, _MONITOR_ROWS)
        with daemon(folder, *(traffic.monitor(name=f"model-{at}") for at in range(MONITORS))) as running:
            cycles = partial(running.values, "fairwatch_cycles_total")
            first, _ = timed(partial(running.wait_until, lambda: min(cycles()) > 0, pause=2))
            skipped, used = partial(running.values, "fairwatch_cycles_skipped_total"), "process_cpu_seconds_total"
            began, before, skipped_before, (used_before,) = time.monotonic(), cycles(), skipped(), running.values(used)
            while time.monotonic() - began < 60 * _MINUTES + 5:
                traffic.add_news(clock(), _MONITOR_NEWS // 4)
                time.sleep(min(15, max(0, began + 60 * _MINUTES + 5 - time.monotonic())))
            fewest, missed = min(np.subtract(cycles(), before)), sum(skipped()) - sum(skipped_before)
            cores = (running.values(used)[0] - used_before) / (time.monotonic() - began)
            require("level=error" not in running.log.read_text(), running.log.read_text())
            peak = running.peak_mebibytes
    job = f"{MONITORS} monitors every minute, each with {_MONITOR_ROWS:,} rows and {_MONITOR_NEWS} more a minute"
    ours = f"{missed:.0f} cycles skipped, on {cores:.2f} cores and {peak:,.0f} MiB"
    note = f"All {MONITORS} monitors had their first readings after {duration(first)}."
    yield Result(job, ours, "none skipped", fewest >= _MINUTES and not missed, note=note)


def scrape() -> Iterator[Result]:
    """Cycles follow each other without a pause, so every scrape meets one."""
    with scratch() as folder:
        traffic = Traffic(folder, 3_000)
        settings = [traffic.monitor(name=f"model-{at}", every="1s") for at in range(28)]
        with daemon(folder, *settings) as running:
            running.wait_until(lambda: min(running.values("fairwatch_cycles_total")) > 0)
            times, series = [], 0
            for _ in range(100):
                traffic.add_news(clock(), 100)
                seconds, text = timed(partial(running.request, "/metrics"))
                series = sum(not line.startswith(b"#") for line in text.splitlines())
                times.append(seconds)
                time.sleep(0.1)
    require(series >= _SERIES, f"a scrape has only {series} series")
    ours = f"median {duration(statistics.median(times))}, longest of {len(times)} {duration(max(times))}"
    yield Result(
        f"A scrape of {series:,} series while {len(settings)} monitors cycle", ours, "100 ms", max(times) < 0.1
    )


def push() -> Iterator[Result]:
    random, size, total = np.random.default_rng(0), 1000, 300_000

    def body(first: int) -> bytes:
        rows = [
            {"id": f"req-{first + at}", "sex": "FM"[at % 2], "score": score, "label": int(score > random.random())}
            for at, score in enumerate(random.random(size).tolist())
        ]
        return json.dumps(rows).encode()

    bodies = [body(first) for first in range(0, total, size)]
    columns = {"id": "id", "score": {"column": "score", "threshold": 0.5}, "label": "label", "protected": "sex"}
    monitor = {"name": "pushed", "every": "1s", "windows": "all", "source": {"type": "push"}, **columns}
    with scratch() as folder, daemon(folder, monitor) as running:
        running.wait_until(lambda: running.values("fairwatch_cycles_total")[0])
        began = time.monotonic()
        for each in bodies:
            running.request("/api/v1/push/pushed", each)
        running.wait_until(lambda: running.values("fairwatch_window_rows") == [total], pause=0.05)
        rate = total / (time.monotonic() - began)
    job = f"Push in batches of {size:,}, until the rows are in the readings"
    yield Result(job, f"{rate:,.0f} rows a second", "20,000", rate >= 20_000)


def start() -> Iterator[Result]:
    run = partial(subprocess.run, [*FAIRWATCH, "--help"], check=True, capture_output=True)
    seconds = statistics.median(timed(run)[0] for _ in range(RUNS))
    yield Result("`fairwatch --help`", duration(seconds), "300 ms", seconds < 0.3)
