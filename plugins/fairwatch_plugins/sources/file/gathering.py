"""Gathers the rows of many small files into one batch, since each batch costs the host a transaction."""

import time
from bisect import bisect_right
from itertools import accumulate

import pyarrow as pa

from fairwatch.plugin import Batch, Json, SetAside
from fairwatch_plugins.sources.file.reader import Piece

_ENOUGH_ROWS = 50_000
_ENOUGH_BYTES = 8 << 20
_ENOUGH_SECONDS = 1.0


class Gathering:
    def __init__(self, cursor: dict[str, Json] | None = None) -> None:
        self.cursor = cursor or {}
        self._pieces: list[Piece] = []
        self._set_aside: list[SetAside] = []
        self._rows = self._bytes = 0
        self._began = time.monotonic()

    def __bool__(self) -> bool:
        return bool(self.cursor)

    @property
    def is_full(self) -> bool:
        late = time.monotonic() - self._began > _ENOUGH_SECONDS
        return self._rows >= _ENOUGH_ROWS or self._bytes >= _ENOUGH_BYTES or late

    def accepts(self, piece: Piece) -> bool:
        if not (self._rows and piece.rows.num_rows):
            return True
        return piece.rows.schema == self._pieces[0].rows.schema and piece.decimal_comma == self._pieces[0].decimal_comma

    def add(self, piece: Piece) -> None:
        self._set_aside += piece.set_aside
        if piece.rows.num_rows or (piece.rows.num_columns and not self._rows):
            if not self._rows:
                self._pieces.clear()
            self._pieces.append(piece)
            self._rows += piece.rows.num_rows
            self._bytes += piece.rows.get_total_buffer_size()

    def batch(self, progress: float) -> Batch:
        pieces = self._pieces or [Piece()]
        starts = [0, *accumulate(piece.rows.num_rows for piece in pieces[:-1])]
        locators = [piece.locate for piece in pieces]

        def locate(row: int) -> str:
            position = bisect_right(starts, row) - 1
            return locators[position](row - starts[position])

        rows = pa.concat_tables(piece.rows for piece in pieces)
        return Batch(
            rows=rows.combine_chunks() if len(pieces) > 1 else rows,
            cursor=self.cursor,
            set_aside=self._set_aside,
            locate=locate,
            decimal_comma=pieces[0].decimal_comma,
            progress=progress,
        )
