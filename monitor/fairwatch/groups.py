"""How a value becomes a group. Ingest and saved repair plans must agree on this, so it needs only NumPy."""

import json
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

UNKNOWN = -1
"""The code of a missing value."""
MAX_GROUPS = 500
INTERSECTION_JOINER = " & "

# "NA" and "None" are left out: they also name North America, Native Americans, and having no religion.
DEFAULT_UNKNOWN = frozenset({"", "nan", "null", "n/a", "<na>", "#n/a", "\\n", "?", "unknown"})
TRUE_KEYS = frozenset({"1", "true", "t", "yes", "y"})
FALSE_KEYS = frozenset({"0", "false", "f", "no", "n"})

# Padding of fixed-width fields, a zero-width space, and a byte order mark.
_INVISIBLE = " \0\u200b\ufeff"
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,30})(?:\.0+|,00?)?")
_LOOKS_LIKE_JOINER = re.compile(r'(^|\s)&(\s|$)|"')


def spelling(value: object) -> str:
    """A value as a group's name: without surrounding space, and 1.0 as 1. Null and NaN are empty."""
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFC", text).strip(_INVISIBLE).strip()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def group_key(value: object) -> str:
    """Equal for all spellings of one group: `Female` and `female `; 1, 1.0 and "01"."""
    text = unicodedata.normalize("NFKC", spelling(value))
    return str(int(text)) if _WHOLE_NUMBER.fullmatch(text) else " ".join(text.split()).casefold()


def unknown_keys(spellings: Sequence[str] | None) -> frozenset[str]:
    """The keys that mean "not known", given an attribute's `unknown` setting."""
    return DEFAULT_UNKNOWN if spellings is None else frozenset({"", *map(group_key, spellings)})


def band_names(edges: Sequence[float]) -> tuple[str, ...]:
    """`<25`, `25-45`, `>=45` for the edges 25 and 45."""
    names = [f"{edge:.15g}" for edge in edges]
    return (f"<{names[0]}", *(f"{low}-{high}" for low, high in pairwise(names)), f">={names[-1]}")


def band_of(values: ArrayLike, edges: Sequence[float]) -> NDArray[np.int16]:
    """The index of each value's band, which holds its lower edge; UNKNOWN for a value that is not finite."""
    numbers = np.asarray(values, np.float64)
    return np.where(np.isfinite(numbers), np.searchsorted(edges, numbers, side="right"), UNKNOWN).astype(np.int16)


def intersection_name(parts: Sequence[str]) -> str:
    """`Female & Black`. A part that could be mistaken for two is quoted, so distinct groups have distinct names."""
    if len(parts) == 1:
        return parts[0]
    return INTERSECTION_JOINER.join(
        json.dumps(part, ensure_ascii=False) if _LOOKS_LIKE_JOINER.search(part) else part for part in parts
    )
