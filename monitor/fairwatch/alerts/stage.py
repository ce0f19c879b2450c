"""The alerts of a running monitor.

Each watch is rebuilt from the saved document at every look. It is saved together with the mark of the arrivals that it
has taken, so whatever fails, and wherever the process dies, no row is lost or counted twice.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from fairwatch.alerts.drift import DriftWatch
from fairwatch.alerts.limits import GuardedLimit, guarded_limits, meaning_of, terms_of
from fairwatch.alerts.pages import Change, net_changes
from fairwatch.alerts.past import News, Past, counted_columns
from fairwatch.alerts.section import Public, event, samples
from fairwatch.alerts.timing import BEGINNING, is_look
from fairwatch.config.alerts import Baseline
from fairwatch.evaluate.evaluator import BoundMetric
from fairwatch.evaluate.results import rfc3339
from fairwatch.host.guard import PluginError
from fairwatch.host.options import under
from fairwatch.ingest.wall_clock import MINUTE, micros
from fairwatch.plugin import InputError, Json
from fairwatch.stages import Cycle, Section, Setup, Stage

log = logging.getLogger(__name__)

_VERSION = 1
_NOTHING_SAVED: Json = {"version": _VERSION, "limits": [], "drift": [], "events": []}
_BEHIND_SINCE = "alerts_behind_since"
_EVENTS_TO_KEEP = 100
_PATIENCE = 10 * MINUTE
"""How long alerts wait for a source. Half a backlog can mislead, as when a file is sorted by its decisions."""


class _Look:
    """What the watches share during one look."""

    def __init__(self, cycle: Cycle, setup: Setup) -> None:
        monitor, store, terms = setup.monitor, cycle.store, terms_of(setup.monitor)
        # A row without a time of its own is dated by the cycle that reads it.
        self.now = cycle.now + (monitor.time is None)
        self.errors: dict[str, str] = {}
        windows = {
            (self.now - micros(view.window.length) if view.window.length else BEGINNING, self.now): view.tallies
            for view in cycle.views
            # The window `all` also holds rows that are dated ahead of the clock.
            if view.window.length or (store.span() or (0, 0))[1] < self.now
        }
        self.past = Past(
            monitor,
            store.vocabulary,
            lambda start, end: store.period(start if start > BEGINNING else None, end),
            windows,
        )

        @cache
        def news(attribute: str, mark: int) -> tuple[News, int]:
            arrivals = store.arrivals(counted_columns(monitor, attribute), terms.bucket, mark)
            return News(arrivals.rows, arrivals.labelled), arrivals.mark

        self.news: Callable[[str, int], tuple[News, int]] = news

    @contextmanager
    def surviving(self, metric: BoundMetric) -> Iterator[None]:
        """A metric that fails keeps its state, and its rows wait for the next look."""
        try:
            yield
        except (PluginError, InputError) as error:
            self.errors[metric.name] = str(error)


def _entry(entries: list[Json], metric: BoundMetric, attribute: str) -> Json:
    return next((entry for entry in entries if (entry["metric"], entry["attribute"]) == (metric.name, attribute)), None)


def _resumed(entry: Json, metric: BoundMetric, attribute: str, meaning: Json) -> Json:
    if entry and entry["meaning"] == meaning:
        return entry
    return {"metric": metric.name, "attribute": attribute, "meaning": meaning, "mark": 0, "watch": None}


def _states(entry: Json) -> dict[str | None, Change]:
    return {state[1]: Change(*state) for state in entry.get("states", ())}


def _withdrawn(entry: Json, now: int) -> list[Change]:
    """The end of the pages of a limit that has been changed or removed."""
    return [state._replace(time=now, firing=False, route=None) for state in _states(entry).values() if state.firing]


class AlertStage(Stage):
    name = "alerts"
    keeps_section = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._limits = guarded_limits(setup.monitor, setup.evaluator)
        self._bucket = terms_of(setup.monitor).bucket
        self._baseline = setup.monitor.alerts.baseline
        with under("alerts", "baseline", "metrics"):
            self._drifting = self._compared_with(self._baseline) if self._baseline else []
        self._saved = _NOTHING_SAVED
        self._errors: dict[str, str] = {}
        self._last_look = BEGINNING

    def _compared_with(self, baseline: Baseline) -> list[tuple[BoundMetric, str]]:
        evaluator = self.setup.evaluator
        measured = [metric.name for metric in evaluator.metrics]
        for name in baseline.metrics or ():
            if name not in (*measured, *evaluator.broken):
                raise InputError(f"this monitor does not measure {name!r}; it measures {', '.join(measured)}")
        names = baseline.metrics or [limit.metric.name for limit in self._limits] or measured
        return [(metric, each) for metric in evaluator.metrics if metric.name in names for each in metric.attributes]

    def run(self, cycle: Cycle) -> Section:
        self._saved = cycle.store.state(self.name) or _NOTHING_SAVED
        if self._saved["version"] > _VERSION:
            raise InputError("the alerts' state was saved by a newer fairwatch; upgrade, or use another `state`")
        if self._has_waited_enough(cycle) and is_look(cycle.now, self._last_look, self._bucket):
            look = _Look(cycle, self.setup)
            limits, events = self._guard_limits(look)
            saved = {
                "version": _VERSION,
                "limits": limits,
                "drift": self._watch_drift(look),
                "events": (events + self._saved["events"])[:_EVENTS_TO_KEEP],
            }
            if saved != self._saved:
                cycle.store.save_state(self.name, saved)
            self._saved, self._errors, self._last_look = saved, look.errors, cycle.now
            for each in events:
                about = {key: each[key] or "" for key in ("metric", "attribute", "group", "reference", "route")}
                log.warning(f"page {each['state']}", extra={"monitor": self.setup.monitor.name, **about})
        return self._section(cycle)

    def _has_waited_enough(self, cycle: Cycle) -> bool:
        """The wait is stored, or `run --once` would never see its end."""
        behind_since = cycle.store.state(_BEHIND_SINCE)
        if cycle.caught_up != (behind_since is None):
            behind_since = None if cycle.caught_up else cycle.now
            cycle.store.save_state(_BEHIND_SINCE, behind_since)
        return behind_since is None or cycle.now - behind_since >= _PATIENCE

    def _of_broken_metrics(self, part: str) -> list[Json]:
        return [entry for entry in self._saved[part] if entry["metric"] in self.setup.evaluator.broken]

    def _guard_limits(self, look: _Look) -> tuple[list[Json], list[Json]]:
        entries, events = self._of_broken_metrics("limits"), []
        for limit in self._limits:
            entry = _entry(self._saved["limits"], limit.metric, limit.attribute)
            with look.surviving(limit.metric):
                entry, changes = self._guard(limit, entry, look)
                events += [event(limit.metric.name, limit.attribute, change) for change in changes]
            entries += [entry] if entry else []
        kept = {(entry["metric"], entry["attribute"]) for entry in entries}
        for entry in self._saved["limits"]:
            if (key := (entry["metric"], entry["attribute"])) not in kept:
                events += [event(*key, change) for change in _withdrawn(entry, look.now)]
        return entries, events

    def _guard(self, limit: GuardedLimit, saved: Json, look: _Look) -> tuple[Json, list[Change]]:
        entry = _resumed(saved, limit.metric, limit.attribute, limit.meaning)
        changes = _withdrawn(saved, look.now) if saved and entry is not saved else []
        watch = limit.watch(look.past.vocabulary, entry["watch"])
        if watch is None:
            return entry, changes
        news, mark = look.news(limit.attribute, entry["mark"])
        changes += watch.take(news, np.array([look.now]), look.past)
        shown = {
            "states": list(map(list, watch.states.values())),
            "evidence": list(map(list, watch.evidence().items())),
        }
        return {**entry, "mark": mark, "watch": watch.to_json(), **shown}, net_changes(changes)

    def _drift_watch(self, metric: BoundMetric, attribute: str, baseline: Baseline) -> tuple[Json, DriftWatch]:
        monitor, span = self.setup.monitor, (micros(baseline.start), micros(baseline.end))
        meaning = [meaning_of(monitor, metric, attribute), *span]
        entry = _resumed(_entry(self._saved["drift"], metric, attribute), metric, attribute, meaning)
        return entry, DriftWatch(metric, attribute, terms_of(monitor, len(self._drifting)), span, entry["watch"])

    def _watch_drift(self, look: _Look) -> list[Json]:
        if self._baseline is None:
            return []
        entries = self._of_broken_metrics("drift")
        for metric, attribute in self._drifting:
            entry, watch = self._drift_watch(metric, attribute, self._baseline)
            with look.surviving(metric):
                news, mark = look.news(attribute, entry["mark"])
                watch.take(news, look.now, look.past)
                entry = {**entry, "mark": mark, "watch": watch.to_json()}
            entries.append(entry)
        return entries

    def _section(self, cycle: Cycle) -> Section:
        monitor = self.setup.monitor
        public = Public([view.evaluation for view in cycle.views], monitor.min_rows, cycle.now)
        states = [
            state
            for entry in self._saved["limits"]
            for state in public.states(
                entry["metric"], entry["attribute"], _states(entry), dict(entry.get("evidence", ()))
            )
        ]
        states.sort(key=lambda state: not state["firing"])
        drift = self._drift(self._baseline, cycle.now) if self._baseline else None
        data = {"budget": monitor.alerts.budget, "states": states, "events": self._saved["events"], "drift": drift}
        return Section(samples(states, drift["readings"] if drift else ()), data, self._errors)

    def _drift(self, baseline: Baseline, now: int) -> Json:
        names = {micros(each.length) if each.length else None: each.name for each in self.setup.monitor.windows}
        watches = [(*each, self._drift_watch(*each, baseline)[1]) for each in self._drifting]
        readings = [
            {
                "metric": metric.name,
                "attribute": attribute,
                "group": move.group,
                "reference": move.reference,
                "window": names[move.window],
                "baseline": move.baseline,
                "value": move.value,
                "drifted": move.drifted,
            }
            for metric, attribute, watch in watches
            for move in watch.moves(now)
        ]
        if readings:
            reason = None
        elif any(watch.baseline for _, _, watch in watches):
            reason = "no window holds enough rows from after the baseline"
        else:
            reason = "the store holds too few rows from the baseline; check its dates against `retention`"
        start, end = rfc3339(baseline.start.timestamp()), rfc3339(baseline.end.timestamp())
        return {"from": start, "to": end, "reason": reason, "readings": readings}
