"""Checks what a metric returns, so that nonsense never reaches a scrape."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from fairwatch.plugin.metric import Limit, RateClaim, Reading
from fairwatch.plugin.tally import Tally

MAX_READINGS = 50_000
_MAX_DETAILS_CHARACTERS = 1_000_000
_MAX_SUBJECT_CHARACTERS = 1000
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


class Nonsense(ValueError):
    """A reading breaks the protocol."""


def checked_readings(readings: object, tally: Tally) -> list[Reading]:
    """The readings in plain Python numbers and strict JSON, with None for an infinite bound."""
    if not isinstance(readings, Iterable):
        raise Nonsense(f"it gave a {type(readings).__name__} where a list of Readings was due")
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
    if not all(isinstance(name, str | None) and name in groups for name in (reading.group, reading.reference)):
        raise Nonsense("a reading names a group that is not in the tally")
    for text in (reading.reason, reading.subject, reading.sentence):
        if text is not None and not (isinstance(text, str) and text and not _HALF_A_CHARACTER.search(text)):
            raise Nonsense("a reading's reason, subject and sentence are text or None")
    if len(reading.subject or "") > _MAX_SUBJECT_CHARACTERS:
        raise Nonsense(f"a reading's subject is over {_MAX_SUBJECT_CHARACTERS:,} characters")
    value, low, high, rows = (_number(getattr(reading, name), name) for name in ("value", "low", "high", "rows"))
    if value is None and not reading.reason:
        raise Nonsense("a reading has neither a value nor a reason")
    if value is not None and math.isinf(value):
        raise Nonsense("a reading's value is infinite")
    if rows is None or not 0 <= rows < math.inf:
        raise Nonsense("a reading's rows are not a count")
    if _holds_nothing(low, high):
        raise Nonsense("a reading's interval is upside down")
    if not isinstance(reading.details, Mapping):
        raise Nonsense("a reading's details are not a mapping")
    # Made anew, so that no method of a plugin's subclass runs later, outside the guard.
    return Reading(
        group=reading.group,
        rows=rows,
        value=value,
        low=_finite(low),
        high=_finite(high),
        reason=reading.reason,
        reference=reading.reference,
        subject=reading.subject,
        limit=checked_limit(reading.limit),
        sentence=reading.sentence,
        details=_strict(reading.details),
    )


def checked_limit(limit: object) -> Limit | None:
    """The limit in plain Python numbers; None where it rules nothing out."""
    if limit is None:
        return None
    if not isinstance(limit, Limit):
        raise Nonsense("a limit is not a Limit")
    lowest, highest = _number(limit.min, "limit"), _number(limit.max, "limit")
    if _holds_nothing(lowest, highest):
        raise Nonsense("a limit is upside down")
    lowest, highest = _finite(lowest), _finite(highest)
    return None if lowest is None and highest is None else Limit(lowest, highest)


def checked_claims(claims: Iterable[object]) -> tuple[RateClaim, ...]:
    checked = []
    for claim in claims:
        if not isinstance(claim, RateClaim):
            raise Nonsense(f"it gave a {type(claim).__name__} where a RateClaim was due")
        if not (0 < claim.ratio < math.inf and math.isfinite(claim.tolerance) and claim.label in (None, 0, 1)):
            raise Nonsense("a claim needs a positive ratio, a finite tolerance, and 0, 1 or None as its label")
        checked.append(claim)
    return tuple(checked)


def _holds_nothing(low: float | None, high: float | None) -> bool:
    return low == math.inf or high == -math.inf or (low is not None and high is not None and low > high)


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


_ENCODER = json.JSONEncoder(default=_plain, ensure_ascii=False)
_STRICT_DECODER = json.JSONDecoder(parse_constant=lambda _: None)


def _strict(details: Mapping[str, Any]) -> Any:
    text = _ENCODER.encode(details)
    if len(text) > _MAX_DETAILS_CHARACTERS:
        raise Nonsense("a reading's details are over 1 MB")
    if _HALF_A_CHARACTER.search(text):
        raise Nonsense("a reading's details hold text that is not Unicode")
    return _STRICT_DECODER.decode(text)
