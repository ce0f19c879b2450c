"""A schedule as APScheduler understands it."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

from fairwatch.config.schedule import Schedule

_RUNS_TO_SAMPLE = 1500  # More than the minutes of a day.


def trigger_for(schedule: Schedule, first_run: datetime | None = None) -> Any:
    """Build the trigger, or raise ValueError."""
    if schedule.interval:
        return IntervalTrigger(seconds=schedule.interval.total_seconds(), start_date=first_run, timezone=UTC)
    minute, hour, day, month, weekday = schedule.cron
    common = {"minute": minute, "hour": hour, "month": month, "timezone": UTC}
    if day.startswith("*") or weekday == "*":
        trigger = CronTrigger(day=day, day_of_week=weekday, **common)
    else:
        # Cron runs when either of the two matches; APScheduler would ask for both.
        trigger = OrTrigger([CronTrigger(day=day, **common), CronTrigger(day_of_week=weekday, **common)])
    if trigger.get_next_fire_time(None, datetime.now(UTC)) is None:
        raise ValueError(f"the cron expression {schedule.text!r} never comes due")
    return trigger


def gaps_between_runs(schedule: Schedule) -> list[timedelta]:
    """The time from each run to the next, over a fixed stretch of the calendar."""
    if schedule.interval:
        return [schedule.interval]
    trigger = trigger_for(schedule)
    runs = [trigger.get_next_fire_time(None, datetime(2024, 1, 1, tzinfo=UTC))]
    while len(runs) < 3 or (len(runs) < _RUNS_TO_SAMPLE and runs[-1] - runs[0] < timedelta(days=800)):
        runs.append(trigger.get_next_fire_time(runs[-1], runs[-1] + timedelta(seconds=1)))
    return [later - earlier for earlier, later in pairwise(runs)]
