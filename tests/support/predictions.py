"""Logs of predictions with known rates, for the history, the page and the report."""

import csv
from datetime import UTC, datetime

import numpy as np

DAY = 86400
HOSTILE = ("<script>document.title='x'</script>", "=1+1", '"><img src=//other.example/x onerror=alert(1)>', "a\nb & ü")


def log(path, start, end, rates, *, size=200, seed=0, **constants):
    """Appends `size` rows of each group in `rates`, evenly from `start` to `end`, with exactly those approval rates."""
    random, rows = np.random.default_rng(seed), []
    for group, rate in rates.items():
        rate, count = rate if isinstance(rate, tuple) else (rate, size)
        approved = random.permutation(count) < round(rate * count)
        for time, yes in zip(np.linspace(start, end, count, endpoint=False), approved, strict=True):
            rows.append(
                {
                    "ts": datetime.fromtimestamp(time, UTC).isoformat(),
                    "sex": group,
                    "race": random.choice(["A", "B", "C", ""], p=[0.5, 0.3, 0.15, 0.05]),
                    "score": round(0.5 + random.beta(1, 2) * 0.49 if yes else 0.49 - random.beta(1, 2) * 0.49, 4),
                    "repaid": int(random.random() < (0.8 if yes else 0.3)),
                    "income": round(random.normal(50, 10), 1),
                    **constants,
                }
            )
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerows(rows)


def monitor(name="loans", **settings):
    return {
        "name": name,
        "source": {"type": "file", "path": f"{name}.csv"},
        "windows": ["1d"],
        "time": "ts",
        "score": {"column": "score", "threshold": 0.5, "range": [0, 1]},
        "protected": ["sex"],
        "metrics": ["disparate_impact", "selection_rate"],
        **settings,
    }
