"""Works out which file now holds the rows that each mark has passed, after any renaming, copying or rewriting."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from itertools import count

from fairwatch.plugin import InputError
from fairwatch_plugins.sources.file.listing import Found
from fairwatch_plugins.sources.file.marks import Mark
from fairwatch_plugins.sources.file.names import origins, unrotated
from fairwatch_plugins.sources.file.reader import Reader, Unfinished
from fairwatch_plugins.sources.file.text import TELLING_LINES

_RECENT_MARKS = 50

log = logging.getLogger(__name__)


class Tracker:
    """Gives each file at most one mark and each mark at most one file, by the strongest evidence first."""

    def __init__(
        self,
        marks: Mapping[str, Mark],
        listed: Mapping[str, Found],
        neighbours: Iterable[Found],
        open_reader: Callable[[Found], AbstractContextManager[Reader]],
    ) -> None:
        self._marks = marks
        self._listed = listed
        self._files = {**{found.name: found for found in neighbours}, **listed}
        self._open = open_reader
        self._loose_files = dict(self._files)
        self.unclaimed = dict(marks)
        self.pairs: dict[str, tuple[Found, Mark]] = {}
        """By the cursor's key."""
        self.copies: dict[str, str] = {}
        """Files that only repeat another, with that other's name."""
        self.faults: dict[str, Exception] = {}

    def match(self) -> None:
        for key, mark in self._marks.items():
            found = self._loose_files.get(mark.name)
            if found and not mark.gone and mark.describes(found):
                self._pair(key, found, mark)
        if not self._loose_files:
            return
        by_inode = self._index(lambda mark: mark.inode if not mark.gone else None)
        by_name = self._index(lambda mark: mark.name)
        by_family = self._index(lambda mark: unrotated(mark.name))
        by_size = self._index(lambda mark: mark.size)

        def renamed(found: Found) -> list[str]:
            keys = by_inode[found.inode] if found.inode else []
            return [key for key in keys if self._marks[key].name != found.name and self._marks[key].offset]

        def rotated(found: Found) -> list[str]:
            return [key for name in {found.name, *origins(found.name)} for key in (*by_name[name], *by_family[name])]

        def newly_rotated(found: Found) -> list[str]:
            keys = [key for name in origins(found.name) for key in by_name[name] if not self._marks[key].gone]
            return [key for key in keys if self._marks[key].offset and found.modified > self._marks[key].modified]

        self._claim(renamed)
        self._set_copies_aside()
        self._claim(newly_rotated)
        self._claim(lambda found: by_name[found.name])
        self._claim(lambda found: [key for key in rotated(found) if self._is_rotation(found, self._marks[key])])
        telling = {key: mark for key, mark in self.unclaimed.items() if (mark.lines or mark.offset) >= TELLING_LINES}
        recent = sorted(telling, key=lambda key: -telling[key].modified)[:_RECENT_MARKS]
        self._claim(
            lambda found: [
                key for key in (*by_size[found.size], *recent) if key in telling and found.name in self._listed
            ]
        )
        self._start_new(by_name)

    def _index(self, feature: Callable[[Mark], object]) -> defaultdict[object, list[str]]:
        index = defaultdict(list)
        for key, mark in self.unclaimed.items():
            index[feature(mark)].append(key)
        return index

    def _pair(self, key: str, found: Found, mark: Mark) -> None:
        self.pairs[key] = found, mark
        self.unclaimed.pop(key, None)
        del self._loose_files[found.name]

    @staticmethod
    def _is_rotation(found: Found, mark: Mark) -> bool:
        """Rows move from `a.csv` to `a.csv.1` and never back. Compression may round a file's time down."""
        return bool(mark.offset and origins(found.name)) and found.modified > mark.modified - 2 * 10**9

    def _claim(self, candidates: Callable[[Found], list[str]]) -> None:
        for found in list(self._loose_files.values()):
            keys = [key for key in dict.fromkeys(candidates(found)) if key in self.unclaimed]
            if not keys:
                continue
            keys.sort(key=lambda key: (bool(self._marks[key].gone), -self._marks[key].offset))
            try:
                with self._open(found) as reader:
                    for key in keys:
                        if (position := reader.resume(self._marks[key])) is not None:
                            self._pair(key, found, position.at(found))
                            break
            except (Unfinished, InputError, OSError) as error:
                del self._loose_files[found.name]
                if found.name in self._listed and not isinstance(error, Unfinished):
                    self.faults[found.name] = error

    def _set_copies_aside(self) -> None:
        """While a log is being copied or compressed, its rows are in two files. The copy waits for its turn."""
        for found in list(self._loose_files.values()):
            if found.name not in self._listed and not self._is_missed_rotation(found):
                continue
            for name in origins(found.name):
                if name in self._files and self._repeats(found, self._files[name]):
                    self.copies[found.name] = name
                    del self._loose_files[found.name]
                    break

    def _repeats(self, copy: Found, original: Found) -> bool:
        try:
            with self._open(copy) as first, self._open(original) as second:
                if not first.content.head or not second.content.head.startswith(first.content.head):
                    return False
                length, digest = _summary(first.content.chunks())
                return _summary(second.content.chunks(0, length)) == (length, digest)
        except (InputError, OSError):
            return False

    def _is_missed_rotation(self, found: Found) -> bool:
        """An unlisted `a.csv.1` that was written after `a.csv` was last seen holds rows that passed through it."""
        seen = [mark.modified for mark in self._marks.values() if mark.name in origins(found.name) and not mark.gone]
        return bool(seen) and found.modified > min(seen)

    def _start_new(self, by_name: Mapping[object, list[str]]) -> None:
        for found in list(self._loose_files.values()):
            if found.name in self._listed or (unrotated(found.name) != found.name and self._is_missed_rotation(found)):
                keys = (f"{found.name}#{number}" for number in count(1))
                key = next(key for key in keys if key not in self._marks and key not in self.pairs)
                self._pair(key, found, Mark().at(found))
                if any(key in self.unclaimed and not self._marks[key].gone for key in by_name[found.name]):
                    log.info("%s was truncated or rewritten, and is read from its start", found.name)


def _summary(chunks: Iterable[bytes]) -> tuple[int, bytes]:
    length, digest = 0, hashlib.sha256()
    for chunk in chunks:
        length += len(chunk)
        digest.update(chunk)
    return length, digest.digest()
