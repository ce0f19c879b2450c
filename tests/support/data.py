"""Reference data and expected values."""

import json
from importlib.resources import files
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
ADULT_PREDICTIONS = Path(str(files("fairwatch") / "data" / "adult_predictions.csv.gz"))
GOLDEN_TOLERANCE = {"rel": 1e-8, "abs": 1e-10}


def shared_data(name):
    """A data set that the repository does not hold; COMPAS and XING state no licence."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not distributed with fairwatch; put it at {path} to run this test")
    return path


def golden_cases(section, function=None):
    """Expected outputs of slow reference implementations. The text "inf" stands for infinity."""
    cases = json.loads((FIXTURES / "golden.json").read_text().replace('"inf"', "Infinity"))["cases"]
    return [case for case in cases if case["section"] == section and function in (None, case["function"])]
