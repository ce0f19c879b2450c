"""What stored rows mean. Rows are used again only where the settings that made them are the same."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairwatch.config.columns import Column, OutcomeColumn, TimeColumn
from fairwatch.config.monitor import Monitor
from fairwatch.evaluate.layout import Layout, group_column
from fairwatch.groups import group_key
from fairwatch.ingest.recorder import Feed
from fairwatch.plugin import Json

ESSENTIAL = frozenset({"decision", "score", "weight", "query", "rank"})
"""A row without a usable value in one of these is set aside, for a reason that names the column."""


@dataclass(frozen=True)
class Origin:
    """A feed's source."""

    identity: Json
    replayable: bool


def meaning_of(monitor: Monitor, origins: Mapping[Feed, Origin]) -> Json:
    """For each feed, a digest of what picks its rows, and one of what each of its stored columns holds.

    Thresholds, bands, references, limits and windows apply when rows are read back, so they are no part of it.
    """
    label, people = monitor.label, monitor.demographics
    joined = Layout(monitor).stored_for(map(group_column, monitor.joined_attributes))
    rows: dict[Feed, Json] = {
        "predictions": [_name(monitor.id), _time(monitor.time)],
        "labels": label and [_name(label.id or monitor.id), _time(label.time)],
        "demographics": people and _name(people.id or people.key),
    }
    meaning = {
        feed: {"rows": _digest([origin.identity, rows[feed]]), "columns": {}} for feed, origin in origins.items()
    }
    for name, holds in _columns(monitor).items():
        feed: Feed = "demographics" if name in joined else "predictions"
        columns: Json = meaning["labels" if name == "label" and "labels" in origins else feed]["columns"]
        columns[name] = _digest(holds)
    return meaning


def shared_columns(new: Json, old: Json, feed: Feed, *, replayable: bool) -> set[str] | None:
    """The columns of a feed to take over from older rows, or None where those rows cannot serve.

    A source that can be read again is, if it has anything new to give. From any other, what still fits is kept.
    """
    if feed not in old or old[feed]["rows"] != new[feed]["rows"]:
        return None
    wanted, held = new[feed]["columns"], old[feed]["columns"]
    shared = {name for name, digest in wanted.items() if held.get(name) == digest}
    lacking = set(wanted) - shared
    return None if (lacking and (replayable or not shared)) or lacking & ESSENTIAL else shared


def tables_for(monitor: Monitor) -> dict[str, dict[str, str]]:
    """The tables of a monitor's file. `batch`, `label_batch` and `joined_batch` say when each part of a row came."""
    layout = Layout(monitor)
    stored = {name: np.dtype(kind).name for name, kind in layout.stored.items()}
    ids, persons = (dict.fromkeys([f"{key}_high", f"{key}_low"], "uint64") for key in ("id", "person"))
    tables = {"rows": {"row": "int64", "time": "int64", "batch": "int64", **stored, **(ids if monitor.id else {})}}
    if monitor.label:
        tables["rows"]["label_batch"] = "int64"
    if monitor.label and monitor.label.source:
        timed = {"label_time": "int64"} if monitor.label.time else {}
        tables["rows"] |= timed
        tables["labels"] = {"time": "int64", **ids, "label": stored["label"], **timed}
    if monitor.demographics:
        tables["rows"] |= {**persons, "joined_batch": "int64"}
        joined = layout.stored_for(map(group_column, monitor.joined_attributes))
        tables["people"] = {"time": "int64", **persons, **{name: stored[name] for name in joined}}
    if (monitor.label and monitor.id) or monitor.demographics:
        tables["corrected"] = tables["rows"]
    return tables


def _columns(monitor: Monitor) -> dict[str, Json]:
    layout = Layout(monitor)
    holds: dict[str, Json] = {
        "decision": _outcome(monitor.decision),
        "score": monitor.score and [_name(monitor.score), monitor.score.range],
        "label": [_outcome(monitor.label), layout.binary_label],
        "counterfactual": [_name(monitor.counterfactual), monitor.threshold is None and _outcome(monitor.decision)],
        **{name: _name(getattr(monitor, name)) for name in ("weight", "query", "rank")},
    }
    for attribute, settings in monitor.protected.items():
        unknown = None if settings.unknown is None else sorted(map(group_key, settings.unknown))
        shares = sorted((settings.probabilities or {}).items())
        holds |= dict.fromkeys(layout.stored_for([group_column(attribute)]), (bool(settings.bands), unknown, shares))
    columns = {name: holds.get(name) for name in layout.stored}
    if monitor.demographics:
        columns["person_high"] = columns["person_low"] = _name(monitor.demographics.key)
    return columns


def _name(setting: Column | None) -> str | None:
    return setting.column.strip().casefold() if setting else None


def _time(setting: TimeColumn | None) -> Json:
    return setting and [_name(setting), setting.format, setting.zone]


def _outcome(setting: OutcomeColumn | None) -> Json:
    if setting is None or setting.positive is None:
        # A value that is now `unknown` could not be read before, so it was no outcome then either.
        return _name(setting)
    return [_name(setting), sorted(map(group_key, setting.positive)), sorted(map(group_key, setting.unknown))]


def _digest(value: Json) -> str:
    """A source's identity could hold a secret, so only a digest is stored."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
