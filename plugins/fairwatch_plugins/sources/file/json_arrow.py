"""The quick way through JSON Lines whose records all look alike."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.json import ParseOptions, ReadOptions, read_json

from fairwatch.plugin import InputError
from fairwatch.plugin.columns import select_columns

_FEWEST_LINES = 200
_SAMPLED_LINES = 100
_BLOCK_BYTES = 2 << 20


def read_uniform(body: bytes, wanted: Sequence[str]) -> pa.Table | None:
    """One row for each line, or None wherever reading line by line could give another result."""
    count = body.count(b"\n")
    if not wanted or count < _FEWEST_LINES or not (body.startswith(b"{") and body.endswith((b"}\n", b"}\r\n"))):
        return None
    if count - 1 not in (body.count(b"}\n{"), body.count(b"}\r\n{")):
        return None
    try:
        keys: set[str] = set()
        paths = [name.strip().casefold().replace("[", ".").replace("]", "") for name in wanted]
        sample = [_pruned(json.loads(line), paths, keys) for line in body.split(b"\n", _SAMPLED_LINES)[:-1]]
        options = ParseOptions(pa.schema(pa.array(sample).type), unexpected_field_behavior="ignore")
        table = read_json(pa.BufferReader(body), ReadOptions(block_size=_BLOCK_BYTES), options)
        rows = select_columns(table, wanted)
        rows.validate(full=True)
    except (ValueError, OverflowError, RecursionError, InputError, pa.ArrowException):
        return None
    if rows.num_rows != count or any(map(_is_doubtful, rows.columns)):
        return None
    if any(json.dumps(name).encode() in body for name in wanted if "." in name and name not in keys):
        return None
    return None if any(column.null_count for column in rows.columns) and _spelt_otherwise(body, keys) else rows


def _is_doubtful(column: pa.ChunkedArray) -> bool:
    """Arrow reads a long integer among fractions as a fraction, and an id would lose digits."""
    if pa.types.is_floating(column.type):
        return bool((pc.max(pc.abs(column)).as_py() or 0) >= 2**53)
    return bool(pa.types.is_nested(column.type))


def _pruned(value: Any, paths: list[str], keys: set[str]) -> Any:
    """Only the parts of a value that lie on the wanted paths. Adds their keys to `keys`."""
    if isinstance(value, list):
        return [_pruned(item, [path.partition(".")[2] for path in paths], keys) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, child in value.items():
        step = key.strip().casefold()
        if rests := [path[len(step) + 1 :] for path in paths if path == step or path.startswith(step + ".")]:
            keys.add(key)
            kept[key] = _pruned(child, rests, keys)
    return kept


def _spelt_otherwise(body: bytes, keys: set[str]) -> bool:
    """Whether a value that Arrow missed may stand under a key in another letter case, or nested in place of dots."""
    lowered = body.lower()
    spellings = [json.dumps(key).encode() for key in keys]
    return any(b"." in key or lowered.count(key.lower()) != body.count(key) for key in spellings)
