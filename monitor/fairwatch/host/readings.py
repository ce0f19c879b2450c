"""Checks what a metric returns, so that nonsense never reaches a scrape."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from fairwatch.plugin import Limit, Reading, Tally

MAX_READINGS = 50_000
_MAX_DETAILS_CHARACTERS = 1_000_000


class Nonsense(ValueError):
    """A reading breaks the protocol."""


def checked_readings(readings: Iterable[object], tally: Tally) -> list[Reading]:
    """The readings in plain Python numbers and strict JSON, with None for an infinite bound."""
    groups = {None, *tally.groups}
    checked = [_checked(reading, groups) for reading in islice(readings, MAX_READINGS + 1)]
    if len(checked) > MAX_READINGS:
        raise Nonsense(f"it gave more than {MAX_READINGS:,} readings for one attribute")
    if len({(reading.group, reading.subject) for reading in checked}) < len(checked):
        raise Nonsense("two readings have the same group and subject")
    return checked


def _checked(reading: object, groups: set[str | None]) -> Reading:
    if not isinstance(reading, Reading):
        raise Nonsense(f"it gave a {type(reading).__name__} where a Reading was due")
    if reading.group not in groups or reading.reference not in groups:
        raise Nonsense("a reading names a group that is not in the tally")
    for text in (reading.reason, reading.subject, reading.sentence):
        if text is not None and not (isinstance(text, str) and text):
            raise Nonsense("a reading's reason, subject and sentence are text or None")
    value, low, high, rows = (_number(getattr(reading, name), name) for name in ("value", "low", "high", "rows"))
    if value is None and not reading.reason:
        raise Nonsense("a reading has neither a value nor a reason")
    if value is not None and math.isinf(value):
        raise Nonsense("a reading's value is infinite")
    if rows is None or not 0 <= rows < math.inf:
        raise Nonsense("a reading's rows are not a count")
    if low is not None and high is not None and low > high:
        raise Nonsense("a reading's interval is upside down")
    if not isinstance(reading.details, Mapping):
        raise Nonsense("a reading's details are not a mapping")
    low, high, limit = _finite(low), _finite(high), _checked_limit(reading.limit)
    return replace(reading, value=value, low=low, high=high, rows=rows, limit=limit, details=_strict(reading.details))


def _checked_limit(limit: object) -> Limit | None:
    if limit is None:
        return None
    if not isinstance(limit, Limit):
        raise Nonsense("a reading's limit is not a Limit")
    lowest, highest = _finite(_number(limit.min, "limit")), _finite(_number(limit.max, "limit"))
    return None if lowest is None and highest is None else Limit(lowest, highest)


def _number(value: object, name: str) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or math.isnan(value):
        raise Nonsense(f"a reading's {name} is {value!r:.40}, which is not a number")
    return float(value)


def _finite(value: float | None) -> float | None:
    return None if value is None or math.isinf(value) else value


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise Nonsense(f"a reading's details hold a {type(value).__name__}, which is not JSON")


_ENCODER = json.JSONEncoder(default=_plain)
_STRICT_DECODER = json.JSONDecoder(parse_constant=lambda _: None)


def _strict(details: Mapping[str, Any]) -> Any:
    text = _ENCODER.encode(details)
    if len(text) > _MAX_DETAILS_CHARACTERS:
        raise Nonsense("a reading's details are over 1 MB")
    return _STRICT_DECODER.decode(text)
