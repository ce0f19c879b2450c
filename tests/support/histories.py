"""Logs of predictions whose fairness changes over time."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

START = datetime(2024, 3, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)


def history(*phases, rows_per_hour=600, start=START, seed=0):
    """Each phase is a number of hours and the women's approval rate over the men's. Women are 40% of the rows."""
    rng, ratios = np.random.default_rng(seed), np.repeat([ratio for _, ratio in phases], [hours for hours, _ in phases])
    seconds = np.sort(rng.integers(3600 * len(ratios), size=rows_per_hour * len(ratios)))
    female = rng.random(len(seconds)) < 0.4
    chance = 0.5 * np.where(female, ratios[seconds // 3600], 1)
    score = rng.random(len(seconds)) ** (np.log(0.5) / np.log1p(-chance))
    return pd.DataFrame(
        {
            "id": [f"{seed}-{number}" for number in range(len(seconds))],
            "ts": start + pd.to_timedelta(seconds, "s"),
            "sex": np.where(female, "Female", "Male"),
            "score": score.round(3),
            "repaid": rng.integers(2, size=len(seconds)),
        }
    )


def monitor(**settings):
    """Settings for such a log in the folder `logs`. None removes one."""
    usual = {
        "name": "loans",
        "source": {"type": "file", "path": "logs/*.csv"},
        "id": "id",
        "time": "ts",
        "score": {"column": "score", "threshold": 0.5, "range": [0, 1]},
        "protected": ["sex"],
        "metrics": ["disparate_impact"],
    }
    return {key: value for key, value in {**usual, **settings}.items() if value is not None}


def append(folder, rows, name="logs"):
    path = folder / name / "log.csv"
    path.parent.mkdir(exist_ok=True)
    rows.to_csv(path, mode="a", header=not path.exists(), index=False)
