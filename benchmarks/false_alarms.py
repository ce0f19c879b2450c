"""False alarms and delays over simulated 30-day streams, through the alert code that the daemon runs.

python benchmarks/false_alarms.py [--runs 1000] [--seed 0]
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairwatch.alerts.counts import EVERYONE, Counts, Ledger
from fairwatch.alerts.drift import DriftWatch
from fairwatch.alerts.guards import Guards
from fairwatch.alerts.limits import GuardedLimit, guarded_limits
from fairwatch.alerts.past import News, Past
from fairwatch.alerts.rates import RateWatch
from fairwatch.config.monitor import Monitor
from fairwatch.evaluate.cells import Cells
from fairwatch.evaluate.evaluator import Evaluator
from fairwatch.evaluate.vocabulary import Vocabulary
from fairwatch.host.registry import Registry
from fairwatch.ingest.wall_clock import DAY, MINUTE
from fairwatch.stats.intervals import mover_ratio

Floats = NDArray[np.float64]
BUCKET = 5 * MINUTE
PER_DAY = DAY // BUCKET
BUCKETS = 30 * PER_DAY
PER_HOUR = PER_DAY // 24
START = 20_000 * DAY
HEALTHY, DROPPED = 0.9, 0.6
GROUPS = ("minority", "majority")
BATCH_BUCKETS = 6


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


def nightly(rng: np.random.Generator, rows: int, ratio: float, *, in_order: bool) -> Stream:
    """A batch from 02:00 to 02:30, with a minority of 30%. The majority's rate is 0.4 ± 0.15, drawn each night.

    A batch `in_order` has its refusals first, and within each decision the minority.
    """
    counts = np.zeros((BUCKETS, 4))
    for start in range(2 * PER_HOUR, BUCKETS, PER_DAY):
        minority, rate = rng.random(rows) < 0.3, rng.uniform(0.25, 0.55)
        kinds = 2 * (rng.random(rows) < rate * np.where(minority, ratio, 1)) + ~minority
        for bucket, part in enumerate(np.array_split(np.sort(kinds) if in_order else kinds, BATCH_BUCKETS), start):
            counts[bucket] = np.bincount(part, minlength=4)
    return Stream(counts[:, 2:], counts[:, :2] + counts[:, 2:])


@cache
def _limit() -> GuardedLimit:
    """A monitor of disparate impact with the default budget, schedule and windows."""
    columns = {"decision": "approved", "protected": ["group"], "metrics": ["disparate_impact"]}
    monitor = Monitor.model_validate({"name": "simulated", "source": {"type": "file"}, **columns})
    return guarded_limits(monitor, Evaluator(monitor, Registry.discover(only="disparate_impact"), 60))[0]


def product() -> Rule:
    limit = _limit()
    guards = Guards(limit.applies.claims, adverse=False, reference=None)
    starts = START + BUCKET * np.arange(BUCKETS)
    times, layers, groups = np.repeat(starts, 2), np.full(2 * BUCKETS, EVERYONE), np.tile([0, 1], BUCKETS)

    def rule(stream: Stream) -> NDArray[np.bool_]:
        counts = Counts(GROUPS, times, layers, groups, stream.hits.ravel(), stream.totals.ravel())
        counts = counts.where(counts.totals > 0)
        pages = np.zeros(BUCKETS)
        for change in RateWatch(guards, limit.terms).advance(counts, starts + BUCKET, Ledger(counts)):
            pages[(change.time - START) // BUCKET - 1] += 1 if change.firing else -1
        return np.cumsum(pages) > 0

    return rule


class _Span(NamedTuple):
    """The cells of a stream that are dated from `start` to before `end`."""

    whole: Cells
    start: int
    end: int

    def timed(self) -> Cells:
        return self.whole.take(np.arange(*np.searchsorted(self.whole["time"], [self.start, self.end])))

    def cells(self, names: Sequence[str]) -> Cells:
        return self.timed().merged(names)


def drift_warns(baseline: Stream, stream: Stream) -> bool:
    """Whether it does at any time, against a week of `baseline`. It looks hourly, and at each bucket of a batch."""
    limit, week = _limit(), 7 * PER_DAY
    hits, totals = (np.concatenate([before[:week], after]) for before, after in zip(baseline, stream, strict=True))
    people = np.stack([totals - hits, hits], axis=-1)
    bucket, group, decision = np.nonzero(people)
    codes = {"group:group": group.astype(np.int16), "decision": decision.astype(np.int16)}
    whole = Cells({**codes, "time": START + BUCKET * (bucket - week)}, people[people > 0], people[people > 0])
    past = Past(limit.monitor, Vocabulary({"group:group": GROUPS}), partial(_Span, whole))
    last = START - week * BUCKET
    watch = DriftWatch(limit.metric, "group", limit.terms, (last, START), None)
    busy = stream.totals.any(axis=1)
    ends = 1 + np.arange(BUCKETS)
    for now in (START + BUCKET * ends[(ends % PER_HOUR == 0) | (busy & (busy.mean() < 0.5))]).tolist():
        rows, last = _Span(whole, last, now).timed(), now
        watch.take(News(rows, rows), now, past)
        if any(move.drifted for move in watch.moves(now)):
            return True
    return False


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


TRAFFIC: dict[str, Callable[..., Stream]] = {
    "20 rows per 5 min": partial(simulate, rows=20),
    "2,000 rows per 5 min": partial(simulate, rows=2000),
    **{
        f"{rows:,} rows a night, {order}": partial(nightly, rows=rows, in_order=order == "sorted")
        for rows in (300, 20_000)
        for order in ("mixed", "sorted")
    },
}


def traffic_table(runs: int, seed: int) -> Iterator[str]:
    yield "| Traffic | False pages at 0.8 | False drift warnings |"
    yield "|---|---|---|"
    rule, rng = product(), np.random.default_rng(seed)
    for name, traffic in TRAFFIC.items():
        draw = partial(traffic, rng, ratio=0.8)
        pages = np.mean([rule(draw()).any() for _ in range(max(runs // 2, 1))])
        warnings = np.mean([drift_warns(draw(), draw()) for _ in range(max(runs // 10, 1))])
        yield f"| {name} | {pages:.1%} | {warnings:.1%} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    for line in chain(table(**options), [""], traffic_table(**options)):
        sys.stdout.write(line + "\n")
        sys.stdout.flush()
