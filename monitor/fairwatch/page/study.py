"""What the page works out from the stored rows when someone looks: why a gap moved, and the score distributions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from fairwatch.evaluate.results import rfc3339
from fairwatch.evaluate.tallies import Tallies
from fairwatch.explain.explanation import Comparison
from fairwatch.explain.gaps import GAPS, sums_by
from fairwatch.explain.onset import clearest_split
from fairwatch.ingest.wall_clock import micros
from fairwatch.page import words
from fairwatch.page.distributions import Histograms, histograms
from fairwatch.page.query import Query
from fairwatch.page.status import Status
from fairwatch.page.view import View
from fairwatch.plugin import Json

if TYPE_CHECKING:
    from fairwatch.store.monitor import MonitorStore

Span: TypeAlias = tuple[int, int]
_MOST_BUCKETS = 2000
_BUCKET_SECONDS = (1, 10, 60, 300, 900, 3600, 6 * 3600, 86400)


class Question(NamedTuple):
    metric: str
    group: str
    reference: str
    alert: int | None
    """Since when the alert on this reading has been firing."""
    in_trouble: bool
    """Whether that alert fires, or the reading is in breach."""


@dataclass(frozen=True)
class Study:
    explanation: Json
    histograms: Histograms | None

    @property
    def onset(self) -> str | None:
        """Since when the rows show the change, in words."""
        found = self.explanation
        if not (onset := found and found["onset"]):
            return None
        moved = "rose" if onset["after"] > onset["before"] else "fell"
        return (
            f"The rows show it since about {words.when(onset['time'])}: for {found['group']} against "
            f"{found['reference']}, {GAPS[found['metric']].title} {moved} from {words.figure(onset['before'])} "
            f"to {words.figure(onset['after'])}."
        )


def question_for(status: Status, view: View) -> Question | None:
    """The gap nearest to the reading in focus that can be split by segment, for the worst group if it names none."""
    focus, monitor = view.focus, status.snapshot.monitor
    compared = [each for each in view.of_attribute if each.reading.group and each.reading.reference]
    own = [each for each in compared if each.reading.group == focus.reading.group]
    pair = min(own or compared, key=status.urgency, default=None)
    metric = focus.metric
    if metric == "equalized_odds_gap":
        metric = max(("tpr_gap", "fpr_gap"), key=lambda name: abs(focus.reading.details.get(name, 0)))
    metric = {"true_positive_rate": "tpr_gap", "false_positive_rate": "fpr_gap"}.get(metric, metric)
    usual = ("mean_score_gap",) * (metric == "wasserstein") + ("disparate_impact", "mean_score_gap")
    gap = next((name for name in (metric, *usual) if name in GAPS and GAPS[name].applies(monitor)), None)
    if pair is None or gap is None:
        return None
    since = status.firing_since(focus)
    alert = micros(words.moment(since)) if since else None
    return Question(
        gap, str(pair.reading.group), str(pair.reading.reference), alert, bool(since) or focus.verdict == "breach"
    )


def _or_else(time: datetime | None, otherwise: int) -> int:
    return otherwise if time is None else micros(time)


def _names_periods(query: Query) -> bool:
    return any((query.start, query.end, query.before_from, query.before_to))


def _periods(store: MonitorStore, window: Span, alert: int | None, query: Query) -> Iterator[tuple[Span, Span]]:
    """Pairs of an earlier and a later period, the most telling first."""
    start, end = _or_else(query.start, window[0]), _or_else(query.end, window[1])
    length = end - start
    if _names_periods(query):
        last = _or_else(query.before_to, start)
        yield (_or_else(query.before_from, last - length), last), (start, end)
        return
    if (baseline := store.columns.alerts.baseline) and micros(baseline.end) < end:
        last = micros(baseline.end)
        yield (micros(baseline.start), last), (max(start, last), end)
    if alert is not None and alert - length < start:
        # The change began some time before the alert, and by now the window before this one may have it too.
        yield (alert - 2 * length, alert - length), (start, end)
    yield (start - length, start), (start, end)
    if (middle := store.time_quantile(start, end, 0.5)) is not None:
        yield (start, middle), (middle, end)


def _look_back(
    store: MonitorStore, attribute: str, question: Question, first: int, window: Span
) -> tuple[Span, Span, int] | None:
    """The periods before and after the time at which the gap most clearly moved to the side that it is on now."""
    monitor, gap, end = store.columns, GAPS[question.metric], window[1]
    widths = [seconds * 10**6 for seconds in _BUCKET_SECONDS]
    width = next((each for each in widths if end - first <= each * _MOST_BUCKETS), widths[-1])
    groups = Tallies(monitor, store.vocabulary, store.period(*window)).groups(attribute)
    cells = store.buckets([*groups.parts, *gap.cell_columns], width, first, end)
    times, codes = np.unique(cells["time"], return_inverse=True)
    sums = sums_by(codes, len(times), cells, monitor, gap, groups, (question.group, question.reference))
    people, total, _ = sums[..., times + width > window[0]].sum(axis=-1)
    falling = bool(total[0] * people[1] < total[1] * people[0])
    if len(times) < 2 or not (split := clearest_split(sums, gap, max(monitor.min_rows, 1), falling=falling)):
        return None
    change = int(times[split.change])
    return (int(times[split.start]), change), (change, end), split.looks


def _widened(explanation: Json) -> bool:
    """Whether it moved beyond noise, and away from parity or across it."""
    if not explanation["moved"]:
        return False
    now = explanation["after"]["value"] - GAPS[explanation["metric"]].ratio
    return bool(now * explanation["change"]["value"] > 0)


def study(store: MonitorStore, view: View, question: Question | None, query: Query) -> Study:
    monitor, attribute, evaluation = store.columns, view.focus.attribute, view.evaluation
    first, last = store.span() or (0, 0)
    window = (
        first if evaluation.start is None else round(evaluation.start * 1e6),
        last + 1 if evaluation.end is None else round(evaluation.end * 1e6),
    )

    def tallies(span: Span) -> Tallies:
        return Tallies(monitor, store.vocabulary, store.period(*span))

    def explained(asked: Question, before: Span, after: Span, looks: int = 1) -> Json:
        comparison = Comparison(
            before=tallies(before),
            after=tallies(after),
            metric=asked.metric,
            attribute=attribute,
            group=asked.group,
            reference=asked.reference,
            repeats=monitor.alerts.repeats,
            looks=looks,
        )
        periods = {
            name: {"from": rfc3339(min(max(start, first), end) / 1e6), "to": rfc3339(end / 1e6)}
            for name, (start, end) in (("before", before), ("after", after))
        }
        return {"monitor": monitor.name, "window": evaluation.window, "periods": periods, **comparison.explain()}

    explanation: Json = None
    if question:
        for before, after in _periods(store, window, question.alert, query):
            explanation = explained(question, before, after)
            if explanation["reason"] is None:
                break
        onset = None
        if question.in_trouble and not _names_periods(query):
            split = _look_back(store, attribute, question, first, window)
            if split and _widened(found := explained(question, *split)):
                values = {name: found[name]["value"] for name in ("before", "after")}
                onset = {"time": found["periods"]["after"]["from"], **values}
                explanation = explanation if explanation["moved"] else found
        explanation = {**explanation, "onset": onset}
    return Study(explanation, histograms(tallies(window), attribute, monitor.min_rows))
