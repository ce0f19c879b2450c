"""Cells that hold numbers or times as text."""

import pyarrow as pa
import pyarrow.compute as pc

MISSING_SPELLINGS = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil"]
MISSING_SPELLINGS += ["\\n", "-", "--", "–", "—", ".", "?", "missing", "unknown", "undefined"]
_LONGEST_MISSING_SPELLING = max(map(len, MISSING_SPELLINGS))
_PROBED_CELLS = 256
_STRAY_ROWS = 5
_STRAY_SHARE = 0.05


def plain(column: pa.ChunkedArray) -> pa.Array:
    """One array without dictionary or extension, where text of any layout is a large string."""
    if isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
    if pa.types.is_dictionary(column.type):
        parts = [plain(pa.chunked_array([chunk.dictionary])).take(chunk.indices) for chunk in column.chunks]
        return pa.concat_arrays(parts) if parts else pa.nulls(0)
    if column.type in (pa.string(), pa.string_view()):
        column = column.cast(pa.large_string())
    elif column.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        cells = [None if cell is None else cell.decode(errors="replace") for cell in column.to_pylist()]
        return pa.array(cells, pa.large_string())
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def trimmed(text: pa.Array) -> pa.Array:
    """Without surrounding space, and null for the usual spellings of a missing value."""
    text = pc.utf8_trim_whitespace(text)
    if (pc.min(pc.binary_length(text)).as_py() or 0) > _LONGEST_MISSING_SPELLING:
        return text
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_SPELLINGS, text.type)), None, text)


def narrowed(text: pa.Array) -> pa.Array:
    """With ASCII in place of the full-width digits and signs that East Asian keyboards type."""
    is_wide = pc.match_substring_regex(text, r"[\x{ff01}-\x{ff5e}]")
    return pc.if_else(is_wide, pc.utf8_normalize(text, "NFKC"), text) if pc.any(is_wide).as_py() else text


def are_strays(doubtful: int, readable: int, read_before: bool) -> bool:
    """Whether ambiguous cells are so few that they are set aside, since one record must not block a source."""
    return doubtful <= max(_STRAY_ROWS, _STRAY_SHARE * readable) and (read_before or doubtful < readable)


def cast_all(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The cells in that type, or None unless Arrow can read every one."""
    try:
        # Arrow words an error for each bad cell, so a hopeless column is found out on a few.
        text.slice(0, _PROBED_CELLS).cast(kind)
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def matches(text: pa.Array, pattern: str) -> pa.Array:
    """Which cells match the pattern from end to end; false for nulls."""
    return pc.match_substring_regex(text, f"(?i)^(?:{pattern})$").fill_null(False)
