"""Cycles take turns. Many at once only fight over Python's lock, hold memory and delay scrapes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    """Given in the order of asking. Work that outlasts `seconds` goes on, and no longer holds anyone up."""

    def __init__(self, at_once: int, seconds: float) -> None:
        self._at_once, self._seconds = at_once, seconds
        self._asked = self._given = 0
        self._ends: dict[int, float] = {}
        self._changed = threading.Condition()

    @contextmanager
    def take(self) -> Iterator[None]:
        with self._changed:
            ticket, self._asked = self._asked, self._asked + 1
            self._changed.wait_for(lambda: self._given == ticket)
            while len(left := self._seconds_left()) >= self._at_once:
                self._changed.wait(min(left))
            self._ends[ticket] = time.monotonic() + self._seconds
            self._given += 1
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                del self._ends[ticket]
                self._changed.notify_all()

    def _seconds_left(self) -> list[float]:
        now = time.monotonic()
        return [end - now for end in self._ends.values() if end > now]
