"""Random damage to some lines of a file costs those lines and no others."""

import json
import random

import pytest

from fairwatch_plugins.sources.file import content, delimited
from support.files import follower, leave_alone

DEBRIS = [
    b'"',
    b'""',
    b",",
    b"\r",
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b" ",
    b"{",
    b"}",
    b"[",
    b"\\",
    b"\x1a",
    b"\n",
    b"x",
]
LAYOUTS = {
    "plain.csv": (b"n,sex,score\n", lambda n: f"{n},F,0.5"),
    "quoted.csv": (b'"n","sex","score"\r\n', lambda n: f'{n},"F",0.5\r'),
    "a.jsonl": (b"", lambda n: json.dumps({"n": n, "sex": "F", "score": 0.5})),
}


def damaged(line, random_):
    for _ in range(random_.randint(1, 3)):
        start = random_.randint(0, len(line))
        line = line[:start] + random_.choice(DEBRIS) + line[start + random_.choice([0, 0, 1, 99]) :]
    return line


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("seed", range(30))
def test_every_intact_line_is_read_and_located(tmp_path, monkeypatch, name, seed):
    random_ = random.Random(seed)
    monkeypatch.setattr(content, "CHUNK_BYTES", random_.choice([300, 1 << 20]))
    monkeypatch.setattr(delimited, "TINY_BYTES", random_.choice([0, 1 << 20]))
    (data, line_of), intact = LAYOUTS[name], {}
    for n in range(10_000, 10_250):
        line = line_of(n).encode()
        if n % 5 == 2 and random_.random() < (0.03, 0.5)[seed % 2]:
            line = damaged(line, random_)
        else:
            intact[str(n)] = f"{name} line {data.count(10) + 1}"
        data += line + b"\n"
    (tmp_path / name).write_bytes(data)
    leave_alone(tmp_path / name)
    places = {
        (str(n), batch.locate(row))
        for batch in follower(tmp_path, name, ("n", "sex", "score")).poll()
        for row, n in enumerate(batch.rows["n"].to_pylist() if batch.rows.num_rows else ())
    }
    assert places >= intact.items()
