"""The report on a daemon's monitors. It runs inside the daemon if there is one, and else on its state."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from fairwatch.evaluate.tallies import Tallies
from fairwatch.evaluate.vocabulary import list_values
from fairwatch.history.database import FOREVER, History
from fairwatch.history.period import PastPeriod
from fairwatch.page import words
from fairwatch.page.timeline import timeline
from fairwatch.plugin import InputError, Json
from fairwatch.report import caveats
from fairwatch.report.caveats import date
from fairwatch.report.html import report_html
from fairwatch.report.spreadsheet import tables_csv
from fairwatch.report.subject import Past, Subject
from fairwatch.report.tables import TableOptions

if TYPE_CHECKING:
    from fairwatch.daemon.fleet import Fleet
    from fairwatch.daemon.runner import Runner
    from fairwatch.store.monitor import MonitorStore


def report(
    read_again: Callable[[Fleet, Runner], AbstractContextManager[MonitorStore]],
    fleet: Fleet,
    *,
    monitors: Sequence[str],
    start: int | None,
    end: int | None,
    csv: bool,
    reread: bool,
    options: Json,
) -> dict[str, Json]:
    """The file's `text`, and `notes` for the terminal. Without `monitors`, it covers them all."""
    runners = dict(fleet.runners)
    for name in monitors:
        if name not in runners:
            raise InputError(f"there is no monitor {name!r}; there are {list_values(list(runners))}")
    subjects, choices = [], TableOptions(**options)
    for runner in (runners[name] for name in dict.fromkeys(monitors or runners)):
        for role in ("sex", "race"):
            choices.attribute(role, runner.monitor)
        if runner.snapshot.time is None:
            runner.cycle()
        with runner.exclusive() as store:
            wanted = _starts_before_rows(store, start)
        with ExitStack() as stack:
            again: MonitorStore | str = "their rows were still stored" if reread else "`--no-reread` was given"
            try:
                if wanted and reread:
                    again = stack.enter_context(read_again(fleet, runner))
            except InputError as error:
                again = str(error).rstrip(".")
            subjects.append(_subject(runner, start, end, choices, again))
    notes = [
        f"{subject.name}: {note}"
        for subject in subjects
        for note in (f"{words.count(subject.evaluation.rows)} rows, {subject.period}.", *subject.caveats)
    ]
    return {"text": tables_csv(subjects) if csv else report_html(subjects), "notes": notes}


def _starts_before_rows(store: MonitorStore, start: int | None) -> bool:
    cut = store.ledger.deleted_before
    return cut is not None and (start is None or start < cut)


def _subject(
    runner: Runner, start: int | None, end: int | None, options: TableOptions, again: MonitorStore | str
) -> Subject:
    """`again` is what the sources have now, or why they were not read."""
    monitor, history = runner.setup.monitor, History(runner.setup.folder)
    reread = None if isinstance(again, str) else again
    with runner.exclusive() as store:
        period = PastPeriod(store, history, time.time_ns() // 1000, (start, end), reread)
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
            caveats=[
                *caveats.of_meaning(period),
                *caveats.of_daily_cells(period, (start, end), reread is not None),
                *(caveats.of_deleted_rows(period, store, again) if _starts_before_rows(store, start) else ()),
                *caveats.of_sources(runner.snapshot),
            ],
        )
        subject.gather()
    subject.past = _past(runner, history, period, subject)
    return subject


def _period_text(period: PastPeriod) -> str:
    days = sorted(period.people_by_day)
    asked = [
        f"{word} {words.when(at / 1e6)}"
        for word, at in (("from", period.start), ("up to, and not including,", period.end))
        if at is not None
    ]
    held = f" (rows on {len(days):,} of the days from {date(days[0])} to {date(days[-1])})" if days[1:] else ""
    return (" ".join(asked) or "all time") + (held or "".join(f" (rows on {date(day)})" for day in days))


def _past(runner: Runner, history: History, period: PastPeriod, subject: Subject) -> Past:
    start, end = -FOREVER if period.start is None else period.start, FOREVER if period.end is None else period.end
    alerts, known = history.alerts(end=end), history.configurations()
    before = {(alert.metric, alert.attribute, alert.group): alert for alert in alerts if alert.time < start}
    used = {day.configuration for day in (*period.days, *period.left_out)}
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
