"""A monitor at a glance: its state, and the finding to lead with."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from fairwatch.evaluate.results import Finding
from fairwatch.page import words
from fairwatch.plugin import Json

if TYPE_CHECKING:
    from fairwatch.export.snapshot import MonitorSnapshot

_FIRST_CYCLES_SECONDS = 900
_LABELS = {
    "firing": "Alert firing",
    "breach": "Breach",
    "failing": "Failing",
    "undecided": "Undecided",
    "undefined": "Cannot tell",
    "withheld": "Too few rows",
    "no_data": "No data",
    "waiting": "Starting",
    "no_limit": "No limit set",
    "pass": "Pass",
}
"""From the worst state to the best."""


class Status:
    def __init__(self, snapshot: MonitorSnapshot) -> None:
        """It shows only what `snapshot.public()` holds."""
        self.snapshot = snapshot.public()
        self.name = snapshot.monitor.name
        self.findings = [
            finding
            for evaluation in self.snapshot.evaluations
            if not evaluation.no_data
            for finding in evaluation.findings
        ]
        states = (self.section("alerts") or {}).get("states", [])
        self._firing = {(each["metric"], each["attribute"], each["group"]): each for each in states if each["firing"]}

    def section(self, name: str) -> Json:
        section = self.snapshot.sections.get(name)
        return section.data if section else None

    def firing_since(self, finding: Finding) -> str | None:
        alert = self._firing.get((finding.metric, finding.attribute, finding.reading.group))
        return alert["since"] if alert and finding.reading.subject is None else None

    def urgency(self, finding: Finding) -> tuple[bool, int, bool, float]:
        """Sorts first what someone was paged for."""
        return self.firing_since(finding) is None, *words.severity(finding)

    @cached_property
    def worst(self) -> Finding | None:
        return min((each for each in self.findings if each.reading.limit), key=self.urgency, default=None)

    @cached_property
    def state(self) -> str:
        """A monitor that cannot see is never shown as passing."""
        found = [words.state_of(self.worst)] if self.worst else ["no_limit"] * bool(self.findings)
        found += ["firing"] * bool(self._firing) + ["failing"] * any(self._faults())
        found += ["no_data"] * any(evaluation.no_data for evaluation in self.snapshot.evaluations)
        return next((state for state in _LABELS if state in found), "waiting")

    @property
    def label(self) -> str:
        return _LABELS[self.state]

    @property
    def rank(self) -> tuple[int, float, str]:
        return list(_LABELS).index(self.state), words.severity(self.worst)[-1] if self.worst else 0, self.name

    @property
    def counts(self) -> str:
        """How many of the readings with a limit have each verdict."""
        listed = words.verdict_counts(self.findings)
        return listed and f"Readings: {listed}"

    def headline(self, began: float | None = None) -> str:
        """`began` is when the history first shows the breach; an alert's own time comes before it."""
        if self.worst:
            since = self.firing_since(self.worst) or began
            return words.sentence(self.worst, self._since(since) if since else None)
        if self.findings:
            return "No metric of this monitor has a limit, so there is no verdict."
        if self.snapshot.error:
            return "The last cycle failed, so there are no readings."
        if self.snapshot.evaluations:
            return _as_sentence(self.snapshot.evaluations[-1].no_data or "no metric applies to these columns")
        return "The first cycle has not finished yet."

    def _since(self, time: float | str) -> str:
        """What was found in the monitor's first cycles may have begun long before."""
        watched: float = (self.section("history") or {}).get("since", -math.inf)
        from_the_start = words.moment(time).timestamp() < watched + _FIRST_CYCLES_SECONDS
        return "at least " * from_the_start + words.when(time, self.snapshot.time)

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.worst and (outlook := words.outlook(self.worst)):
            notes.append(outlook)
        said = bool(self.worst and self.worst.verdict == "breach" and self.firing_since(self.worst))
        if len(self._firing) > said:
            first = min(self._firing.values(), key=lambda alert: str(alert["since"]))
            who = f"{words.title(first['metric']).lower()} of {first['group'] or first['attribute']}"
            since = words.when(first["since"], self.snapshot.time)
            several = f"{len(self._firing)} alerts are firing; the oldest, for {who}, since {since}."
            notes.append(several if len(self._firing) > 1 else f"The alert for {who} has been firing since {since}.")
        drift = (self.section("alerts") or {}).get("drift") or {"readings": []}
        if drifted := [each for each in drift["readings"] if each["drifted"]]:
            first = drifted[0]
            # The baseline's reference need not be today's.
            who = " against ".join(filter(None, (first["group"] or first["attribute"], first["reference"])))
            notes.append(
                f"{words.title(first['metric'])} of {who} has drifted from its baseline, "
                f"{words.figure(first['baseline'])}, to {words.figure(first['value'])}"
                + (f"; {len(drifted)} readings have drifted in all." if drifted[1:] else ".")
            )
        if behind := [feed.feed for feed in self.snapshot.feeds if feed.backlog]:
            notes.append(f"The backlog of {' and '.join(behind)} is still being read, so these figures lack rows.")
        if self.findings:
            notes += [_as_sentence(each.no_data) for each in self.snapshot.evaluations if each.no_data]
        return notes + [_as_sentence(fault) for fault in dict.fromkeys(self._faults())]

    def _faults(self) -> Iterator[str]:
        snapshot = self.snapshot
        if snapshot.error:
            yield snapshot.error
        yield from (f"the source of {feed.feed} is failing: {feed.error}" for feed in snapshot.feeds if feed.error)
        said = {feed.error for feed in snapshot.feeds}
        yield from (
            why if part in why else f"{part} is failing: {why}"
            for part, why in snapshot.health.failing.items()
            if why not in said
        )


def _as_sentence(text: str) -> str:
    return text[:1].upper() + text[1:].rstrip(".") + "."
