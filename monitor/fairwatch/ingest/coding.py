"""Columns of few distinct values as small integers: groups, segments, decisions and labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairwatch.config.columns import OutcomeColumn
from fairwatch.evaluate.vocabulary import list_values
from fairwatch.groups import DEFAULT_UNKNOWN, FALSE_KEYS, TRUE_KEYS, UNKNOWN, group_key, spelling
from fairwatch.ingest.cell_text import plain
from fairwatch.plugin import InputError

MAX_CODES = 32_000
MAX_NAME_LENGTH = 200
UNREADABLE = -2

_MAX_OUTCOMES = 10_000
_SMALL_NUMBER = 128  # No more, or a negative 8-bit number read without its sign would pass for small.
# Beside a `positive` value such as "fraud", the words "none" and "unknown" are outcomes like any other.
_EMPTY_OUTCOMES = (DEFAULT_UNKNOWN - {"unknown"}) | {"na", "(null)", "undefined"}
_EMPTY_OUTCOMES |= {"#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!"}
_EMPTY_WITHOUT_POSITIVE = frozenset({"none", "unknown"})
_LETTERS = frozenset("tyfn")

Repeats: TypeAlias = NDArray[np.int64] | None
"""How many rows each entry stands for, where an engine has grouped them."""


class Distinct(NamedTuple):
    """A column as its distinct values, and each row's place among them. A null is a value too."""

    values: pa.Array
    places: NDArray[np.intp]
    counts: NDArray[np.intp]

    @classmethod
    def of(cls, column: pa.ChunkedArray, name: str, repeats: Repeats = None) -> "Distinct":
        if pa.types.is_nested(column.type):
            raise InputError(f"the column {name!r} holds {column.type}; name one value inside it")
        if pa.types.is_signed_integer(column.type) and len(column) and not column.null_count:
            numbers = column.to_numpy()
            # Read without its sign, a negative number is larger than any other of its type.
            if (highest := int(numbers.view(f"u{numbers.itemsize}").max())) < _SMALL_NUMBER:
                return cls._used(pa.array(np.arange(highest + 1)), numbers, repeats)
        if not pa.types.is_dictionary(column.type):
            simple = pa.types.is_primitive(column.type) or column.type in (pa.string(), pa.large_string())
            column = pc.dictionary_encode(column if simple else pa.chunked_array([plain(column)]))
        encoded = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        values = plain(pa.chunked_array([encoded.dictionary]))
        indices = encoded.indices
        if indices.null_count:
            indices = indices.cast(pa.int32()).fill_null(len(values))
            values = pa.concat_arrays([values, pa.nulls(1, values.type)])
        return cls._used(values, indices.to_numpy(), repeats)

    @classmethod
    def _used(cls, values: pa.Array, places: NDArray[Any], repeats: Repeats) -> "Distinct":
        index = places.astype(np.intp, copy=False)
        if len(values) == 2 and repeats is None:  # As most outcomes are, and bincount is slowest on so few.
            counts = np.array([len(index) - (second := np.count_nonzero(index)), second], np.intp)
        else:
            counts = np.bincount(index, repeats, len(values)).astype(np.intp, copy=False)
        if counts.all():
            return cls(values, index, counts)
        used = counts > 0
        return cls(values.filter(used), (np.cumsum(used) - 1)[index], counts[used])

    def for_rows(self, codes: NDArray[Any]) -> NDArray[Any]:
        """Each row's code, given each value's."""
        if len(codes) == 2:
            return np.asarray(self.places.astype(codes.dtype) * (codes[1] - codes[0]) + codes[0])
        return codes.take(self.places)

    def spellings(self) -> list[str]:
        # As a Python float, a float32 0.7 would be spelt 0.699999988.
        values = self.values.cast(pa.string()) if self.values.type == pa.float32() else self.values
        return [spelling(value) for value in values.to_pylist()]


class Named(NamedTuple):
    codes: NDArray[np.int16]
    names: tuple[str, ...]
    """The known names, and after them the new ones."""


def code_names(
    column: pa.ChunkedArray,
    name: str,
    known: Sequence[str],
    unknown: frozenset[str],
    limit: int,
    repeats: Repeats = None,
) -> Named:
    """Give each group a code. A new group takes its commonest spelling, and keeps it."""
    distinct = Distinct.of(column, name, repeats)
    # Spellings of one group are few, so this many values are too many groups; it spares a look at each.
    if len(distinct.counts) > 20 * limit:
        raise _too_many(name, len(distinct.counts), limit)
    spellings = [text[:MAX_NAME_LENGTH] for text in distinct.spellings()]
    keys = [group_key(text) for text in spellings]
    if (count := len(set(keys) - unknown)) > limit:
        raise _too_many(name, count, limit)
    code_of = {group_key(text): code for code, text in enumerate(known)}
    names = list(known)
    for at in sorted(range(len(keys)), key=lambda at: (-distinct.counts[at], spellings[at])):
        if keys[at] not in code_of and keys[at] not in unknown:
            code_of[keys[at]] = len(names)
            names.append(spellings[at])
    if len(names) > MAX_CODES:
        raise _too_many(name, len(names), MAX_CODES)
    codes = np.array([UNKNOWN if key in unknown else code_of[key] for key in keys], np.int16)
    return Named(distinct.for_rows(codes), tuple(names))


def _too_many(name: str, count: int, limit: int) -> InputError:
    return InputError(
        f"the column {name!r} has {count:,} distinct values and the limit is {limit:,}; if it holds numbers, "
        "group them with `bands`, as in [25, 45]"
    )


class Outcomes(NamedTuple):
    codes: NDArray[np.int8]
    """1, 0, UNKNOWN for an empty cell, or UNREADABLE."""
    seen: list[str]
    """The values that are not empty, the commonest first."""
    readable: int
    unreadable: int
    any_positive: bool


def _positive_keys(settings: OutcomeColumn) -> set[str]:
    return _equivalents({group_key(value) for value in settings.positive or ()})


def negatives(settings: OutcomeColumn, seen: Sequence[str]) -> list[str]:
    """Those of the values seen that are negative only because `positive` does not list them, one spelling of each."""
    positive = _positive_keys(settings)
    return list({group_key(text): text for text in seen if positive and group_key(text) not in positive}.values())


def empty_keys(settings: OutcomeColumn) -> set[str]:
    """The values that stand for no outcome."""
    positive = _positive_keys(settings)
    empty = {*_EMPTY_OUTCOMES, *map(group_key, settings.unknown), *(() if positive else _EMPTY_WITHOUT_POSITIVE)}
    return empty - positive


def code_outcomes(column: pa.ChunkedArray, settings: OutcomeColumn, role: str, repeats: Repeats = None) -> Outcomes:
    distinct = Distinct.of(column, settings.column, repeats)
    order = np.argsort(-distinct.counts, kind="stable")
    if len(order) > _MAX_OUTCOMES:
        raise _not_outcomes(settings, role, [spelling(value) for value in distinct.values[:20].to_pylist()])
    spellings = distinct.spellings()
    keys = [group_key(text) for text in spellings]
    positive, empty = _positive_keys(settings), empty_keys(settings)

    def code(key: str) -> int:
        if key in positive:
            return 1
        if key in empty:
            return UNKNOWN
        if positive:
            return 0
        return 1 if key in TRUE_KEYS else 0 if key in FALSE_KEYS else UNREADABLE

    codes = np.array([code(key) for key in keys], np.int8)
    seen = [spellings[at] for at in order if codes[at] != UNKNOWN]
    if positive and sum(_is_fraction(key) for key in set(keys) - positive) > 2:
        raise _not_outcomes(settings, role, seen)
    readable, unreadable = (int(distinct.counts[which].sum()) for which in (codes >= 0, codes == UNREADABLE))
    return Outcomes(distinct.for_rows(codes), seen, readable, unreadable, bool((codes == 1).any()))


def unreadable_outcomes(settings: OutcomeColumn, role: str, seen: list[str]) -> InputError:
    if sum(map(_is_fraction, seen)) > 2:
        return _not_outcomes(settings, role, seen)
    odd = [value for value in seen if group_key(value) not in TRUE_KEYS | FALSE_KEYS]
    return InputError(
        f"the {role} column {settings.column!r} holds values that are neither true nor false; values seen: "
        f"{list_values(list(dict.fromkeys([*odd, *seen])))}. Say which are positive with `positive` (in audit, "
        f"--{role} {settings.column}=VALUE), or list those that mean no outcome under `unknown`"
    )


def _not_outcomes(settings: OutcomeColumn, role: str, seen: list[str]) -> InputError:
    advice = "use the task `regression`" if role == "label" else "give it as the `score`, with a `threshold`"
    return InputError(
        f"the {role} column {settings.column!r} does not hold a few outcomes that `positive` could choose from; "
        f"values seen: {list_values(seen)}. If it holds numbers, {advice}"
    )


def _equivalents(keys: set[str]) -> set[str]:
    """A `positive` of 1 also matches true and yes, so that logs which spell it differently agree."""
    spellings = set[str]().union(*(each for each in (TRUE_KEYS, FALSE_KEYS) if keys & each))
    # Two letters are two codes, as in F for failed and N for not taken.
    return keys | (spellings - _LETTERS if keys & _LETTERS else spellings)


def _is_fraction(text: str) -> bool:
    try:
        return not float(text.replace(",", ".")).is_integer()
    except ValueError:
        return False
