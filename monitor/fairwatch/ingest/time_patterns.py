"""The ways in which a time is written, as patterns with one named group for each part."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairwatch.ingest.wall_clock import DAY, MINUTE, NO_TIME, Integers, at_clock, from_wall_clock, midnight
from fairwatch.plugin import InputError

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_NAME = rf"(?P<month_name>{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?"
_HALF = r"(?P<half>[ap])\.?m\.?"
_OFFSET = r"(?P<sign>[+-])(?P<offset_hour>\d{1,2}):?(?P<offset_minute>\d\d)?"
_ZONE = rf"(?P<utc>z|utc|gmt)?\s*(?:{_OFFSET}(?:\s*(?:[a-z]{{3,5}}|\[.*\]|\(.*\)))?)?(?:\[utc\])?"
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    rf"[\s\x{{202f}}]*(?:{_HALF})?"
)
_THEN_CLOCK = rf"(?:(?:[t_:]|,?\s+(?:at\s+)?){_CLOCK}\s*{_ZONE}|\s*(?P<utc_day>z|utc))?"
_FIRST_WEEKDAY = rf"(?:{_WEEKDAY},?\s+)?"

UNAMBIGUOUS = (
    rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_THEN_CLOCK}",
    rf"(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d){_THEN_CLOCK}",
    rf"{_FIRST_WEEKDAY}{_DAY}[-/ ]?{_MONTH_NAME},?[-/ ]?(?P<year>\d{{4}}|\d\d){_THEN_CLOCK}",
    rf"{_FIRST_WEEKDAY}{_MONTH_NAME}[-/ ]+{_DAY},?[-/ ](?P<year>\d{{4}}){_THEN_CLOCK}",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH_NAME}[-/ ]{_DAY}{_THEN_CLOCK}",
    rf"{_FIRST_WEEKDAY}{_MONTH_NAME}\s+{_DAY}\s+{_CLOCK}\s*{_ZONE}\s+(?P<year>\d{{4}})",
)
EITHER_ORDER = rf"(?P<first>\d\d?)[-/.] ?(?P<middle>\d\d?)[-/.] ?(?P<last>\d{{4}}|\d\d){_THEN_CLOCK}"

_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y"}
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d)",
    "m": r"(?P<month>1[0-2]|0?[1-9])",
    "b": _MONTH_NAME,
    "B": _MONTH_NAME,
    "d": r"(?P<day>\d\d?)",
    "e": r"(?P<day>\d\d?)",
    "j": r"(?P<day_of_year>\d{1,3})",
    "a": _WEEKDAY,
    "A": _WEEKDAY,
    "H": r"(?P<hour>\d\d?)",
    "I": r"(?P<hour>\d\d?)",
    "p": _HALF,
    "M": r"(?P<minute>\d\d?)",
    "S": r"(?P<second>\d\d?)",
    "f": r"(?P<fraction>\d+)",
    "z": rf"(?:(?P<utc>z)|{_OFFSET})",
    "Z": r"(?:(?P<utc_day>z|utc|gmt)|[a-z]{3,5})",
    "%": "%",
}


def pattern_of(time_format: str) -> str:
    """Translate a strptime format, so that it is applied to a whole column at once and in no locale."""

    def translate(token: re.Match[str]) -> str:
        if token[0].isspace():
            return r"\s+"
        if token[1] is None:
            return re.escape(token[0])
        if token[1] not in _DIRECTIVES:
            known = " ".join(f"%{letter}" for letter in _DIRECTIVES)
            raise InputError(f"the time `format` {time_format!r} uses {token[0]}; it may use {known}")
        return _DIRECTIVES[token[1]]

    spelt_out = re.sub("%.", lambda token: _SHORTHANDS.get(token[0], token[0]), time_format.strip())
    pattern = re.sub(r"%[-:]?(.)|\s+|.", translate, spelt_out)
    parts = re.findall(r"\(\?P<(\w+)>", pattern)
    if "year" not in parts or len(set(parts)) < len(parts):
        raise InputError(
            f"the time `format` {time_format!r} must name the year and no part twice, as in '%d/%m/%Y %H:%M', "
            "or be one of epoch_s, epoch_ms, epoch_us, epoch_ns and excel"
        )
    return pattern


class Parts:
    """The cells that match a pattern, cut into its named groups."""

    def __init__(self, text: pa.Array, pattern: str) -> None:
        groups = pc.extract_regex(text, f"(?i)^{pattern}$")
        self.matched: NDArray[np.bool_] = groups.is_valid().to_numpy(zero_copy_only=False)
        groups = groups.drop_null()
        self._count = len(groups)
        self._groups = {field.name: groups.field(field.name) for field in groups.type}

    def _text(self, name: str) -> pa.Array:
        return self._groups[name] if name in self._groups else pa.repeat("", self._count)

    def length(self, name: str) -> Integers:
        return np.asarray(pc.binary_length(self._text(name)), np.int64)

    def number(self, name: str, absent: int = 0) -> Integers:
        if name not in self._groups:
            return np.full(self._count, absent, np.int64)
        return np.asarray(pc.ascii_lpad(self._groups[name], 1, str(absent)).cast(pa.int64()))

    def year(self, name: str) -> Integers:
        """Two digits run from 1969 to 2068, as in POSIX."""
        year = self.number(name)
        return np.where(self.length(name) > 2, year, year + np.where(year < 69, 2000, 1900))

    def _choice(self, name: str, choices: list[str]) -> Integers:
        """The position among the choices from 1, or 0."""
        return np.asarray(pc.index_in(pc.ascii_lower(self._text(name)), pa.array(choices)).fill_null(-1), np.int64) + 1

    def days(self) -> Integers:
        month = self._choice("month_name", _MONTHS) if "month_name" in self._groups else self.number("month", 1)
        days = midnight(self.year("year"), month, self.number("day", 1))
        day_of_year = self.number("day_of_year", 1)
        return np.where((day_of_year >= 1) & (day_of_year <= 366), days + (day_of_year - 1) * DAY, NO_TIME)

    def instants(self, days: Integers, zone: str) -> Integers:
        """Add the clock to these days, in the cell's own offset or else in `zone`."""
        hour, half = self.number("hour"), self._choice("half", ["a", "p"])
        hour = np.where((half > 0) & (hour <= 12), hour % 12 + 12 * (half - 1), hour)
        wall = at_clock(days, hour, self.number("minute"), self.number("second"))
        fraction = pc.ascii_rpad(pc.utf8_slice_codeunits(self._text("fraction"), 0, 6), 6, "0")
        wall = wall + np.asarray(fraction.cast(pa.int64()))
        sign = self._choice("sign", ["+", "-"])
        hours, minutes = self.number("offset_hour"), self.number("offset_minute")
        shifted = wall - np.where(sign == 2, -1, 1) * (hours * 60 + minutes) * MINUTE
        shifted = np.where((hours < 24) & (minutes < 60), shifted, NO_TIME)
        has_offset = sign + self.length("utc") + self.length("utc_day") > 0
        return np.where(has_offset, shifted, from_wall_clock(wall, zone))
