"""Guesses which columns say which prediction a row is, when it was made, and about whom."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow.compute as pc

from fairwatch.config.columns import TimeColumn
from fairwatch.ingest.times import read_times
from fairwatch.plugin import InputError
from fairwatch.scaffold import words
from fairwatch.scaffold.sample import Sample, Seen
from fairwatch.scaffold.text import Setting, listed

_RECENT = timedelta(days=1)
_AGE_BANDS = [25, 45]
_MOST_AGE_CODES = 12
_OLDEST_AGE = 125
_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")
_WITH_ZONE = re.compile(r".*(:\d\d.*[+-]\d\d(:?\d\d)?|z|utc|gmt)\s*|\s*\d{9,19}(\.\d*)?\s*", re.IGNORECASE)


def guess_id(columns: Sequence[Seen]) -> Setting:
    """A person's id is never taken: it can be unique in a sample, and would then drop their later predictions."""
    named = [each for each in columns if each.own_words & words.ID]
    passed_over = ""
    for column in sorted(named, key=lambda each: each.name.count(".")):
        owner = column.own_words - words.ID or frozenset(column.name.lower().split(".")[-2:-1])
        if owner <= words.OF_A_PREDICTION:
            filled = pc.not_equal(column.distinct.values, "").fill_null(False).to_numpy(zero_copy_only=False)
            counts = column.distinct.counts[filled]
            if len(counts) and counts.max() == 1:
                comment = f"Rows with the same id count once, in all files. Values seen: {len(counts):,}, none twice."
                return Setting("id", column.name, comment, "GUESS")
            passed_over = f" Not used, since it repeats or is empty: {listed([column.name])}."
    comment = f"With an id for each prediction, a row that is sent twice counts once.{passed_over}"
    return Setting("id", "COLUMN", comment, used=False)


def guess_time(sample: Sample, now: datetime) -> list[Setting]:
    """The time column, and the windows that would have rows in them."""
    problem = ""
    for column in _time_candidates(sample.columns):
        try:
            micros, valid, _ = read_times(column.cells, TimeColumn(column=column.name), None)
        except InputError as error:
            problem = problem or f" Not used: {error}"
            continue
        if valid.mean() < 0.9:
            problem = problem or f" Not used, since it holds other things or needs a `format`: {listed([column.name])}."
            continue
        first, last = (datetime.fromtimestamp(end / 1e6, UTC) for end in np.sort(micros[valid])[[0, -1]])
        comment = f"When each prediction was made. Values seen: {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC."
        if _WITH_ZONE.fullmatch(column.cells[int(valid.argmax())].as_py()):
            time = Setting("time", column.name, comment, "GUESS")
        else:
            comment += " They name no zone: change it if they are local times."
            time = Setting("time", {"column": column.name, "zone": "UTC"}, comment, "GUESS")
        if first < now and last > now - _RECENT:
            return [time, Setting("windows", ["1d", "30d"], "Spans of prediction time that end now, or `all`.")]
        reason = f"Windows end now, and the times seen end on {last:%Y-%m-%d}. For a live log, try [1d, 30d]."
        return [time, Setting("windows", ["all"], reason, "GUESS")]
    comment = f"Without a time column, a row's time is when it is read.{problem}"
    windows = Setting("windows", ["all"], "With a time column, try [1d, 30d].")
    return [Setting("time", "COLUMN", comment, used=False), windows]


def _time_candidates(columns: Sequence[Seen]) -> list[Seen]:
    def is_dated(column: Seen) -> bool:
        return any(_DATE.match(text) for text in column.cells.drop_null()[:1].to_pylist())

    found = [each for each in columns if not each.words & words.ANOTHER_TIME]
    found = [each for each in found if each.own_words & words.TIME or is_dated(each)]
    return sorted(
        found,
        key=lambda each: (
            bool(each.words & words.INPUT) and not each.own_words <= words.TIME | words.OF_A_PREDICTION,
            not each.own_words & words.TIME,
            bool(each.own_words & {"date", "day"}),
        ),
    )


def guess_protected(columns: Sequence[Seen]) -> list[Setting]:
    """One column for each ground of discrimination; further ones are suggested."""
    entries: list[Setting] = []
    for ground, names in words.PROTECTED.items():
        found = [entry for each in columns if each.own_words & names and (entry := _attribute(each, ground))]
        entries += [entry for entry in found if entry.used][:1]
        entries += [Setting(each.key, each.value, each.comment, used=False) for each in found if each not in entries]
    used = [entry.key for entry in entries if entry.used]
    if not used:
        comment = (
            "No column looks like a protected attribute. Name them here; if they are kept in another table, join "
            f"that with `demographics`. The columns are {listed((each.name for each in columns), 40)}."
        )
        return [Setting("protected", ["COLUMN"], comment, "MISSING", used=False)]
    comment = "Each group is compared with the best-treated one. To choose another, write {reference: VALUE}."
    pair = Setting("intersections", [used[:2]], "Also compare the groups that two attributes form.", used=False)
    return [
        Setting("protected", list({entry.key: entry for entry in entries}.values()), comment),
        *[pair] * (len(used) > 1),
    ]


def _attribute(column: Seen, ground: str) -> Setting | None:
    if ground == "age":
        # The age of an account or a car is not protected.
        if not column.own_words <= words.BESIDE_AGE | words.GROUPED:
            return None
        ages = column.levels
        if len(ages) and not column.own_words & words.GROUPED and ages[-1] > _MOST_AGE_CODES:
            if ages[0] >= 0 and ages[-1] <= _OLDEST_AGE:
                comment = f"Ages, in the groups <25, 25-45 and >=45. {column.evidence}"
                return Setting(column.name, {"bands": _AGE_BANDS}, comment, "GUESS")
            comment = f"Not all are ages; list codes such as -1 or 999 under `unknown`. {column.evidence}"
            return Setting(column.name, {"bands": _AGE_BANDS}, comment, used=False)
    if np.any(column.levels % 1):
        return None
    return Setting(column.name, {}, column.evidence, "GUESS", used=bool(column.values))
