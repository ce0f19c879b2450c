"""Each person's own random numbers, from a keyed hash of their id.

Saved plans rely on every step here, so a change needs a new plan version. The hash is Aumasson and Bernstein's
SipHash-1-3. It is written out because no library offers a keyed hash of a whole array.
"""

import hashlib
import struct
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fairwatch.plugin.base import InputError

Hashes: TypeAlias = NDArray[np.uint64]

MAX_ID_BYTES = 1024
_MASK = 2**64 - 1
_LARGEST_EXACT_FLOAT = 2.0**53
_CHUNK = 8192  # The hash's state then stays in the processor's cache.
_POWERS_OF_TEN = np.array([10**power for power in range(1, 20)], np.uint64)
_MISSING = frozenset({"", "nan", "NaN", "None", "null", "NULL", "NA", "<NA>", "NaT"})


def key_for(seed: str) -> str:
    """The 128-bit key of a seed, in hexadecimal."""
    return hashlib.blake2b(seed.encode(), digest_size=16, person=b"fairwatch-repair").hexdigest()


def _text(value: object) -> str:
    if isinstance(value, float | np.floating | Decimal) and float(value).is_integer():
        if not isinstance(value, Decimal) and abs(float(value)) >= _LARGEST_EXACT_FLOAT:
            raise InputError(
                f"the id {value} is a float that has lost its last digits; give long ids as text or integers"
            )
        return str(int(value))
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _spellings(ids: list[Any]) -> list[bytes]:
    """One spelling for 17, 17.0, "17.0" and " 017", which a trip through a CSV file mixes up; and for a UUID."""
    texts = map(str if set(map(type, ids)) <= {str, int} else _text, ids)
    return [
        b""
        if text in _MISSING
        else (text.lower().removesuffix(".0").lstrip("0") or "0").encode("utf-8", "surrogatepass")
        for text in map(str.strip, texts)
    ]


def _siphash(key: tuple[Any, Any], words: list[Any]) -> Any:
    """The words are Python integers, or arrays of unsigned 64-bit ones."""
    a, b = key[0] ^ 0x736F6D6570736575, key[1] ^ 0x646F72616E646F6D
    c, d = key[0] ^ 0x6C7967656E657261, key[1] ^ 0x7465646279746573
    for step, word in enumerate([*words, 0, 0, 0]):
        d ^= word
        if step == len(words):
            c ^= 0xFF
        a, c = (a + b) & _MASK, (c + d) & _MASK
        b, d = ((b << 13 | b >> 51) & _MASK) ^ a, ((d << 16 | d >> 48) & _MASK) ^ c
        a, c = ((a << 32 | a >> 32) + d) & _MASK, (c + b) & _MASK
        b, d = ((b << 17 | b >> 47) & _MASK) ^ c, ((d << 21 | d >> 43) & _MASK) ^ a
        a, c = a ^ word, (c << 32 | c >> 32) & _MASK
    return a ^ b ^ c ^ d


def _refuse_long(length: int) -> None:
    if length > MAX_ID_BYTES:
        raise InputError(f"an id is {length:,} bytes long, and the limit is {MAX_ID_BYTES:,}; is that the id column?")


def _hash_text(key: tuple[int, int], text: bytes) -> int:
    _refuse_long(len(text))
    padded = text + bytes(7 - len(text) % 8) + bytes([len(text) % 256])
    return int(_siphash(key, list(struct.unpack(f"<{len(padded) // 8}Q", padded))))


def _hash_words(key: tuple[int, int], words: Hashes, lengths: Hashes) -> Hashes:
    """Row i of `words` holds eight bytes of each text from byte 8i on, with room in its last word for its length."""
    counts, hashes = lengths // 8 + 1, np.empty(len(lengths), np.uint64)
    for count in np.flatnonzero(np.bincount(counts.astype(np.intp))):
        chosen = np.flatnonzero(counts == count)
        message = words[:count].take(chosen, axis=1)
        message[-1] |= (lengths[chosen] & 0xFF) << 56
        first, second = (np.full(len(chosen), half, np.uint64) for half in key)
        hashes[chosen] = _siphash((first, second), list(message))
    return hashes


def _hash_texts(key: tuple[int, int], texts: list[bytes], lengths: Hashes) -> Hashes:
    _refuse_long(longest := int(lengths.max()))
    words = np.array(texts, f"S{8 * (longest // 8 + 1)}").view("<u8").reshape(len(texts), -1)
    return _hash_words(key, words.T, lengths)


def _hash_numbers(key: tuple[int, int], numbers: Hashes) -> Hashes:
    """The hashes of the numbers' decimal digits, without making a Python string of each."""
    lengths = _POWERS_OF_TEN.searchsorted(numbers, "right") + 1
    words = np.zeros((lengths.max() // 8 + 1, len(numbers)), np.uint64)
    for length in np.flatnonzero(np.bincount(lengths)).tolist():
        chosen = np.flatnonzero(lengths == length)
        rest, digits = numbers[chosen], np.zeros((len(words), len(chosen)), np.uint64)
        for place in reversed(range(length)):
            tens = rest // 10
            digits[place // 8] |= (rest - 10 * tens + ord("0")) << 8 * (place % 8)
            rest = tens
        words[:, chosen] = digits
    return _hash_words(key, words, lengths.astype(np.uint64))


def hash_id(key: tuple[int, int], value: object) -> int | None:
    """The hash of one id, or None where it is missing."""
    (text,) = _spellings([value])
    return _hash_text(key, text) if text else None


def hash_ids(key: tuple[int, int], ids: NDArray[Any]) -> tuple[Hashes, NDArray[np.bool_]]:
    """The hashes of many ids, and which ids are missing."""
    if ids.dtype.kind == "f" and np.all((np.abs(ids) < _LARGEST_EXACT_FLOAT) & (ids == np.round(ids))):
        ids = ids.astype(np.int64)
    hashes, missing = np.empty(len(ids), np.uint64), np.zeros(len(ids), np.bool_)
    for start in range(0, len(ids), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        if ids.dtype.kind in "iu" and ids[chunk].min() >= 0:
            hashes[chunk] = _hash_numbers(key, ids[chunk].astype(np.uint64))
            continue
        texts = _spellings(ids[chunk].tolist())
        lengths = np.fromiter(map(len, texts), np.uint64, len(texts))
        hashes[chunk], missing[chunk] = _hash_texts(key, texts, lengths), lengths == 0
    return hashes, missing


def uniform(hashed: int | Hashes, stream: int) -> Any:
    """Number `stream` of the SplitMix64 sequence that starts at a hash, as a float strictly between 0 and 1."""
    mixed = (hashed + ((stream + 1) * 0x9E3779B97F4A7C15 & _MASK)) & _MASK
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB & _MASK
    return (((mixed ^ mixed >> 31) >> 12) + 0.5) / 2**52


class Draws:
    """The numbers of a batch of people. Integer ids cannot be missing or refused, so they are hashed only on demand."""

    def __init__(self, key: tuple[int, int], ids: NDArray[Any]) -> None:
        self._key, self._ids = key, ids
        self._waiting = np.full(len(ids), ids.dtype.kind in "iu")
        self._hashes, self.missing = np.empty(len(ids), np.uint64), np.zeros(len(ids), np.bool_)
        if not self._waiting.any():
            self._hashes, self.missing = hash_ids(key, ids)

    def of(self, rows: NDArray[np.intp], stream: int) -> NDArray[np.float64]:
        new = rows[self._waiting[rows]]
        self._hashes[new], self._waiting[new] = hash_ids(self._key, self._ids[new])[0], False
        return np.asarray(uniform(self._hashes[rows], stream))


def halves(key: str) -> tuple[int, int]:
    """A hexadecimal key as the two words that the hash takes."""
    first, second = struct.unpack("<2Q", bytes.fromhex(key))
    return first, second
