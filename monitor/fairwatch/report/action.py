"""The report on a daemon's monitors. It runs inside the daemon if there is one, and else on its state."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fairwatch.evaluate.tallies import Tallies
from fairwatch.evaluate.vocabulary import list_values
from fairwatch.history.database import FOREVER, History
from fairwatch.history.period import PastPeriod
from fairwatch.history.stage import keeps_daily_cells
from fairwatch.page import words
from fairwatch.page.timeline import timeline
from fairwatch.plugin import InputError, Json
from fairwatch.report.html import report_html
from fairwatch.report.spreadsheet import tables_csv
from fairwatch.report.subject import Past, Subject
from fairwatch.report.tables import TableOptions

if TYPE_CHECKING:
    from fairwatch.daemon.fleet import Fleet
    from fairwatch.daemon.runner import Runner
    from fairwatch.store.monitor import MonitorStore


def report(
    fleet: Fleet, *, monitors: Sequence[str], start: int | None, end: int | None, csv: bool, options: Json
) -> dict[str, Json]:
    """The file's `text`, and `notes` for the terminal. Without `monitors`, it covers them all."""
    runners = dict(fleet.runners)
    for name in monitors:
        if name not in runners:
            raise InputError(f"there is no monitor {name!r}; there are {list_values(list(runners))}")
    subjects = [
        _subject(runners[name], start, end, TableOptions(**options)) for name in dict.fromkeys(monitors or runners)
    ]
    notes = [
        f"{subject.name}: {note}"
        for subject in subjects
        for note in (f"{words.count(subject.evaluation.rows)} rows, {subject.period}.", *subject.caveats)
    ]
    return {"text": tables_csv(subjects) if csv else report_html(subjects), "notes": notes}


def _subject(runner: Runner, start: int | None, end: int | None, options: TableOptions) -> Subject:
    monitor, history = runner.setup.monitor, History(runner.setup.folder)
    for role in ("sex", "race"):
        options.attribute(role, monitor)
    if runner.snapshot.time is None:
        runner.cycle()
    with runner.exclusive() as store:
        now = time.time_ns() // 1000
        period = PastPeriod(store, history, now, start, end)
        tallies = Tallies(monitor, period.vocabulary, period)
        evaluation = runner.evaluator.evaluate(tallies, monitor=monitor.name, window="report", origin=monitor.name)
        if evaluation.no_data:
            evaluation = replace(evaluation, no_data="no data: there are no usable rows in this period")
        feeds = runner.snapshot.feeds
        subject = Subject(
            name=monitor.name,
            period=_period_text(period),
            source="; ".join(
                f"{f.feed} from a {f.source} source, last read {words.when(f.last_success)}" for f in feeds
            ),
            tallies=tallies,
            evaluation=evaluation,
            options=options,
            rows_read=sum(feed.rows_read for feed in feeds if feed.feed == "predictions"),
            set_aside=[(reason, *entry) for feed in feeds for reason, entry in feed.set_aside.items()],
            caveats=list(_caveats(runner, store, history, period, (start, end))),
        )
        subject.gather()
    subject.past = _past(runner, history, period, subject)
    return subject


def _date(day: int) -> str:
    return f"{words.moment(day / 1e6):%Y-%m-%d}"


def _period_text(period: PastPeriod) -> str:
    days = sorted(period.people_by_day)
    asked = [
        f"{word} {words.when(at / 1e6)}"
        for word, at in (("from", period.start), ("up to, and not including,", period.end))
        if at is not None
    ]
    held = f" (rows on {len(days):,} of the days from {_date(days[0])} to {_date(days[-1])})" if days[1:] else ""
    return (" ".join(asked) or "all time") + (held or "".join(f" (rows on {_date(day)})" for day in days))


def _caveats(
    runner: Runner, store: MonitorStore, history: History, period: PastPeriod, asked: tuple[int | None, int | None]
) -> Iterator[str]:
    snapshot, days = runner.snapshot, period.days
    if days:
        yield (
            f"The rows of {len(days):,} of the days, from {_date(days[0].day)} to {_date(days[-1].day)}, are no longer "
            "stored. Their figures rest on daily cells: exact counts for whole UTC days, with the labels that had come "
            "by the time the rows were deleted, and without features or ranked lists."
        )
        if (period.start, period.end) != asked:
            yield "The period was widened to whole days, since a day's cells cannot be cut."
        settings = {each.id: each.settings for each in history.configurations()}
        if earlier := sorted(
            {day.configuration for day in days if settings[day.configuration] != settings[max(settings)]}
        ):
            yield (
                f"Some of those days were counted under other settings (configuration {', '.join(map(str, earlier))}). "
                "They keep the decisions, labels and weights of that time; an attribute or band that was not recorded "
                "then counts as unknown."
            )
    cut = store.ledger.deleted_before
    if cut is not None and (period.start is None or period.start < cut):
        if not keeps_daily_cells(store.columns.keep_for):
            yield (
                f"Rows from before {words.when(cut / 1e6)} were deleted and are missing here: "
                "a retention of less than a day keeps no daily cells."
            )
        if expired := store.ledger.totals("predictions").expired:
            yield f"{expired:,} rows arrived when their time was already past retention, and are not counted."
    if snapshot.error:
        yield f"The last cycle failed, so rows may be missing: {snapshot.error}"
    for feed in snapshot.feeds:
        if feed.error:
            yield f"The source of {feed.feed} is failing, so rows may be missing: {feed.error}"
        elif feed.backlog:
            yield f"The source of {feed.feed} has not been read to its end yet, so rows are missing."


def _past(runner: Runner, history: History, period: PastPeriod, subject: Subject) -> Past:
    start, end = -FOREVER if period.start is None else period.start, FOREVER if period.end is None else period.end
    alerts, known = history.alerts(end=end), history.configurations()
    before = {(alert.metric, alert.attribute, alert.group): alert for alert in alerts if alert.time < start}
    used = {day.configuration for day in period.days}
    ends = [*(each.since for each in known[1:]), FOREVER]
    # The latest settings are those that the report's own figures are made with.
    configurations = [
        each
        for each, until in zip(known, ends, strict=False)
        if each.id in used or until == FOREVER or (each.since < end and until > start)
    ]
    window, chart = runner.setup.monitor.windows[0].name, None
    if subject.limited:
        focus = subject.limited[0]
        points = history.points(window, focus.metric, focus.attribute, start, end)
        others = [each.reading.group for each in subject.by_metric(focus.attribute).get(focus.metric, ())]
        chart = timeline(points, alerts, focus, others) if points[1:] else None
    return Past(
        alerts=[alert for alert in alerts if alert.time >= start],
        firing_before=[alert for alert in before.values() if alert.state == "firing"],
        configurations=configurations,
        chart=chart,
        window=window,
    )
