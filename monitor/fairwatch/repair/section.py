"""A shadow repair's latest trial as series and as JSON. Both are served over HTTP, so small groups are withheld."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from fairwatch.evaluate.results import as_count, rfc3339
from fairwatch.plugin import Json
from fairwatch.repair.figures import GroupChange
from fairwatch.repair.fitting import Checked, Fitted
from fairwatch.stages import Sample

_FIGURES = {
    "disparate_impact": ("disparate_impact", "Disparate impact of the group furthest from 1"),
    "low": ("disparate_impact_lower", "Lower end of the 95% interval of the disparate impact"),
    "high": ("disparate_impact_upper", "Upper end of the 95% interval of the disparate impact"),
    "equalized_odds_gap": ("equalized_odds_gap", "Largest equalized-odds gap between a group and the reference"),
    "wasserstein": ("wasserstein", "Largest distance W2 between the scores of a group and of the reference"),
    "accuracy": ("accuracy", "Share of labelled rows whose decision is right"),
    "mean_squared_error": ("mean_squared_error", "Mean squared error of the score"),
}


@dataclass(frozen=True)
class Outcome:
    """What came of one attempt to fit and check a repair. Times are seconds since 1970."""

    time: float
    reason: str | None = None
    """Why there are no figures."""
    error: str | None = None
    """A fault that needs someone's attention, where `reason` may only be a lack of rows."""
    figures: Json = None
    """From `public_figures`. The rows themselves are not kept."""
    checked_from: float | None = None
    plan: str | None = None


def public_figures(fitted: Fitted, checked: Checked, *, min_rows: int, summary: str, notes: list[str]) -> Json:
    description = str(fitted.plan)
    if any(group.rows < min_rows and group.name in description for group in fitted.plan.document.groups):
        description = f"{summary}. The details concern a group of fewer than {min_rows} rows, and are in the plan file."
    return {
        "description": description,
        "level": fitted.level,
        "fitted_rows": as_count(fitted.rows),
        "checked_rows": as_count(checked.rows),
        "before": asdict(checked.before),
        "after": asdict(checked.after),
        "groups": [_public_group(change, min_rows) for change in checked.groups],
        "curves": {name: [asdict(point) for point in curve] for name, curve in checked.curves.items()},
        "notes": [*notes, *fitted.notes, *checked.notes],
    }


def _public_group(change: GroupChange, min_rows: int) -> Json:
    withheld = change.rows < min_rows
    shown = GroupChange(change.group, change.rows, None, None, None, None) if withheld else change
    return {**asdict(shown), "rows": as_count(change.rows), "withheld": withheld}


def to_json(outcome: Outcome) -> dict[str, Json]:
    absent = dict.fromkeys(("description", "level", "fitted_rows", "checked_rows", "before", "after"))
    return {
        "ready": outcome.figures is not None,
        "reason": outcome.reason,
        "time": rfc3339(outcome.time),
        "checked_from": rfc3339(outcome.checked_from),
        "plan": outcome.plan,
        **(outcome.figures or {**absent, "groups": [], "curves": {}, "notes": []}),
    }


def to_samples(outcome: Outcome, labels: dict[str, str]) -> list[Sample]:
    return [
        Sample(f"fairwatch_repair_{name}", f"{meaning}.", {**labels, **more}, float(value))
        for name, meaning, more, value in _series(outcome)
        if value is not None
    ]


def _series(outcome: Outcome) -> Iterator[tuple[str, str, dict[str, str], float | None]]:
    figures = outcome.figures
    yield "ready", "Whether the shadow repair has been fitted and checked", {}, figures is not None
    if figures is None:
        return
    yield "last_fit_timestamp_seconds", "When the shadow repair was last fitted", {}, outcome.time
    yield "level", "How far the repair goes, from 0 to 1", {}, figures["level"]
    for part in ("fitted", "checked"):
        yield "rows", "Rows that the repair was fitted on or checked on", {"part": part}, figures[f"{part}_rows"]
    for key, (name, meaning) in _FIGURES.items():
        for phase in ("before", "after"):
            yield name, f"{meaning}, on held-out rows before and after repair", {"phase": phase}, figures[phase][key]
    for change in figures["groups"]:
        for direction in ("gained", "lost"):
            more = {"group": change["group"], "direction": direction}
            yield "changed_ratio", "Share of the group whose outcome the repair changes", more, change[direction]
