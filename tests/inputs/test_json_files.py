import json
import random

import pytest

from fairwatch.plugin import InputError
from fairwatch.plugin.columns import table_from_objects
from fairwatch_plugins.sources.file.json_arrow import read_uniform
from support.files import append, follower, read_whole

COLUMNS = ("person.sex", "scores[1]")
RECORDS = [{"person": {"sex": sex}, "scores": [1 - score, score]} for sex, score in [("F", 0.25), ("M", 0.5)]]
ROWS = [{"person.sex": "F", "scores[1]": 0.25}, {"person.sex": "M", "scores[1]": 0.5}]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "data.1.log", "export"])
@pytest.mark.parametrize(
    "data",
    [
        lines(RECORDS),
        "\ufeff\r\n" + lines(RECORDS).replace("\n", "\r\n\r\n").rstrip(),
        lines(RECORDS).upper(),
        lines([[record] for record in RECORDS]),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        lines(RECORDS).replace("\n", ""),
    ],
    ids=["lines", "windows", "upper case", "arrays on lines", "array", "indented array", "jq", "firehose"],
)
def test_nested_fields_are_found_by_path_in_every_usual_layout(tmp_path, name, data):
    reader = read_whole(tmp_path / name, data, COLUMNS)
    assert (reader.rows, reader.set_aside) == (ROWS, [])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"person": {"sex": "F"', "malformed_record"),
        (b"{", "malformed_record"),
        (b"null", "malformed_record"),
        (b"Traceback (most recent call last):", "malformed_record"),
        (b'{"scores": [0, ' + b"9" * 5000 + b"]}", "malformed_record"),
        (b'{"person": {"sex": "\xe9"}}', "wrong_encoding"),
        (b'{"scores": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested_too_deeply"),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("before", [0, 2, 400])
def test_a_bad_line_is_set_aside_with_its_place_and_costs_no_other(tmp_path, line, reason, before):
    (tmp_path / "a.jsonl").write_bytes(lines(RECORDS * (before // 2)).encode() + line + b"\n" + lines(RECORDS).encode())
    reader = follower(tmp_path, "a.jsonl", COLUMNS)
    (batch,) = reader.poll()
    assert reader.rows == ROWS * (before // 2 + 1)
    assert batch.locate(before) == f"a.jsonl line {before + 2}"
    assert [(entry.reason, entry.where.partition(" (")[0]) for entry in reader.set_aside] == [
        (reason, f"a.jsonl line {before + 1}")
    ]


def test_a_field_that_no_record_has_is_an_error_until_one_has_it(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines(RECORDS))
    reader = follower(tmp_path, "a.jsonl", ("person.sexe",))
    for _ in range(2):
        with pytest.raises(InputError, match=r"no column 'person.sexe' \(did you mean 'person.sex'\?\)"):
            reader.poll()
    append(tmp_path / "a.jsonl", lines([{"person": {"sexe": "F"}}]))
    reader.poll()
    assert reader.column("person.sexe") == [None, None, "F"]


def test_a_field_that_is_there_and_null_is_no_error(tmp_path):
    assert read_whole(tmp_path / "a.jsonl", '{"label": null}\n', ("label",)).rows == [{"label": None}]


def test_a_document_that_is_cut_short_is_an_error_with_its_place(tmp_path):
    with pytest.raises(InputError, match=r"a\.json: .*line 11"):
        read_whole(tmp_path / "a.json", "\n".join(json.dumps(RECORDS, indent=2).split("\n")[:11]), COLUMNS)


def test_a_document_written_again_with_more_records_gives_only_those(tmp_path):
    reader = follower(tmp_path, "a.json", ("n",))
    for stop in (5, 5, 12):
        (tmp_path / "a.json").write_text(json.dumps([{"n": n} for n in range(stop)], indent=1))
        reader.poll()
    assert reader.column("n") == list(range(12))


ODDITIES = [
    {},
    {"id": None},
    {"id": 2**63 + 1},
    {"id": 1.5},
    {"id": "007"},
    {"ID": 3},
    {"a": {"SEX": "F"}},
    {"a.sex": "F"},
    {"a.sex": "X", "a": {"sex": "F"}},
    {"a": "text"},
    {"a": {"sex": "\ud800"}},
    {"a": {"sex": True}},
    {"p": []},
    {"p": [0, 2**53 + 1]},
    {"p": [None, float("nan")]},
]


@pytest.mark.parametrize("oddity", ODDITIES, ids=ascii)
@pytest.mark.parametrize("place", [0, 250])
def test_the_quick_reader_agrees_with_pythons_or_declines(oddity, place):
    random_, wanted = random.Random(1), ("id", "a.sex", "p.1", "time")
    records = [
        {
            "id": n,
            "a": {"sex": random_.choice("FM"), "x": n},
            "p": [0.5, random_.random()],
            "time": "2025-03-04 09:54:00",
        }
        for n in range(300)
    ]
    assert read_uniform(lines(records).encode(), wanted) == table_from_objects(records, wanted)
    records[place] = oddity
    quick = read_uniform(lines(records).encode(), wanted)
    if quick is not None:
        for name, column in table_from_objects(records, wanted).to_pydict().items():
            for ours, theirs in zip(quick[name].to_pylist(), column, strict=True):
                assert str(ours) == str(theirs) or float(ours) == json.loads(str(theirs))
