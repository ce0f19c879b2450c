"""Reads a text file onward in blocks of whole records, whatever their format."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from zlib import crc32

from fairwatch.plugin import InputError, SetAside
from fairwatch_plugins.sources.file.content import Replaced, not_text
from fairwatch_plugins.sources.file.marks import FIRST_CHECK_BYTES, TAIL_BYTES, TELLING_ROWS, Mark
from fairwatch_plugins.sources.file.reader import Piece, Reader, Unfinished

MAX_LINE_BYTES = 16 << 20
MAX_RECHECKED_BYTES = 64 << 20

_STRAY_SHARE = 0.05
_NOTES = {"line_too_long": f" (longer than the limit of {MAX_LINE_BYTES >> 20} MiB)"}


class End(Enum):
    """What lies past a block."""

    MORE = auto()
    WRITER = auto()
    """Nothing yet, but a writer may be in the middle of a line."""
    NOTHING = auto()


class Rejects:
    """The bad lines of one block, by reason."""

    def __init__(self, place: str, encoding: str) -> None:
        self._place = place
        self._notes = {**_NOTES, "wrong_encoding": f" ({not_text(encoding)})"}
        self.by_reason: dict[str, SetAside] = {}

    def add(self, reason: str, line: int, note: str = "") -> None:
        first = self.by_reason.get(reason)
        where = first.where if first else f"{self._place} {line}{note or self._notes.get(reason, '')}"
        self.by_reason[reason] = SetAside(reason, where, first.count + 1 if first else 1)

    def listed(self) -> list[SetAside]:
        return list(self.by_reason.values())


class TextReader(Reader):
    longest_record = MAX_LINE_BYTES
    unit = "line"

    @abstractmethod
    def parse(self, data: bytes, mark: Mark, end: End) -> tuple[Piece, int]:
        """The rows of the whole records at the start of `data`, which begins at `mark`, and the bytes they take."""

    def prepare(self, mark: Mark) -> Mark | None:
        """Read what precedes the rows. None where that is not there yet."""
        return mark

    @property
    def may_grow(self) -> bool:
        return self.job.follow and self.content.found.store is None

    def rejects(self) -> Rejects:
        return Rejects(f"{self.name} {self.unit}", self.content.encoding)

    def locator(self, lines: Sequence[int]) -> Callable[[int], str]:
        place = f"{self.name} {self.unit}"
        return lambda row: f"{place} {lines[row]}"

    def resume(self, mark: Mark) -> Mark | None:
        head = self.content.head
        start = Mark().after(head[: mark.offset])
        if start.checks != mark.checks[: len(start.checks)]:
            return None
        if start.offset == mark.offset:
            return mark if start.digest == mark.digest else None
        found = self.content.found
        # A log that has grown in place is checked at both ends. With ids, it may be an export with corrected rows.
        is_log = found.size > mark.size and not (self.job.identified and mark.offset <= MAX_RECHECKED_BYTES)
        in_place = found.inode and found.inode == mark.inode and (is_log or mark.describes(found))
        if in_place and self._tail(mark) is not None:
            return mark
        read, before = Mark(), b""
        for chunk in self.content.chunks(0, mark.offset):
            read, before = read.after(chunk, before), chunk[-TAIL_BYTES:]
            if read.checks != mark.checks[: len(read.checks)]:
                return None
        if read.offset == mark.offset:
            return mark if read.digest == mark.digest else None
        return self._cut_back(mark, read, before)

    def _cut_back(self, mark: Mark, read: Mark, last_bytes: bytes) -> Mark | None:
        """The file is shorter than what was read, and agrees with it as far as the checks reach."""
        checked = self.content.head[: (FIRST_CHECK_BYTES << len(read.checks)) // 2 if read.checks else 0]
        titles_and_blanks = max(0, mark.lines - mark.rows)
        if self.job.identified or checked.count(b"\n") - titles_and_blanks < TELLING_ROWS:
            return None
        if not self.job.settled:
            raise Unfinished
        rows = read.lines - titles_and_blanks
        return read._replace(rows=rows, header=mark.header, mid_line=not last_bytes.endswith(b"\n"))

    def _tail(self, mark: Mark) -> bytes | None:
        length = min(mark.offset, TAIL_BYTES)
        tail = self.content.read(mark.offset - length, length) if length else b""
        return tail if len(tail) == length and crc32(tail) == mark.tail else None

    def pieces(self, mark: Mark) -> Generator[tuple[Piece, Mark, float], None, None]:
        if (before := self._tail(mark)) is None:
            raise Replaced
        head = self.content.head
        if (b"\0" in head[:4] and any(head[:4])) or head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError(f"it is {not_text(self.content.encoding)}")
        if (prepared := self.prepare(mark)) is None:
            yield Piece(), mark._replace(done=self.job.settled and not self.content.cut_short), 1.0
            self._refuse_cut_short()
            return
        mark = prepared
        old_mac = b"\n" not in head and b"\r" in head[:-1]
        pending, overlong = b"", False
        for chunk, end in self._chunks_and_ends(mark.offset):
            pending += chunk
            data = pending.replace(b"\r", b"\n") if old_mac else pending
            if overlong or (len(data) > self.longest_record and b"\n" not in data[: self.longest_record + 1]):
                piece = Piece() if overlong else self._too_long(mark)
                used = data.find(b"\n") + 1 or len(data)
                overlong = data[used - 1 : used] != b"\n"
                mark, before = self._past(mark, pending[:used], data[:used], before)
                pending, data = pending[used:], data[used:]
                yield piece, mark, self.content.share_read
            piece, used = self.parse(data, mark, end)
            self._refuse_other_encoding(piece, mark)
            mark, before = self._past(mark, pending[:used], data[:used], before)
            mark, pending = mark._replace(rows=mark.rows + piece.rows.num_rows), pending[used:]
            if end is End.NOTHING and pending.strip() and self.unit == "line":
                unfinished = SetAside("unfinished_line", f"{self.name} line {mark.lines + 1}")
                piece = replace(piece, set_aside=[*piece.set_aside, unfinished])
            done = end is not End.MORE and not self.content.cut_short and (not pending or end is End.NOTHING)
            yield piece, mark._replace(done=done), self.content.share_read
        self._refuse_cut_short()

    def _refuse_cut_short(self) -> None:
        if self.content.cut_short and self.job.settled:
            raise InputError("its compressed data stops short; the file was not written or copied to its end")

    @staticmethod
    def _past(mark: Mark, stored: bytes, data: bytes, before: bytes) -> tuple[Mark, bytes]:
        if not stored:
            return mark, before
        after = mark.after(stored, before)._replace(mid_line=not data.endswith(b"\n"))
        if after.lines == mark.lines:
            after = after._replace(lines=mark.lines + data.count(b"\n"))
        return after, (before + stored[-TAIL_BYTES:])[-TAIL_BYTES:]

    def _too_long(self, mark: Mark) -> Piece:
        rejects = self.rejects()
        rejects.add("line_too_long", mark.lines + 1)
        return Piece(set_aside=rejects.listed())

    def _chunks_and_ends(self, start: int) -> Iterator[tuple[bytes, End]]:
        chunks = self.content.chunks(start)
        chunk = next(chunks, b"")
        for following in chunks:
            yield chunk, End.MORE
            chunk = following
        written_whole = self.content.compressed or self.content.found.store is not None
        finished = (self.job.settled or written_whole) and not self.content.cut_short
        yield chunk, End.NOTHING if finished else End.WRITER

    def _refuse_other_encoding(self, piece: Piece, mark: Mark) -> None:
        """To drop each row with an accent would drop whole groups. Only a log's stray bad line is set aside."""
        for entry in piece.set_aside:
            stray = max(2, _STRAY_SHARE * piece.rows.num_rows)
            is_common = not mark.rows and entry.count > min(stray, max(1, piece.rows.num_rows))
            if entry.reason == "wrong_encoding" and (is_common or not self.job.follow):
                line = entry.where.removeprefix(self.name).partition(" (")[0].strip()
                raise InputError(f"{line} is {not_text(self.content.encoding)}")
