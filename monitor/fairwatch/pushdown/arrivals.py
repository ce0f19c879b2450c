"""Which rows are new, told from counts alone: what each bucket of time holds now, less what it held at a mark.

A mark names a saved picture of the counts. The alerts save the mark with their own state, after the picture, so
wherever the process dies no row is lost or counted twice.
"""

import hashlib
import io
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairwatch.evaluate.cells import Cells
from fairwatch.store.database import Database
from fairwatch.store.monitor import Arrivals

_INDEX = "pictures"
_SPARE_PICTURES = 2
_ROUNDING = 1e-11
"""An engine adds weights in any order, so a total may move by this share of itself."""


class _Picture(NamedTuple):
    start: int
    """Earlier buckets were out of sight, so their rows are no news if they come back into it."""
    rows: Cells
    labelled: Cells

    def pack(self) -> str:
        arrays = {"start": np.array(self.start)}
        for part, cells in enumerate((self.rows, self.labelled)):
            columns = [cells.weight, cells.rows, *cells.columns.values()]
            arrays |= {f"{part}.{at}": values for at, values in enumerate(columns)}
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, **arrays)
        return b64encode(buffer.getvalue()).decode()

    @classmethod
    def unpack(cls, packed: str, names: Sequence[str]) -> "_Picture":
        parts = []
        with np.load(io.BytesIO(b64decode(packed))) as arrays:
            for part in range(2):
                weight, rows, *columns = (arrays[f"{part}.{at}"] for at in range(2 + len(names)))
                parts.append(Cells(dict(zip(names, columns, strict=True)), weight, rows))
            return cls(int(arrays["start"]), *parts)

    def mark(self, key: str) -> int:
        """The same for the same counts, and never 0."""
        digest = hashlib.sha256(f"{key} {self.start}".encode())
        for cells in (self.rows, self.labelled):
            for values in (np.array(len(cells)), cells.weight, *cells.columns.values()):
                digest.update(values.tobytes())
        return 1 + int.from_bytes(digest.digest()[:6])


def growth(before: Cells, now: Cells) -> tuple[Cells, Cells]:
    """The new people, each as a row, and the counts to compare with next time.

    A bucket brings only as many people as its total has grown by, so a corrected label or group is no news. A bucket
    that has shrunk keeps its old counts, so neither are rows that are deleted and loaded again. Growth is in weight,
    since a table of sums may raise its counts in place.
    """
    names, both = list(now.columns), Cells.joined([now, -before])
    change = replace(both, rows=np.ones(len(both))).merged(names)
    times, bucket = np.unique(change["time"], return_inverse=True)
    noise = _ROUNDING * np.bincount(np.searchsorted(times, both["time"]), np.abs(both.weight), len(times))
    net = np.bincount(bucket, change.weight, len(times))
    gains = np.where(change.weight > noise[bucket], change.weight, 0)
    gained = np.bincount(bucket, gains, len(times))
    share = np.divide(net, gained, out=np.zeros(len(times)), where=(net > noise) & (gained > 0))
    people = gains * share[bucket]
    shrunk = times[net < -noise]
    held = [now.take(~np.isin(now["time"], shrunk)), before.take(np.isin(before["time"], shrunk))]
    return replace(change, weight=people, rows=people).take(people > 0), Cells.joined(held).merged(names)


class Pictures:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._marks: dict[str, list[int]] = database.notes(_INDEX)
        """For each kind of request, the latest first."""
        self._used: dict[str, set[int]] = {}

    def arrivals(self, key: str, mark: int, start: int, rows: Cells, labelled: Cells) -> Arrivals:
        """`rows` and `labelled` are all that the engine holds from `start` on."""
        picture, saved = _Picture(start, rows, labelled), self._marks.get(key, [])
        if mark in saved:
            old = _Picture.unpack(self._database.notes(f"picture {mark}")["cells"], list(rows.columns))
            grown = [growth(was.take(was["time"] >= start), now) for was, now in zip(old[1:], picture[1:], strict=True)]
            rows, labelled = (news.take(news["time"] >= old.start) for news, _ in grown)
            picture = _Picture(start, *(held for _, held in grown))
        elif mark:
            # A metric that long failed to load has lost its picture. To miss rows is safer than to count them twice.
            rows = labelled = rows.take(np.zeros(len(rows), np.bool_))
        new = picture.mark(key)
        if new not in saved:
            self._write(key, [new, *saved], {new: picture.pack()})
        self._used.setdefault(key, set()).update((mark, new))
        return Arrivals(rows, labelled, new)

    def _write(self, key: str, marks: list[int], pictures: dict[int, str | None]) -> None:
        notes = {(f"picture {mark}", "cells"): packed for mark, packed in pictures.items()}
        with self._database.transaction():
            self._database.write_notes({**notes, (_INDEX, key): marks})
        self._marks[key] = marks

    def tidy(self) -> None:
        """After a look, drop the older pictures that it had no use for."""
        used, self._used = self._used, {}
        for key, wanted in used.items():
            if unused := [mark for mark in self._marks[key] if mark not in wanted][_SPARE_PICTURES:]:
                self._write(key, [mark for mark in self._marks[key] if mark not in unused], dict.fromkeys(unused))
