"""A reading's history as a chart, with its alerts marked."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from fairwatch.evaluate.results import Finding
from fairwatch.history.database import Alert, Point
from fairwatch.page.charts import Line, Mark, Plot, Scale, TimeScale, limit_ends
from fairwatch.page.words import figure, title
from fairwatch.plugin import Json

MAX_OTHER_GROUPS = 12
_LABEL_WIDTH = 14


def _series(points: Sequence[Point]) -> dict[str | None, dict[int, Json]]:
    """Each group's main readings that have a value, by time."""
    series: dict[str | None, dict[int, Json]] = defaultdict(dict)
    for point in points:
        for reading in point.readings:
            if reading["subject"] is None and reading["value"] is not None:
                series[reading["group"]][point.time] = reading
    return series


def breach_began(points: Sequence[Point], group: str | None) -> float | None:
    """When the present run of breaches began, in seconds. None if the history does not reach back before it."""
    readings, began = _series(points).get(group, {}), None
    for point in reversed(points):
        if readings.get(point.time, {}).get("verdict") != "breach":
            return began
        began = point.time / 1e6
    return None


def timeline(
    points: Sequence[Point], alerts: Sequence[Alert], focus: Finding, others: Sequence[str | None]
) -> Plot | None:
    """`focus` is drawn with its interval, and the first of `others` faintly. A line breaks where a value is missing."""
    series, group = _series(points), focus.reading.group
    drawn = [name for name in others if name != group and name in series][:MAX_OTHER_GROUPS]
    own = series.get(group, {})
    if not own and not drawn:
        return None
    limits = limit_ends(focus.reading.limit)
    values = [reading["value"] for name in (group, *drawn) for reading in series[name].values()]
    latest = [own[max(own)][end] for end in ("low", "high")] if own else []
    plot = Plot(
        TimeScale.between(points[0].time / 1e6, points[-1].time / 1e6),
        Scale.holding([*values, *limits, *latest], pad=0.14),
        f"{title(focus.metric)} of {group or focus.attribute} over time",
    )
    plot.levels = [Mark(plot.y.down(end), f"limit {end:.4g}") for end in limits]
    for name in (*drawn, group):
        for known, run in groupby((point.time for point in points), series[name].__contains__):
            if known:
                _draw(plot, [(time / 1e6, series[name][time]) for time in run], name or "", main=name == group)
    if points[-1].time in own:
        value = own[points[-1].time]["value"]
        plot.dot(points[-1].time / 1e6, value, figure(value, focus.reading.limit))
    key = focus.metric, focus.attribute, group or ""
    _mark(plot, [alert for alert in alerts if (alert.metric, alert.attribute, alert.group) == key])
    return plot


def _draw(plot: Plot, run: list[tuple[float, Json]], name: str, *, main: bool) -> None:
    if main and any(reading["low"] is not None or reading["high"] is not None for _, reading in run):
        upper = [(time, plot.y.high if reading["high"] is None else reading["high"]) for time, reading in run]
        lower = [(time, plot.y.low if reading["low"] is None else reading["low"]) for time, reading in run]
        plot.lines.append(Line("band", "95% interval", plot.path([*upper, *reversed(lower)]) + "Z"))
    # A lone point is a line of no length, which its round ends make visible.
    values = [(time, reading["value"]) for time, reading in run] * (2 if len(run) == 1 else 1)
    plot.lines.append(Line("main" if main else "faint", name, plot.path(values)))


def _mark(plot: Plot, alerts: Sequence[Alert]) -> None:
    ends = [*(alert.time / 1e6 for alert in alerts[1:]), plot.x.high]
    labelled = -100.0
    for alert, end in zip(alerts, ends, strict=False):
        at = plot.x.at(alert.time / 1e6)
        if alert.state == "firing" and plot.x.at(end) > at:
            plot.spans.append((at, round(plot.x.at(end) - at, 2)))
        # A point stands for its whole minute.
        if plot.x.low - 60 <= alert.time / 1e6 <= plot.x.high + 60:
            has_room = at - labelled > _LABEL_WIDTH
            plot.events.append(Mark(at, ("alert" if alert.state == "firing" else "cleared") * has_room))
            labelled = at if has_room else labelled
