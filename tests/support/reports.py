"""Runs `fairwatch report` and reads its CSV."""

import csv

from support.daemon import run_cli


def report(folder, *options):
    """The four-fifths table's people and selected, by group; and the notes."""
    result = run_cli("report", folder / "fairwatch.yml", "--out", folder / "out.csv", *options)
    assert result.exit_code == 0, result.stderr
    with (folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    counts = {
        row["category"]: (int(row["people"]), int(row["selected"])) for row in rows if row["table"] == "four_fifths"
    }
    return counts, " ".join(row["note"] for row in rows if row["table"] == "note")
