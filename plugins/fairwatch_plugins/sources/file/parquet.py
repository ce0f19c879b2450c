"""Parquet. A file that is written again with more rows at its end is read on from where the old one ended."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import unquote
from zlib import crc32

import pyarrow as pa
import pyarrow.parquet as pq

from fairwatch.plugin import InputError
from fairwatch.plugin.columns import select_columns
from fairwatch_plugins.sources.file.content import Replaced
from fairwatch_plugins.sources.file.marks import Mark
from fairwatch_plugins.sources.file.reader import Piece, Reader, Unfinished

MAGIC = b"PAR1"
BATCH_ROWS = 1 << 20

_BATCH_BYTES = 256 << 20
_READ_BUFFER_BYTES = 4 << 20
_COMPARED_ROWS = 256
_FEW_VALUES_BYTES = 64 << 10
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetReader(Reader):
    def resume(self, mark: Mark) -> Mark | None:
        if mark.lines:
            return None
        if not mark.offset:
            return mark
        if self.job.identified and not mark.describes(self.content.found):
            return None  # Any row may have been corrected, and to read one twice does no harm.
        with _readable():
            if self._footer == mark.digest and self.content.found.size == mark.size:
                # Two files can differ in their rows and agree in every size, least and greatest value.
                return mark if self._has_same_ends(mark) else None
            if self.job.identified or self._metadata.num_rows < mark.offset:
                return None
            return mark._replace(digest=self._footer) if self._has_same_ends(mark) else None

    def pieces(self, mark: Mark) -> Generator[tuple[Piece, Mark, float], None, None]:
        with _readable():
            if self._footer != mark.digest and mark.offset:
                raise Replaced
            total = self._metadata.num_rows
            mark = mark._replace(digest=self._footer)
            if mark.offset >= total:
                yield Piece(rows=self._selected(self._schema.empty_table())), mark._replace(done=True), 1.0
                return
            last = self._rows(max(0, mark.offset - _COMPARED_ROWS), mark.offset)
            for rows in self._tables(mark.offset, self._batch_rows()):
                piece = Piece(rows=rows, locate=_locator(self.name, mark.offset))
                offset = mark.offset + rows.num_rows
                if self.job.follow:
                    if mark.offset < _COMPARED_ROWS:
                        mark = mark._replace(checks=(_digest([*last, rows], 0),))
                    last = [*last[-1:], rows] if rows.num_rows < _COMPARED_ROWS else [rows]
                    mark = mark._replace(tail=_digest(last, -1))
                mark = mark._replace(offset=offset, rows=offset, done=offset == total)
                yield piece, mark, offset / total

    @cached_property
    def _footer(self) -> int:
        raw, size = self.content.raw, self.content.found.size
        raw.seek(max(0, size - 8))
        ending = raw.read(8)
        length = int.from_bytes(ending[:4], "little")
        if self.content.compressed:
            raise InputError("it is Parquet inside a compressed file; unpack it first")
        if ending[4:] != MAGIC or length > size - 12:
            if not self.job.settled:
                raise Unfinished
            raise InputError("it is not a whole Parquet file: its footer is missing")
        raw.seek(size - 8 - length)
        return crc32(raw.read(length))

    @cached_property
    def _source(self) -> Any:
        return self.content.raw if isinstance(self.content.raw, pa.NativeFile) else pa.PythonFile(self.content.raw, "r")

    @cached_property
    def _metadata(self) -> pq.FileMetaData:
        return pq.ParquetFile(self._source).metadata

    @cached_property
    def _schema(self) -> pa.Schema:
        return self._metadata.schema.to_arrow_schema()

    @cached_property
    def _partitions(self) -> dict[str, str | None]:
        """The columns that Hive-style folders such as `day=2025-03-04/` hold in the file's stead."""
        pairs = [folder.partition("=") for folder in self.name.split("/")[:-1]]
        inside = {name.casefold() for name in self._schema.names}
        return {
            unquote(key): None if value == _NULL_PARTITION else unquote(value)
            for key, equals, value in pairs
            if key and equals and unquote(key).casefold() not in inside
        }

    @cached_property
    def _columns(self) -> list[str]:
        self._selected(self._schema.empty_table())
        paths = [name.strip().casefold() for name in self.job.wanted]

        def is_wanted(name: str) -> bool:
            return not paths or any(path == name or path.startswith((name + ".", name + "[")) for path in paths)

        return [name for name in self._schema.names if is_wanted(name.strip().casefold())]

    def _selected(self, table: pa.Table) -> pa.Table:
        for name, value in self._partitions.items():
            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), table.num_rows))
        return select_columns(table, self.job.wanted or table.column_names)

    def _chunks(self) -> list[pq.ColumnChunkMetaData]:
        group = self._metadata.row_group(0)
        chunks = [group.column(position) for position in range(group.num_columns)]
        return [
            chunk
            for chunk in chunks
            if any(f"{chunk.path_in_schema}.".startswith(f"{name}.") for name in self._columns)
        ]

    def _batch_rows(self) -> int:
        row_bytes = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in self._chunks())
        return int(
            max(
                _COMPARED_ROWS,
                min(BATCH_ROWS, _BATCH_BYTES * self._metadata.row_group(0).num_rows // max(1, row_bytes)),
            )
        )

    def _few_valued(self) -> list[str]:
        """The text columns that are stored as a small dictionary, which is far quicker to keep than to spell out."""
        return [
            chunk.path_in_schema
            for chunk in self._chunks()
            if self.job.wanted
            and chunk.path_in_schema in self._columns
            and self._schema.field(chunk.path_in_schema).type in (pa.string(), pa.large_string())
            and chunk.has_dictionary_page
            and chunk.data_page_offset - chunk.dictionary_page_offset < _FEW_VALUES_BYTES
            and chunk.total_uncompressed_size < 2 * chunk.num_values
        ]

    def _tables(self, start: int, batch_rows: int) -> Iterator[pa.Table]:
        first = 0
        while start >= (count := self._metadata.row_group(first).num_rows):
            start, first = start - count, first + 1
        file = pq.ParquetFile(
            self._source,
            metadata=self._metadata,
            read_dictionary=self._few_valued(),
            buffer_size=_READ_BUFFER_BYTES,
            pre_buffer=False,
        )
        # With dictionaries, Arrow ends a batch at each row group; small ones are gathered.
        gathered: list[pa.RecordBatch] = []
        for batch in file.iter_batches(batch_rows, range(first, file.num_row_groups), self._columns):
            if start < batch.num_rows:
                gathered.append(batch.slice(start))
            start = max(0, start - batch.num_rows)
            if 4 * sum(map(len, gathered)) >= 3 * batch_rows:
                yield self._selected(pa.Table.from_batches(gathered))
                gathered = []
        if gathered:
            yield self._selected(pa.Table.from_batches(gathered))

    def _rows(self, start: int, end: int) -> list[pa.Table]:
        tables = []
        for table in self._tables(start, 1 << 16) if start < end else ():
            tables.append(table.slice(0, end - start))
            start += table.num_rows
            if start >= end:
                break
        return [pa.concat_tables(tables)] if tables else []

    def _has_same_ends(self, mark: Mark) -> bool:
        first, last = (
            self._rows(0, min(mark.offset, _COMPARED_ROWS)),
            self._rows(max(0, mark.offset - _COMPARED_ROWS), mark.offset),
        )
        return mark.checks == (_digest(first, 0),) and mark.tail == _digest(last, -1)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"it cannot be read as Parquet: {str(error).splitlines()[0]}") from None


def _locator(name: str, passed: int) -> Callable[[int], str]:
    return lambda row: f"{name} row {passed + row + 1}"


def _digest(tables: list[pa.Table], side: int) -> int:
    """Of the first rows (side 0) or the last (side -1), however they are encoded."""
    table = pa.concat_tables(tables)
    table = table.slice(max(0, table.num_rows - _COMPARED_ROWS) if side else 0, _COMPARED_ROWS)
    columns = [column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column for column in table.columns]
    return crc32(ascii([column.to_pylist() for column in columns]).encode())
