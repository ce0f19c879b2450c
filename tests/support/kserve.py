"""Samples of what KServe's inference logger sends. Each holds the same 24 invented applicants."""

import csv
import json

from support.data import FIXTURES

FOLDER = FIXTURES / "kserve"
_POSITIONS = ["age", "sex", "income"]
# For each sample, the settings of the push source and the column that holds the score.
SAMPLES = {
    "v1_arrays": ({"inputs": _POSITIONS}, "prediction"),
    "v1_objects": ({}, "prediction[1]"),
    "v2_matrix": ({"inputs": _POSITIONS, "outputs": ["p0", "p1"]}, "p1"),
    "v2_columns": ({}, "score"),
    "blob": ({"inputs": _POSITIONS, "outputs": "score"}, "score"),
}


def posts(sample):
    """The headers and body of each request."""
    if sample == "blob":
        return [({}, (FOLDER / "blob.json").read_bytes())]
    events = map(json.loads, (FOLDER / f"{sample}.events.jsonl").read_text().splitlines())
    return [(event["headers"], event["body"].encode()) for event in events]


def applicants():
    with (FOLDER / "expected_rows.csv").open() as file:
        return list(csv.DictReader(file))
