"""False pages and delays over simulated 30-day streams, through the alert code that the daemon runs.

python benchmarks/false_alarms.py [--runs 1000] [--seed 0]
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairwatch.alerts.counts import EVERYONE, Counts, Ledger
from fairwatch.alerts.guards import Guards
from fairwatch.alerts.limits import guarded_limits
from fairwatch.alerts.rates import RateWatch
from fairwatch.alerts.timing import DAY, MINUTE
from fairwatch.config.monitor import Monitor
from fairwatch.evaluate.evaluator import Evaluator
from fairwatch.host.registry import Registry
from fairwatch.stats.intervals import mover_ratio

Floats = NDArray[np.float64]
BUCKET = 5 * MINUTE
PER_DAY = DAY // BUCKET
BUCKETS = 30 * PER_DAY
PER_HOUR = PER_DAY // 24
START = 20_000 * DAY
HEALTHY, DROPPED = 0.9, 0.6


class Stream(NamedTuple):
    """By bucket, and then the minority and the majority."""

    hits: Floats
    totals: Floats


Rule = Callable[[Stream], NDArray[np.bool_]]
"""Whether a page is firing at the end of each bucket."""


def simulate(rng: np.random.Generator, rows: int, ratio: float | Floats, *, confounded: bool = False) -> Stream:
    """Traffic swings by half each day, the majority's rate by 0.4 ± 0.15 each week, and the minority is 30 ± 10%.

    The minority's share swings every two hours or, if `confounded`, against the rate.
    """
    days = np.arange(BUCKETS) / PER_DAY
    traffic, rate, share = (np.sin(2 * np.pi * (days / period + rng.random())) for period in (1, 7, 1 / 12))
    everyone = rng.poisson(rows * (1 + 0.5 * traffic))
    minority = rng.binomial(everyone, 0.3 + 0.1 * (-rate if confounded else share))
    totals = np.column_stack([minority, everyone - minority])
    favoured = 0.4 + 0.15 * rate
    return Stream(rng.binomial(totals, np.column_stack([ratio * favoured, favoured])).astype(float), totals * 1.0)


def product() -> Rule:
    """A monitor of disparate impact with the default budget, schedule and windows."""
    columns = {"decision": "approved", "protected": ["group"], "metrics": ["disparate_impact"]}
    monitor = Monitor.model_validate({"name": "simulated", "source": {"type": "file"}, **columns})
    limit = guarded_limits(monitor, Evaluator(monitor, Registry.discover(only="disparate_impact"), 60))[0]
    guards = Guards(limit.applies.claims, adverse=False, reference=None)
    starts = START + BUCKET * np.arange(BUCKETS)
    times, layers, groups = np.repeat(starts, 2), np.full(2 * BUCKETS, EVERYONE), np.tile([0, 1], BUCKETS)

    def rule(stream: Stream) -> NDArray[np.bool_]:
        counts = Counts(("minority", "majority"), times, layers, groups, stream.hits.ravel(), stream.totals.ravel())
        counts = counts.where(counts.totals > 0)
        pages = np.zeros(BUCKETS)
        for change in RateWatch(guards, limit.terms).advance(counts, starts + BUCKET, Ledger(counts)):
            pages[(change.time - START) // BUCKET - 1] += 1 if change.firing else -1
        return np.cumsum(pages) > 0

    return rule


def _last_day(stream: Stream) -> tuple[Floats, Floats, Floats, Floats]:
    hits, totals = (np.cumsum(column, axis=0) for column in stream)
    for sums in (hits, totals):
        sums[PER_DAY:] -= sums[:-PER_DAY].copy()
        sums[: PER_DAY - 1] = 0  # The naive rules are spared the first day, when their window is short.
    return hits[:, 0], totals[:, 0], hits[:, 1], totals[:, 1]


def naive_estimate(stream: Stream) -> NDArray[np.bool_]:
    k0, n0, k1, n1 = _last_day(stream)
    return 5 * k0 * n1 < 4 * k1 * n0


def naive_interval(stream: Stream) -> NDArray[np.bool_]:
    return mover_ratio(*_last_day(stream))[1] < 0.8


def rules() -> dict[str, Rule]:
    return {
        "fairwatch": product(),
        "24 h estimate below 0.8": naive_estimate,
        "24 h 95% interval below 0.8": naive_interval,
    }


def false_pages(
    each: list[Rule], rng: np.random.Generator, rows: int, ratio: float, runs: int, *, confounded: bool = False
) -> Floats:
    """For each rule, the share of runs with any page."""
    streams = (simulate(rng, rows, ratio, confounded=confounded) for _ in range(runs))
    return np.asarray(np.mean([[rule(stream).any() for rule in each] for stream in streams], axis=0))


class Episodes(NamedTuple):
    """For each rule."""

    hours_to_page: Floats
    hours_to_clear: Floats
    once: Floats
    """The share of runs with exactly one page and one clear."""


def episodes(each: list[Rule], rng: np.random.Generator, rows: int, runs: int) -> Episodes:
    """The ratio drops at a random time in the second week, and recovers five days later."""
    results = []
    for _ in range(runs):
        drop = int(rng.integers(7 * PER_DAY, 14 * PER_DAY))
        recovery = drop + 5 * PER_DAY
        ratio = np.full(BUCKETS, HEALTHY)
        ratio[drop:recovery] = DROPPED
        stream = simulate(rng, rows, ratio)
        results.append([_episode(rule(stream), drop, recovery) for rule in each])
    table = np.array(results)
    return Episodes(np.median(table[..., 0], axis=0), np.median(table[..., 1], axis=0), table[..., 2].mean(axis=0))


def _episode(firing: NDArray[np.bool_], drop: int, recovery: int) -> tuple[float, float, bool]:
    def hours_until(happened: NDArray[np.bool_]) -> float:
        return (int(happened.argmax()) + 1) / PER_HOUR if happened.any() else np.inf

    changes = np.count_nonzero(np.diff(firing, prepend=False))
    return hours_until(firing[drop:]), hours_until(~firing[recovery:]), changes == 2


def table(runs: int, seed: int) -> Iterator[str]:
    yield (
        "| Rows per 5 min | Rule | False pages at 0.8 | at 0.85 | Hours to page | Hours to clear "
        "| One page, one clear | Pages at 0.8, confounded |"
    )
    yield "|---|---|---|---|---|---|---|---|"
    named, rng = rules(), np.random.default_rng(seed)
    each = list(named.values())
    for rows in (20, 2000):
        at_limit, inside = (false_pages(each, rng, rows, ratio, runs) for ratio in (0.8, 0.85))
        page, clear, once = episodes(each, rng, rows, runs)
        confounded = false_pages(each, rng, rows, 0.8, max(runs // 10, 1), confounded=True)
        for at, name in enumerate(named):
            yield (
                f"| {rows:,} | {name} | {at_limit[at]:.1%} | {inside[at]:.1%} | {page[at]:.2f} | {clear[at]:.1f} "
                f"| {once[at]:.1%} | {confounded[at]:.0%} |"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    for line in table(**vars(parser.parse_args())):
        sys.stdout.write(line + "\n")
        sys.stdout.flush()
