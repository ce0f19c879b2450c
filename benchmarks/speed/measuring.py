"""What every job shares: the form of a result, and timing in turns."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WORK = Path(__file__).parents[1] / ".work"
RUNS = 7

Timed = tuple[float, Any]
"""The seconds that some work took, and its answer."""


@dataclass(frozen=True)
class Result:
    job: str
    ours: str
    target: str
    met: bool
    beside: str = ""
    theirs: str = ""
    ratio: str = ""
    note: str = ""


def timed(work: Callable[[], Any]) -> Timed:
    began = time.perf_counter()
    answer = work()
    return time.perf_counter() - began, answer


def in_turns(
    ours: Callable[[], Timed], theirs: Callable[[], Timed], runs: int = RUNS, their_runs: int | None = None
) -> tuple[Timed, Timed]:
    """Each side's median and last answer. They take turns, so that a change in the machine's load hits both."""
    sides: tuple[list[Timed], list[Timed]] = [], []
    for run in range(runs):
        sides[0].append(ours())
        if run < (their_runs or runs):
            sides[1].append(theirs())
    first, second = ((statistics.median(seconds for seconds, _ in side), side[-1][1]) for side in sides)
    return first, second


def duration(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def faster(job: str, ours: float, beside: str, theirs: float, target: float, note: str = "") -> Result:
    ratio = theirs / ours
    shown = f"{ratio:,.0f}× faster" if ratio >= 20 else f"{ratio:.1f}× faster"
    return Result(job, duration(ours), f"{target:,}× faster", ratio >= target, beside, duration(theirs), shown, note)


def at_most(job: str, ours: float, beside: str, theirs: float, target: float, note: str = "") -> Result:
    ratio, wanted = ours / theirs, f"at most {target}×"
    return Result(
        job, duration(ours), wanted, ratio <= target, beside, duration(theirs), f"{ratio:.2f}× its time", note
    )


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise RuntimeError(problem)
