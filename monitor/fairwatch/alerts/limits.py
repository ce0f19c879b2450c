"""A monitor's limits, each with the watch that guards it and its share of the budget."""

import json
from dataclasses import astuple
from typing import Protocol

from fairwatch.alerts.guards import Guards
from fairwatch.alerts.pages import Change
from fairwatch.alerts.past import Counter, News, Past
from fairwatch.alerts.rates import RateWatch
from fairwatch.alerts.readings import ReadingWatch
from fairwatch.alerts.timing import BEGINNING, Terms, Times, bucket_for
from fairwatch.config.monitor import Monitor
from fairwatch.evaluate.evaluator import BoundMetric, Evaluator
from fairwatch.evaluate.vocabulary import Vocabulary
from fairwatch.ingest.wall_clock import micros
from fairwatch.plugin import Json, Limit


class Watch(Protocol):
    states: dict[str | None, Change]

    def take(self, news: News, looks: Times, past: Past) -> list[Change]: ...
    def evidence(self) -> dict[str | None, float]: ...
    def to_json(self) -> Json: ...


class _CountingWatch(RateWatch):
    def __init__(self, guards: Guards, terms: Terms, saved: Json, attribute: str) -> None:
        super().__init__(guards, terms, saved)
        self._attribute = attribute

    def take(self, news: News, looks: Times, past: Past) -> list[Change]:
        counter = Counter(past.columns, past.vocabulary, self._attribute, self.guards.used_layers)
        return self.advance(counter.counts(news), looks, past.history(counter))


def terms_of(monitor: Monitor, shares: int = 1) -> Terms:
    settings = monitor.alerts
    return Terms(
        budget=settings.budget / max(shares, 1),
        bucket=bucket_for(monitor.every),
        windows=tuple(dict.fromkeys(micros(window.length) if window.length else None for window in monitor.windows)),
        min_rows=monitor.min_rows,
        repeats=settings.repeats,
        since=micros(settings.since) if settings.since else BEGINNING,
    )


def meaning_of(monitor: Monitor, metric: BoundMetric, attribute: str) -> str:
    """What a metric's readings depend on besides the rows. Evidence gathered under another meaning is void."""
    protected = [monitor.protected[part] for part in monitor.attributes[attribute]]
    return json.dumps(
        [
            metric.plugin.options.model_dump(mode="json", exclude_defaults=True, exclude={"min", "max"}),
            [[part.reference, part.bands] for part in protected],
            [monitor.adverse, monitor.threshold, monitor.alerts.repeats],
        ],
        sort_keys=True,
    )


class GuardedLimit:
    """One metric's limit on one attribute."""

    def __init__(self, monitor: Monitor, metric: BoundMetric, attribute: str, terms: Terms) -> None:
        self.monitor, self.metric, self.attribute, self.terms = monitor, metric, attribute, terms
        self.applies = metric.attributes[attribute]
        self.meaning = [
            meaning_of(monitor, metric, attribute),
            terms.since,
            list(astuple(self.applies.limit or Limit())),
            [list(astuple(claim)) for claim in self.applies.claims],
        ]

    def watch(self, vocabulary: Vocabulary, saved: Json = None) -> Watch | None:
        """None while the data do not fit the settings: no row has the named reference, or the `positive` value."""
        reference = Counter(self.monitor, vocabulary, self.attribute, []).reference()
        unmatched = self.applies.needs & set(vocabulary.unmatched_positives(self.monitor))
        if not saved and (unmatched or (reference is None and self.monitor.has_named_reference(self.attribute))):
            return None
        guards = Guards(self.applies.claims, adverse=self.monitor.adverse, reference=reference)
        has_labels = self.monitor.label is not None and self.monitor.task == "classification"
        if guards.each and self.monitor.has_decisions and (has_labels or guards.layers == 1):
            return _CountingWatch(guards, self.terms, saved, self.attribute)
        return ReadingWatch(self.metric, self.attribute, self.terms, saved)


def guarded_limits(monitor: Monitor, evaluator: Evaluator) -> list[GuardedLimit]:
    limited = [
        (metric, attribute)
        for metric in evaluator.metrics
        for attribute, applies in metric.attributes.items()
        if applies.limit is not None
    ]
    terms = terms_of(monitor, len(limited))
    return [GuardedLimit(monitor, metric, attribute, terms) for metric, attribute in limited]
