"""Runs both plugins through the conformance kit."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from fairwatch_example_plugin.inbox import Inbox
from fairwatch_example_plugin.precision_gap import PrecisionGap

from fairwatch.plugin.testing import check_metric, check_source

check_metric(PrecisionGap, {"max": 0.1})

with TemporaryDirectory() as scratch:
    folder = Path(scratch)

    def deliver(*numbers: int) -> int:
        for number in numbers:
            (folder / f"{number}.json").write_text(json.dumps({"id": number, "person": {"sex": "F"}}))
        return len(numbers)

    (folder / "broken.json").write_text("{")
    options = {"folder": folder, "batch_files": 2}
    check_source(Inbox, options, rows=deliver(5, 6, 7), columns=["id", "person.sex"], grow=lambda: deliver(1, 9))

print("Both plugins conform.")
