"""The demo's log: a repaired model serves for some days, and then a deployment drops the repair."""

import csv
import io
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.resources import as_file, files
from pathlib import Path

import numpy as np
import pyarrow.csv

from fairwatch.auditing.reading import read_table
from fairwatch.config.columns import Columns
from fairwatch.repair.fitting import Fitter

HOUR = 3600
PAST_SECONDS = 120 * HOUR
SECONDS_SINCE_DEPLOYMENT = 30 * HOUR
CREDIT = (
    "The people are from Adult, by Barry Becker and Ronny Kohavi (UCI Machine Learning Repository, 1996, CC BY 4.0).\n"
    "Their scores come from a model trained on it. The times and the deployment are staged, and people come again."
)
CONFIG = """\
listen: "{listen}"
monitors:
  - name: income
    every: 5s
    windows: [1d, 7d]
    source: {{type: file, path: predictions.csv}}
    id: request
    time: time
    score: {{column: score, threshold: 0.5, range: [0, 1]}}
    label: high_income
    protected:
      sex: {{reference: Male}}
    segments: [model_version, education]
    features: [age, hours_per_week]
    metrics: [disparate_impact, selection_rate, parity_gap, price_of_parity]
    repairs: [{{method: geometric, target: 0.9, window: 1d}}]
"""
_HEADER = ("request", "time", "model_version", "score", "sex", "age", "hours_per_week", "education", "high_income")


class Story:
    """Writes the log in order of time, with everyone in the data once before `now`."""

    def __init__(self, log: Path, now: float) -> None:
        with as_file(files("fairwatch") / "data" / "adult_predictions.csv.gz") as path:
            table = pyarrow.csv.read_csv(path)
        self._people = {name: table[name].to_numpy() for name in table.column_names}
        columns = Columns.model_validate({"protected": ["sex"], "score": {"column": "score_lr", "threshold": 0.5}})
        plan = Fitter.named("total", {}, columns, "sex").plan(read_table(table, columns).tallies)
        people = self._people
        self._repaired = plan.apply(group=people["sex"], score=people["score_lr"], id=people["id"]).score
        self._order = np.random.default_rng(0).permutation(table.num_rows)
        self._log, self._written, self._interval = log, 0, PAST_SECONDS / table.num_rows
        self.start, self.deployment = now - PAST_SECONDS, now - SECONDS_SINCE_DEPLOYMENT
        self._append([_HEADER])

    def write_until(self, time: float) -> None:
        due = int((time - self.start) / self._interval)
        self.write(self.start + self._interval * np.arange(self._written, due))

    def write(self, times: Iterable[float]) -> None:
        """Log the next people's requests at these times."""
        rows, people = [], self._people
        for time in times:
            person, deployed = self._order[self._written % len(self._order)], time >= self.deployment
            self._written += 1
            years = people["education_num"][person]
            rows.append(
                (
                    self._written,
                    datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds"),
                    "v2-unrepaired" if deployed else "v1-repaired",
                    f"{(people['score_lr'] if deployed else self._repaired)[person]:.6f}",
                    *(people[name][person] for name in ("sex", "age", "hours_per_week")),
                    "degree" if years >= 13 else "some college" if years >= 10 else "school",
                    people["label"][person],
                )
            )
        self._append(rows)

    def _append(self, rows: Iterable[Iterable[object]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        with self._log.open("a", encoding="utf-8") as log:
            log.write(text.getvalue())
