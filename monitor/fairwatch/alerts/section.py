"""The alerts' part of a snapshot. It is public, so it says nothing of a group under `min_rows`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from fairwatch.alerts.pages import Change
from fairwatch.evaluate.results import Evaluation, rfc3339
from fairwatch.ingest.wall_clock import DAY
from fairwatch.plugin import Json
from fairwatch.stages import Sample

_HELP = {
    "firing": "1 while the limit is shown to be broken, within the budget of false pages.",
    "info": "The reference and the route of a page that is firing.",
    "since_timestamp_seconds": "When the page last fired or cleared.",
    "evidence_ratio": "From 0 to 1, how near the detector is to firing or, while firing, to clearing.",
    "drifted": "1 while the metric differs from its baseline by more than noise.",
}


def event(metric: str, attribute: str, change: Change) -> Json:
    return {
        "time": rfc3339(change.time / 1e6),
        "metric": metric,
        "attribute": attribute,
        "group": change.group,
        "state": "firing" if change.firing else "cleared",
        "reference": change.reference,
        "route": change.route,
    }


class Public:
    """Which groups the windows may speak of."""

    def __init__(self, evaluations: Sequence[Evaluation], min_rows: int, now: int) -> None:
        self._now = now
        self._groups: dict[tuple[str, str], dict[str | None, None]] = {}
        self._compared: dict[str, set[str | None]] = {}
        for evaluation in evaluations:
            for finding in evaluation.public(min_rows).findings:
                reading = finding.reading
                if reading.subject is None and reading.value is not None:
                    self._groups.setdefault((finding.metric, finding.attribute), {})[reading.group] = None
                    self._compared.setdefault(finding.attribute, set()).update((reading.group, reading.reference))

    def states(
        self, metric: str, attribute: str, changes: Mapping[str | None, Change], evidence: Mapping[str | None, float]
    ) -> Iterator[Json]:
        """Those of the groups with a reading, and any that is firing, whatever has become of its rows."""
        shown = {group: value for group, value in evidence.items() if group in self._compared.get(attribute, ())}
        firing = [group for group, change in changes.items() if change.firing]
        # A series that vanished could pass for lost data, so a page that has cleared shows its 0 for a while.
        cleared = [group for group, change in changes.items() if self._now - change.time < DAY]
        for group in dict.fromkeys([*self._groups.get((metric, attribute), ()), *shown, *firing, *cleared]):
            change = changes.get(group)
            yield {
                "metric": metric,
                "attribute": attribute,
                "group": group,
                "firing": group in firing,
                "since": change and rfc3339(change.time / 1e6),
                "reference": change and change.reference,
                "route": change and change.route,
                "evidence": shown.get(group),
            }


def samples(states: Sequence[Json], drift: Sequence[Json] = ()) -> list[Sample]:
    def sample(name: str, entry: Json, value: float, **more: str) -> Sample:
        labels = {"metric": entry["metric"], "attribute": entry["attribute"], "group": entry["group"] or "", **more}
        return Sample(f"fairwatch_alert_{name}", _HELP[name], labels, float(value))

    found = [sample("drifted", reading, reading["drifted"]) for reading in drift]
    for state in states:
        found.append(sample("firing", state, state["firing"]))
        if state["firing"]:
            found.append(sample("info", state, 1, reference=state["reference"] or "", route=state["route"]))
        if state["since"]:
            found.append(sample("since_timestamp_seconds", state, datetime.fromisoformat(state["since"]).timestamp()))
        if state["evidence"] is not None:
            found.append(sample("evidence_ratio", state, state["evidence"]))
    return found
