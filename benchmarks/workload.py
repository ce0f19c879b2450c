"""Invented decisions, and the systems that they are written to, for the fault run and the soak."""

import json
import time
from contextlib import suppress
from http.client import HTTPException

import numpy as np
import psycopg

from support.servers import fetch

SEXES = ("F", "M")
REGIONS = ("north", "east", "south", "west", "centre")
_RETRY_SECONDS = 0.1


def people(random, first, count):
    """Scores have two decimals, so that some rows are identical but for their id."""
    sexes, regions = random.integers(2, size=count), random.integers(len(REGIONS), size=count)
    scores = np.round(random.beta(2 + sexes * 0.6, 2.2), 2)
    labels = random.random(count) < scores
    return [
        {"id": first + index, "sex": SEXES[sex], "region": REGIONS[region], "score": float(score), "label": int(label)}
        for index, (sex, region, score, label) in enumerate(zip(sexes, regions, scores, labels, strict=True))
    ]


def only(rows, *names):
    return [{name: row[name] for name in names} for row in rows]


class Table:
    """Writes each row exactly once, whenever the server stops. Some transactions commit after later ones."""

    _INSERT = """
        INSERT INTO predictions (id, sex, region, score, label, time)
        SELECT id, sex, region, score, label, time FROM json_populate_recordset(NULL::predictions, %s)
        ON CONFLICT (id) DO NOTHING"""

    def __init__(self, server):
        self._server = server
        self.url = server.new_database()
        with server.connect(self.url) as connection:
            connection.execute("""
                CREATE TABLE predictions (
                    id bigint PRIMARY KEY, sex text, region text, score float8, label int, time timestamptz,
                    serial bigserial UNIQUE, created_at timestamptz DEFAULT now());
                CREATE INDEX ON predictions (created_at)""")

    def write(self, rows, late_seconds=0):
        half = len(rows) // 2
        while True:
            with suppress(psycopg.OperationalError):
                with self._server.connect(self.url, autocommit=False) as slow, self._server.connect(self.url) as quick:
                    slow.execute(self._INSERT, [json.dumps(rows[:half])])
                    quick.execute(self._INSERT, [json.dumps(rows[half:])])
                    time.sleep(late_seconds)
                return
            time.sleep(_RETRY_SECONDS)


class Log:
    """A CSV file that grows. Each write stops for a moment in the middle of a line."""

    def __init__(self, path, names):
        self._path, self._names = path, names
        path.write_text(",".join(names) + "\n")

    def write(self, rows, late_seconds=0):
        text = "".join(",".join(str(row[name]) for name in self._names) + "\n" for row in rows)
        with self._path.open("a") as file:
            file.write(text[:-3])
            file.flush()
            time.sleep(late_seconds)
            file.write(text[-3:])


class Sender:
    """Pushes rows until they are acknowledged, and never after that."""

    def __init__(self, url):
        self._url = url
        self.in_doubt = 0
        """Rows that were sent again because no answer came. Only these may arrive twice."""

    def write(self, rows):
        body = json.dumps(rows).encode()
        while True:
            try:
                status, answer = fetch(self._url, body)
            except (OSError, HTTPException) as error:
                if not isinstance(getattr(error, "reason", None), ConnectionRefusedError):
                    self.in_doubt += len(rows)
            else:
                if status == 200:
                    return
                if status not in (429, 503):
                    raise RuntimeError(f"the push was refused with {status}: {answer}")
            time.sleep(_RETRY_SECONDS)
