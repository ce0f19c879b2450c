"""When a monitor runs, and the windows that it looks at."""

import re
from dataclasses import dataclass
from datetime import timedelta

from fairwatch.plugin.base import parse_duration

_SHORTEST_INTERVAL = timedelta(milliseconds=100)
_CRON_ALIASES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_WEEKDAY_RANGE = re.compile(r"(?:\*|([0-7])(?:-([0-7]))?)(?:/([1-7]))?")


@dataclass(frozen=True)
class Window:
    """A span of prediction time that ends now. Without a length it is all of time."""

    name: str
    length: timedelta | None

    @classmethod
    def parse(cls, value: object) -> "Window":
        if isinstance(value, Window):
            return value
        name = str(value).strip()
        if name.lower() == "all":
            return cls("all", None)
        length = parse_duration(name)
        if not length:
            raise ValueError("a window must be longer than 0")
        return cls(name.lower(), length)


@dataclass(frozen=True)
class Schedule:
    """A fixed interval, or the five fields of a cron expression in UTC."""

    text: str
    interval: timedelta | None = None
    cron: tuple[str, ...] = ()

    @classmethod
    def parse(cls, value: object) -> "Schedule":
        if isinstance(value, Schedule):
            return value
        text = str(value).strip()
        fields = _CRON_ALIASES.get(text, text).lower().split()
        if len(fields) == 5:
            return cls(text, cron=(*fields[:4], _weekdays_by_name(fields[4])))
        if "*" in text:
            raise ValueError("a cron expression has five fields: minute, hour, day, month and weekday")
        interval = parse_duration(text)
        if interval < _SHORTEST_INTERVAL:
            raise ValueError("the shortest interval is 100ms")
        return cls(text, interval=interval)


def _weekdays_by_name(field: str) -> str:
    """Cron counts weekdays from Sunday and APScheduler from Monday, so numbers are spelled out."""
    if field == "*":
        return field
    days: set[int] = set()
    for part in field.split(","):
        for number, name in enumerate(_WEEKDAYS):
            part = part.replace("-sun", "-7").replace(name, str(number))
        match = _WEEKDAY_RANGE.fullmatch(part)
        if not match or (match[2] and match[2] < match[1]):
            raise ValueError(f"{field!r} is not a cron weekday; write it like 1-5 or mon,thu")
        first = int(match[1] or 0)
        last = int(match[2]) if match[2] else first if match[1] and not match[3] else 6
        days.update(day % 7 for day in range(first, max(first, last) + 1, int(match[3] or 1)))
    return ",".join(_WEEKDAYS[day] for day in sorted(days))
