"""How fast repairs are applied: `python -m benchmarks.repair_speed`. Exits with 1 if a target is missed."""

import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fairwatch import load_repair
from fairwatch.auditing.reading import read_table
from fairwatch.config.columns import Columns
from fairwatch.repair.fitting import Fitter

MILLION = 1_000_000
ONE_ROW_TARGET = 100e-6
MILLION_ROWS_TARGET = 1.0


def people(rows: int, groups: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    group = random.integers(groups, size=rows)
    score = 1 / (1 + np.exp(-random.normal(0.5 - 1.2 * group / groups, 1.2)))
    names = np.array([f"group {each}" for each in range(groups)], object)
    return {"id": np.arange(rows), "group": names[group], "score": score, "label": random.random(rows) < score}


def fitting(method: str, rows: dict[str, Any]) -> Callable[[], Any]:
    """From a table in memory to a plan."""
    label = "label" if method == "equalized_odds" else None
    columns = Columns.model_validate(
        {"protected": "group", "score": {"column": "score", "threshold": 0.5}, "label": label}
    )
    fitter, table = Fitter.named(method, {}, columns, "group"), pa.table(rows)
    return lambda: fitter.plan(read_table(table, columns).tallies)


def median_seconds(work: Callable[[], object], calls: int = 1) -> float:
    work()
    return statistics.median(timeit.repeat(work, number=calls, repeat=5)) / calls


def measurements(folder: Path) -> Iterator[tuple[str, float, float]]:
    rows = people(MILLION, 2)
    text_ids = np.array([f"{each:08x}-7a1c-4e0b-9d2f-5b6c7d8e9f00" for each in range(MILLION)], object)
    for method in ("geometric", "random", "equalized_odds"):
        fitting(method, rows)().save(folder / "plan.json")
        apply = load_repair(folder / "plan.json").apply
        one = partial(apply, group="group 1", score=0.4, id=text_ids[0])
        yield f"{method}: apply to one row", median_seconds(one, 2000), ONE_ROW_TARGET
        for kind, ids in (("whole-number ids", rows["id"]), ("UUIDs", text_ids)):
            many = partial(apply, group=rows["group"], score=rows["score"], id=ids)
            yield f"{method}: apply to 1M rows, {kind}", median_seconds(many), MILLION_ROWS_TARGET


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name, seconds, target in measurements(Path(folder)):
            verdict = f"{'within' if seconds < target else 'MISSES'} {1000 * target:g} ms"
            missed |= seconds >= target
            print(f"{name:52}{1000 * seconds:10.3f} ms  {verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
