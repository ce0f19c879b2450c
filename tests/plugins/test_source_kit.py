"""The kit passes a sound source and names each planted fault."""

import sqlite3
from dataclasses import replace
from itertools import count
from pathlib import Path

import pyarrow as pa
import pytest

from fairwatch.plugin import Batch, SetAside, Source
from fairwatch.plugin.testing import ConformanceError, check_source


class Numbers(Source):
    name = "numbers"
    summary = "A list, three at a time"

    def read(self, cursor):
        for start in range(cursor.get("next", 0), len(self.data), 3):
            part = self.data[start : start + 3]
            yield Batch(rows=pa.table({"n": part}), cursor={"next": start + len(part)})


def check(**members):
    data = list(range(10))

    def grow():
        data.extend([10, 11])
        return 2

    return check_source(type("Planted", (Numbers,), {"data": data, **members}), rows=10, columns=["n"], grow=grow)


def batches(change):
    return {"read": lambda self, cursor: map(change, Numbers.read(self, cursor))}


def constructing(act):
    def construct(self, options, context):
        Source.__init__(self, options, context)
        act()

    return {"__init__": construct}


def remember_the_position(self, cursor):
    for batch in Numbers.read(self, getattr(self, "position", cursor)):
        self.position = batch.cursor
        yield batch


def change_the_cursor(self, cursor):
    for batch in Numbers.read(self, cursor):
        cursor.update(batch.cursor)
        yield batch


def complain_every_time(self, cursor):
    yield from Numbers.read(self, cursor)
    yield Batch(rows=pa.table({}), set_aside=[SetAside("bad_line", "the last line")])


def stop_at_the_first_end(self, cursor):
    return () if cursor.get("next") == 10 else Numbers.read(self, cursor)


def resume(shift):
    def read(self, cursor):
        position = cursor.get("next", 0)
        return Numbers.read(self, {"next": position + shift * (0 < position < 10)})

    return {"read": read}


calls = count()

FAULTS = {
    "snake_case": {"name": "my-source"},
    r"constructor does I/O \(open\)": constructing(lambda: Path(__file__).read_bytes()),
    r"constructor does I/O \(sqlite3.connect\)": constructing(lambda: sqlite3.connect(":memory:").close()),
    r"identity\(\) differs": {"identity": lambda self: next(calls)},
    "must yield Batches": batches(lambda batch: batch.rows),
    "lacks the columns": batches(lambda batch: replace(batch, rows=pa.table({"N": batch.rows["n"]}))),
    "cursor must be JSON": batches(lambda batch: replace(batch, cursor={"next": {1}})),
    "keys are text": batches(lambda batch: replace(batch, cursor={0: 1})),
    "does not move the cursor": batches(lambda batch: replace(batch, cursor={})),
    "not a word in snake_case": batches(lambda batch: replace(batch, set_aside=[SetAside("Bad line 7", "here")])),
    "share from 0 to 1": batches(lambda batch: replace(batch, progress=50)),
    "in one go: it gave 6 rows, not 10": batches(lambda batch: replace(batch, rows=batch.rows.slice(1))),
    "restarted after each batch: it gave 8 rows": resume(+1),
    "restarted after each batch: it gave 14 rows": resume(-1),
    "drops a batch: 4 rows were lost": {"read": remember_the_position},
    "changed the cursor": {"read": change_the_cursor},
    "gave records again": {"read": complain_every_time, "replayable": False},
    "gave 0 rows after 2 were added": {"read": stop_at_the_first_end},
    "not done after": {"read": lambda self, cursor: (Batch(rows=pa.table({})) for _ in count())},
}


@pytest.mark.parametrize("replayable", [True, False])
def test_a_sound_source_passes(replayable):
    assert check(replayable=replayable) is None


@pytest.mark.parametrize("message", FAULTS)
def test_a_planted_fault_is_named(message):
    with pytest.raises(ConformanceError, match=message):
        check(**FAULTS[message])
