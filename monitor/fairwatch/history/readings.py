"""How readings and alerts are written to the history, and how they are shown again."""

from collections import defaultdict
from datetime import datetime

from fairwatch.evaluate.results import Evaluation, rfc3339
from fairwatch.history.database import Alert, Configuration, Point
from fairwatch.ingest.wall_clock import micros
from fairwatch.plugin import Json

_KEPT = ("group", "reference", "subject", "value", "low", "high", "rows", "limit", "verdict", "beyond_limit", "reason")


def points_of(evaluation: Evaluation, now: int, configuration: int) -> list[Point]:
    """Each reading keeps the size of the smallest group that it rests on, so that a later `min_rows` applies to it."""
    sizes = {attribute.name: attribute.rows for attribute in evaluation.attributes}
    readings = defaultdict(list)
    for finding in evaluation.findings:
        groups, reading, whole = sizes[finding.attribute], finding.reading, finding.to_json()
        if reading.group is None:
            smallest = min(sorted(groups.values())[-2:], default=None)
        else:
            smallest = min(groups[reading.group], groups[reading.reference or reading.group])
        readings[finding.metric, finding.attribute].append({**{key: whole[key] for key in _KEPT}, "smallest": smallest})
    return [Point(evaluation.window, *key, now, configuration, each) for key, each in readings.items()]


def alerts_of(section: Json, configuration: int) -> list[Alert]:
    """The section lists only its latest events, so the change behind each current state is taken too."""
    changes = [
        {**state, "time": state["since"], "state": "firing" if state["firing"] else "cleared"}
        for state in section["states"]
        if state["since"]
    ]
    return [
        Alert(
            micros(datetime.fromisoformat(event["time"])),
            event["metric"],
            event["attribute"],
            event["group"] or "",
            event["state"],
            event["reference"],
            event["route"],
            configuration,
        )
        for event in [*reversed(section["events"]), *changes]
    ]


def shown(point: Point, min_rows: int) -> Point:
    """Without the values that rest on a group of fewer than `min_rows`."""
    readings = []
    for stored in point.readings:
        reading = {key: stored[key] for key in _KEPT}
        if withheld := stored["smallest"] is not None and stored["smallest"] < min_rows:
            reading.update(dict.fromkeys(("value", "low", "high", "rows", "beyond_limit")))
            reading.update(verdict="undefined", reason=f"withheld: it rests on a group of fewer than {min_rows} rows")
        readings.append({**reading, "withheld": withheld})
    return point._replace(readings=readings)


def to_json(record: Point | Alert | Configuration) -> dict[str, Json]:
    fields = record._asdict()
    times: dict[str, Json] = {key: rfc3339(fields[key] / 1e6) for key in ("time", "since") if key in fields}
    return {**fields, **times, **({"group": record.group or None} if isinstance(record, Alert) else {})}
