"""Kills the daemon and crashes PostgreSQL under load, and compares the outcome with that of an undisturbed run.

    PYTHONPATH=tests python -m benchmarks.faults --kills 60

The seed fixes the rows and the schedule of faults. Where each fault lands still depends on the machine's speed.
"""

import argparse
import json
import logging
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

import numpy as np
import yaml
from benchmarks.workload import Log, Sender, Table, only, people

from support.daemon import FAIRWATCH
from support.kafka import mock_kafka
from support.postgres import postgres_server
from support.servers import eventually, fetch, free_port, running

CHUNKS_PER_ROUND = 10

_PATIENCE_SECONDS = 600
_MOMENTS = ("once listening", "after a cycle", "once listening", "after a cycle", "at start-up")
_COLUMNS = ("sex", "region", "score", "label")


def monitors(table, kafka, chunk_rows):
    """The first three have no id, so nothing but their cursor keeps a row from counting twice."""
    sql = {"type": "sql", "url": table.url, "table": "predictions", "page_rows": chunk_rows}
    topic = {"type": "kafka", "brokers": kafka.brokers}
    settings = {
        "table": {"source": {**sql, "cursor": "serial", "overlap": 10 * chunk_rows}},
        "topic": {"source": {**topic, "topic": "predictions"}},
        "log": {"source": {"type": "file", "path": "log.csv"}},
        "pushed": {"source": {"type": "push"}, "id": "id"},
        "joined": {
            "source": {**sql, "cursor": "created_at", "overlap": "30s"},
            "id": "id",
            "label": {"column": "label", "source": {**topic, "topic": "labels"}},
            "demographics": {"source": {"type": "file", "path": "people.csv"}, "key": "id"},
        },
    }
    common = {
        "every": "1s",
        "windows": ["all"],
        "score": {"column": "score", "threshold": 0.5, "range": [0, 1]},
        "label": "label",
        "protected": ["sex", "region"],
        "intersections": [["sex", "region"]],
        "metrics": ["selection_rate", "disparate_impact", "true_positive_rate", "false_positive_rate", "wasserstein"],
    }
    return [{"name": name, **common, **own} for name, own in settings.items()]


class Writer:
    """Writes chunks in order on a thread of its own, so that a system that is down holds up no other."""

    def __init__(self, write):
        self._write, self._chunks, self._done = write, SimpleQueue(), Future()
        self.put = self._chunks.put
        Thread(target=self._run, daemon=True).start()

    def finish(self):
        self.put(None)
        self._done.result(_PATIENCE_SECONDS)

    def _run(self):
        try:
            while chunk := self._chunks.get():
                self._write(chunk)
                time.sleep(0.05)
            self._done.set_result(None)
        except Exception as error:
            self._done.set_exception(error)


class Daemon:
    def __init__(self, folder, state, settings):
        port = free_port()
        self.url, self._log, self._config = (
            f"http://127.0.0.1:{port}",
            folder / f"{state}.log",
            folder / f"{state}.yaml",
        )
        self._config.write_text(yaml.safe_dump({"listen": f"127.0.0.1:{port}", "state": state, "monitors": settings}))
        self._process = None

    @contextmanager
    def until_killed(self):
        with running([*FAIRWATCH, "run", self._config], self._log) as self._process:
            yield
            self._require_alive()

    def wait_for(self, check):
        return eventually(lambda: self._require_alive() or check(), _PATIENCE_SECONDS)

    def is_listening(self):
        return fetch(f"{self.url}/-/healthy")[0] == 200

    def document(self):
        status, text = fetch(f"{self.url}/api/v1/readings")
        assert status == 200
        return json.loads(text)

    def has_cycled(self):
        return all(monitor["time"] for monitor in self.document()["monitors"])

    def settled(self):
        """The readings after every monitor has made two more cycles with all its sources up."""
        for _ in range(2):
            self.wait_for(self.has_cycled)
            before = {monitor["time"] + monitor["monitor"] for monitor in self.document()["monitors"]}
            self.wait_for(lambda before=before: all(_is_fresh(one, before) for one in self.document()["monitors"]))
        return self.document()

    def _require_alive(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"the daemon ended by itself:\n{self._log.read_text()[-3000:]}")


def _is_fresh(monitor, before):
    is_up = monitor["error"] is None and all(feed["up"] and not feed["backlog"] for feed in monitor["feeds"])
    return is_up and monitor["time"] + monitor["monitor"] not in before


@dataclass
class Outcome:
    rows: int = 0
    faults: Counter = field(default_factory=Counter)
    readings: int = 0
    differences: list[str] = field(default_factory=list)


def run(folder, seed, kills, chunk_rows):
    chance, numbers, outcome, written = random.Random(seed), np.random.default_rng(seed), Outcome(), []
    with postgres_server() as postgres, mock_kafka() as kafka:
        table = Table(postgres)
        for topic in ("predictions", "labels"):
            kafka.create(topic)
        settings = monitors(table, kafka, chunk_rows)
        daemon = Daemon(folder, "faulty", settings)
        sender = Sender(f"{daemon.url}/api/v1/push/pushed")
        writers = _writers(folder, table, kafka, sender, random.Random(seed))

        def load():
            for _ in range(CHUNKS_PER_ROUND // 2):
                chunk = people(numbers, len(written), chunk_rows)
                written.extend(chunk)
                for writer in writers:
                    writer.put(chunk)

        start_seconds = 0.0
        for number, moment in zip(range(kills), cycle(_MOMENTS), strict=False):
            load()
            began = time.monotonic()
            with daemon.until_killed():
                if moment == "at start-up":
                    # The state is opened late in the start-up.
                    time.sleep(start_seconds * chance.uniform(0.6, 1))
                else:
                    daemon.wait_for(daemon.is_listening)
                    start_seconds = time.monotonic() - began
                if moment == "after a cycle":
                    daemon.wait_for(daemon.has_cycled)
                load()
                if moment != "at start-up":
                    if number % 3 == 0:
                        time.sleep(chance.uniform(0, 1))
                        postgres.stop()
                        postgres.start()
                        outcome.faults["crash of PostgreSQL"] += 1
                    time.sleep(chance.uniform(0, 1.5))
            outcome.faults[f"kill -9 {moment}"] += 1
            print(f"\rkill {number + 1} of {kills}", end="", file=sys.stderr)
        print(file=sys.stderr)
        with daemon.until_killed():
            for writer in writers:
                writer.finish()
            faulty = daemon.settled()
        clean = _clean_run(Daemon(folder, "clean", settings), written)
    outcome.rows, outcome.readings = len(written), len(clean["readings"])
    outcome.differences = [*_against_the_rows(faulty, written, sender.in_doubt), *_against_the_clean_run(faulty, clean)]
    return outcome


def _writers(folder, table, kafka, sender, chance):
    log, demographics = Log(folder / "log.csv", _COLUMNS), Log(folder / "people.csv", ("id", "sex", "region"))

    def send_labels(rows):
        labels = only(rows, "id", "label")
        kafka.send("labels", [chance.sample(labels, len(labels)), labels[::3]])

    writes = [
        lambda rows: table.write(rows, late_seconds=0.1),
        lambda rows: kafka.send("predictions", only(rows, *_COLUMNS)),
        lambda rows: log.write(rows, late_seconds=0.05),
        sender.write,
        send_labels,
        demographics.write,
    ]
    return [Writer(write) for write in writes]


def _clean_run(daemon, rows):
    with daemon.until_killed():
        daemon.wait_for(daemon.is_listening)
        for start in range(0, len(rows), 10_000):
            Sender(f"{daemon.url}/api/v1/push/pushed").write(rows[start : start + 10_000])
        return daemon.settled()


def _against_the_rows(document, rows, in_doubt):
    """Counts that owe nothing to fairwatch: each group's rows, and how many of them were selected."""
    sizes = Counter(f"{row['sex']} & {row['region']}" for row in rows)
    selected = Counter(f"{row['sex']} & {row['region']}" for row in rows if row["score"] >= 0.5)
    expected = {group: (size, selected[group]) for group, size in sizes.items()}
    for monitor in document["monitors"]:
        name = monitor["monitor"]
        found = {
            one["group"]: (one["rows"], round(one["value"] * one["rows"]))
            for one in document["readings"]
            if (one["monitor"], one["metric"], one["attribute"]) == (name, "selection_rate", "sex & region")
        }
        if found != expected:
            yield f"{name} has {found}, and was given {expected}"
        predictions = next(feed for feed in monitor["feeds"] if feed["feed"] == "predictions")
        if predictions["rows_repeated"] > (in_doubt if name == "pushed" else 0):
            yield f"{name} read {predictions['rows_repeated']} rows twice"
        yield from (f"{name} set aside {feed['set_aside']}" for feed in monitor["feeds"] if feed["set_aside"])


def _against_the_clean_run(faulty, clean):
    ours, theirs = ({json.dumps(one, sort_keys=True) for one in run["readings"]} for run in (faulty, clean))
    yield from (f"only after the faults: {one}" for one in sorted(ours - theirs))
    yield from (f"only in the clean run: {one}" for one in sorted(theirs - ours))


def main():
    # The writer's connections are cut on purpose.
    logging.getLogger("psycopg").setLevel(logging.ERROR)
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=60)
    parser.add_argument("--chunk-rows", type=int, default=250, help=f"{CHUNKS_PER_ROUND} chunks are written per kill")
    with tempfile.TemporaryDirectory(prefix="fairwatch-faults-") as folder:
        outcome = run(Path(folder), **vars(parser.parse_args()))
    print(f"{outcome.rows} rows for each monitor")
    print(*(f"{count} × {fault}" for fault, count in outcome.faults.items()), sep="\n")
    print(
        f"{outcome.readings} readings compared, {len(outcome.differences)} differences", *outcome.differences, sep="\n"
    )
    return bool(outcome.differences)


if __name__ == "__main__":
    sys.exit(main())
