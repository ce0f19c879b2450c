"""Takes the looks that a daemon would have taken, through the same watches."""

import math
from collections.abc import Iterator

import numpy as np

from fairwatch.alerts.limits import GuardedLimit, Watch, guarded_limits, terms_of
from fairwatch.alerts.pacing import periods_of
from fairwatch.alerts.section import Public, event
from fairwatch.alerts.timing import BEGINNING, Times, looks_at
from fairwatch.evaluate.evaluator import Evaluator
from fairwatch.evaluate.results import Evaluation
from fairwatch.ingest.wall_clock import MINUTE, micros
from fairwatch.plugin import InputError, Json
from fairwatch.replay.archive import Archive, ArchivedPast
from fairwatch.store.monitor import MonitorStore

SAMPLE_STEP = 5 * MINUTE
"""How far back a Prometheus query looks for a sample."""
_LOOKS_AT_ONCE = 20_000


def archive_of(store: MonitorStore) -> Archive:
    """At the coarsest resolution that every look, and every start of a window, falls on."""
    monitor, terms = store.columns, terms_of(store.columns)
    cycle = micros(monitor.every.interval) if monitor.every.interval else MINUTE
    look = terms.bucket if monitor.every.interval and terms.bucket % cycle == 0 else cycle
    since = 0 if terms.since == BEGINNING else terms.since
    return Archive(store, math.gcd(terms.bucket, look, since, SAMPLE_STEP, *(length or 0 for length in terms.windows)))


class _Track:
    """One limit and the looks that it has left."""

    def __init__(self, archive: Archive, limit: GuardedLimit, watch: Watch) -> None:
        self._archive, self.limit, self.watch = archive, limit, watch
        # A label that comes late changes the past, so each look must then be taken by itself.
        self._one_by_one = archive.has_label_times and "label" in limit.applies.needs
        times = archive.news(limit.attribute, BEGINNING, -BEGINNING).rows["time"]
        if self._one_by_one:
            times = np.concatenate([times, archive.labelled(limit.attribute)[1]])
        periods = {period for length in limit.terms.windows for period in periods_of(limit.terms, length)}
        self._looks = looks_at(times, archive.monitor.every, periods)
        self._last_look = BEGINNING
        self._past = ArchivedPast(archive)

    def play(self, until: int) -> Iterator[Json]:
        due, self._looks = np.split(self._looks, [np.searchsorted(self._looks, until, "right")])
        stride = 1 if self._one_by_one else _LOOKS_AT_ONCE
        for first in range(0, len(due), stride):
            looks: Times = due[first : first + stride]
            news = self._archive.news(self.limit.attribute, self._last_look, int(looks[-1]))
            self._last_look = int(looks[-1])
            for change in self.watch.take(news, looks, self._past):
                yield event(self.limit.metric.name, self.limit.attribute, change)


class Player:
    """One monitor's alerts, from the start of its history onward."""

    def __init__(self, archive: Archive, evaluator: Evaluator) -> None:
        self.past = ArchivedPast(archive)
        self._monitor = archive.monitor
        self._tracks = []
        for limit in guarded_limits(archive.monitor, evaluator):
            if watch := limit.watch(archive.vocabulary):
                self._tracks.append(_Track(archive, limit, watch))
            else:
                # An empty list of alerts would read as a clean history.
                everything = self.past.tallies(BEGINNING, -BEGINNING)
                raise InputError(
                    everything.unmatched_reference(limit.attribute) or "; ".join(everything.unusable_fields.values())
                )

    def play(self, until: int = -BEGINNING) -> list[Json]:
        """The pages that fire or clear up to this time."""
        return [each for track in self._tracks for each in track.play(until)]

    def states(self, evaluations: list[Evaluation], now: int) -> list[Json]:
        public = Public(evaluations, self._monitor.min_rows, now)
        return [
            state
            for track in self._tracks
            for state in public.states(
                track.limit.metric.name, track.limit.attribute, track.watch.states, track.watch.evidence()
            )
        ]

    def blind_spots(self) -> list[str]:
        """Why some limits could not have paged, so that their silence does not read as health."""
        notes = [] if self._tracks else ["no metric has a limit, so nothing can page"]
        everything = self.past.tallies(BEGINNING, -BEGINNING)
        for attribute in dict.fromkeys(track.limit.attribute for track in self._tracks):
            if (everything.tally(attribute).sizes() >= self._monitor.min_rows).sum() < 2:
                notes.append(
                    f"{attribute} cannot page: fewer than two of its groups have {self._monitor.min_rows} rows"
                )
        return notes
