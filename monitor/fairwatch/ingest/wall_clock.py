"""Instants and durations in microseconds, and vectorised arithmetic from the parts of a written date to an instant."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.int64]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NO_TIME = np.iinfo(np.int64).min // 2
"""Stands for a cell without a time. It stays implausible after any offset is added."""

# 1970 is what a zero or a wrong unit gives; 1900 and 9999 are what databases hold for "none".
EARLIEST = int(datetime(1971, 1, 1, tzinfo=UTC).timestamp()) * SECOND
LATEST = int(datetime(2200, 1, 1, tzinfo=UTC).timestamp()) * SECOND

# Zones change their offset on a quarter of an hour.
_ZONE_STEP = 15 * MINUTE
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def micros(value: datetime | timedelta) -> int:
    return (value - _EPOCH if isinstance(value, datetime) else value) // timedelta(microseconds=1)


def instant(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time))


def plausible(micros: Integers) -> NDArray[np.bool_]:
    return (micros >= EARLIEST) & (micros < LATEST)


def midnight(year: Integers, month: Integers, day: Integers) -> Integers:
    """The start of each day on the wall clock, or `NO_TIME` where the calendar has no such day."""
    months = ((np.clip(year, 1, 9999) - 1970) * 12 + np.clip(month, 1, 12) - 1).astype("datetime64[M]")
    first = months.astype("datetime64[D]").astype(np.int64)
    length = (months + np.timedelta64(1, "M")).astype("datetime64[D]").astype(np.int64) - first
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= length)
    return np.where(exists, (first + day - 1) * DAY, NO_TIME)


def at_clock(days: Integers, hour: Integers, minute: Integers, second: Integers) -> Integers:
    """Add a time of day. A leap second and 24:00:00 run on into what follows."""
    exists = ((hour < 24) & (minute < 60) & (second <= 60)) | ((hour == 24) & (minute == 0) & (second == 0))
    return np.where(exists, days + (hour * 60 + minute) * MINUTE + second * SECOND, NO_TIME)


def from_wall_clock(wall: Integers, zone: str) -> Integers:
    """Instants from a zone's wall clock. A time that is skipped or repeated takes the offset from before the change."""
    if zone == "UTC":
        return wall
    rules = ZoneInfo(zone)
    steps = pa.array(np.clip(wall, EARLIEST, LATEST) // _ZONE_STEP).dictionary_encode()
    moments = (instant(step * _ZONE_STEP) for step in steps.dictionary.to_pylist())
    offsets = np.array([moment.replace(tzinfo=rules).utcoffset() for moment in moments], "timedelta64[us]")
    return np.asarray(wall - offsets.astype(np.int64)[steps.indices.to_numpy()])
