"""What a reader must know about where a period's figures come from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from fairwatch.history.database import Day
from fairwatch.history.meaning import Meaning
from fairwatch.history.period import PastPeriod
from fairwatch.history.stage import keeps_daily_cells
from fairwatch.page import words

if TYPE_CHECKING:
    from fairwatch.export.snapshot import MonitorSnapshot
    from fairwatch.store.monitor import MonitorStore


def date(day: int) -> str:
    return f"{words.moment(day / 1e6):%Y-%m-%d}"


def _days(days: Sequence[Day]) -> str:
    first, last = date(days[0].day), date(days[-1].day)
    return f"{len(days):,} days from {first} to {last}" if days[1:] else f"the day {first}"


def _settings(days: Iterable[Day]) -> str:
    return f"configuration {', '.join(map(str, sorted({day.configuration for day in days})))}"


def _people(days: Iterable[Day]) -> str:
    return words.count(sum(day.people for day in days))


def of_meaning(period: PastPeriod) -> Iterator[str]:
    if period.from_other_source and period.days:
        yield (
            f"These figures are not from the current source. They were counted under another source, id or time "
            f"setting ({_settings(period.days)}), and the current one has nothing in this period. If that setting "
            "was a mistake, so are they."
        )
    other_rows = [day for day in period.left_out if Meaning.parse(day.meaning).rows != period.meaning.rows]
    for days, what in (
        (other_rows, "another source, id or time setting"),
        ([day for day in period.left_out if day not in other_rows], "another decision, score, threshold or weight"),
    ):
        if days:
            used = words.count(sum(period.people_by_day.get(day.day, 0) for day in days))
            yield (
                f"Left out: the counts of {_people(days)} people on {_days(days)}, made under {what} "
                f"({_settings(days)}). This report has {used} people on those days. If the earlier settings were "
                "right for that time, rows are missing here: report on those days with those settings."
            )
    changes = {day: period.meaning.changed_since(Meaning.parse(day.meaning)) for day in period.days}
    if days := [day for day in period.days if "decision" in changes[day]]:
        yield (
            f"The decisions of {_days(days)} were counted under other settings ({_settings(days)}). "
            "They are worked out anew from the scores, with the current threshold."
        )
    # Daily cells never hold these.
    never = ("decision", "labelled", "query", "feature:", "segment:")
    lost = {day: {name.rpartition(":")[2] for name in changes[day] if not name.startswith(never)} for day in changes}
    if days := [day for day in period.days if lost[day]]:
        yield (
            f"Unknown for {_people(days)} people on {_days(days)}: {', '.join(sorted(set().union(*lost.values())))}. "
            f"They were counted under other settings ({_settings(days)}), which recorded that otherwise or not at all."
        )


def of_daily_cells(period: PastPeriod, asked: tuple[int | None, int | None], reread: bool) -> Iterator[str]:
    if not (days := period.days):
        return
    yield (
        f"The rows of {_days(days)} are no longer stored in full. Their figures rest on daily cells: exact counts for "
        "whole UTC days, with the labels that had come by the time the rows were deleted, and without features or "
        "ranked lists."
    )
    if reread and (partial := [day for day in days if day.day in period.held_people]):
        now = words.count(sum(period.held_people[day.day] for day in partial))
        yield (
            f"For {_days(partial)}, the sources now lack rows, labels or groups that were counted at the time. "
            f"The report uses the {_people(partial)} people counted then, and not the {now} that the sources have now. "
            "If the sources were corrected, report with an empty `state` folder, which uses them alone."
        )
    if (period.start, period.end) != asked:
        yield "The period was widened to whole days, since a day's cells cannot be cut."


def of_deleted_rows(period: PastPeriod, store: MonitorStore, reread: MonitorStore | str) -> Iterator[str]:
    """For a period that starts before the stored rows do. `reread` may be why the sources were not read again."""
    cut, totals = store.ledger.deleted_before or 0, store.ledger.totals("predictions")
    before, no_cells = words.when(cut / 1e6), "a retention of less than a day keeps no daily cells"
    if isinstance(reread, str):
        yield f"The sources were not read again for the time before {before}: {reread}."
        if not keeps_daily_cells(store.columns.keep_for):
            yield f"Rows from before {before} were deleted and are missing here: {no_cells}."
        if totals.expired:
            yield (
                f"{totals.expired:,} rows arrived when their time was already past retention, and are not counted. "
                "To count them, report while the sources can be read again, or give the rows to `fairwatch audit`; "
                "a longer `retention` keeps such rows in future."
            )
        return
    on_cells = {day.day for day in period.days}
    if any(day < cut and day not in on_cells for day in period.held_people):
        yield f"Rows from before {before} are past retention, and were read again from the sources for this report."
    shrunk = reread.ledger.totals("predictions").read < totals.read
    if shrunk and not keeps_daily_cells(store.columns.keep_for):
        yield f"The source has fewer rows than were once read, so some from before {before} may be missing: {no_cells}."
    if totals.expired and (shrunk or on_cells):
        yield (
            f"{totals.expired:,} rows arrived when their time was already past retention. They are not counted on days "
            "that rest on daily cells, or if the source has lost them. Restore the source's old rows to count them."
        )


def of_sources(snapshot: MonitorSnapshot) -> Iterator[str]:
    if snapshot.error:
        yield f"The last cycle failed, so rows may be missing: {snapshot.error}"
    for feed in snapshot.feeds:
        if feed.error:
            yield f"The source of {feed.feed} is failing, so rows may be missing: {feed.error}"
        elif feed.backlog:
            yield f"The source of {feed.feed} has not been read to its end yet, so rows are missing."
