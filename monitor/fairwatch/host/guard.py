"""Runs a plugin's code on a thread of its own, so that it can raise, exit or hang without harm to the caller."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from fairwatch.host.readings import Nonsense
from fairwatch.plugin import InputError

T = TypeVar("T")

_LONGEST_MESSAGE = 2000

# Threads that all compute only fight over Python's lock, and a scrape waits behind each of them. So calls take turns,
# and one that is slow or hangs loses its turn and goes on beside the next.
_TURN = threading.Lock()
_TURN_SECONDS = 0.05


class PluginError(Exception):
    """A plugin raised, hung or returned nonsense."""

    def __init__(self, plugin: str, problem: str) -> None:
        super().__init__(f"plugin {plugin} {problem}")
        self.plugin = plugin
        self.problem = problem


class Guard:
    """Calls one plugin under a deadline. All calls up to `release` run on the same thread, in order."""

    def __init__(self, plugin: str, timeout: float, *, max_hung: int = 1) -> None:
        self.plugin = plugin
        self.timeout = timeout
        self._max_hung = max_hung
        self._hung: list[threading.Thread] = []
        self._thread: threading.Thread | None = None
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    def call(self, function: Callable[[], T]) -> T:
        """Run one function and give the thread up. An InputError passes through; any other failure is a PluginError."""
        try:
            with _TURN:
                future = self.submit(function)
                wait([future], min(_TURN_SECONDS, self.timeout))
            return self.result(future)
        finally:
            self.release()

    def submit(self, function: Callable[[], T]) -> Future[T]:
        if self._thread is None:
            self._hung = [thread for thread in self._hung if thread.is_alive()]
            if len(self._hung) >= self._max_hung:
                raise PluginError(self.plugin, "is still stuck in an earlier call")
            self._calls = SimpleQueue()
            self._thread = threading.Thread(target=_serve, args=(self._calls,), name=self.plugin, daemon=True)
            self._thread.start()
        future: Future[T] = Future()
        self._calls.put((function, future))
        return future

    def result(self, future: Future[T]) -> T:
        if not wait([future], self.timeout).done:
            self._abandon()
            raise PluginError(self.plugin, f"gave no answer within {self.timeout:g} s")
        error = future.exception()
        if error is None:
            return future.result()
        if isinstance(error, InputError | PluginError):
            raise error
        if isinstance(error, Nonsense):
            raise PluginError(self.plugin, f"returned nonsense: {error}") from error
        raise PluginError(self.plugin, f"raised {_describe(error)}") from error

    def release(self, last: Callable[[], object] | None = None) -> None:
        """Let the thread end once it has run what was submitted, and then `last`."""
        if self._thread is not None:
            if last is not None:
                self._calls.put((last, Future()))
            self._calls.put(None)
            self._thread = None

    def _abandon(self) -> None:
        thread = self._thread
        # The number of a thread that has ended may by now be another's.
        if thread is not None and thread.ident is not None and thread.is_alive() and thread not in self._hung:
            # Ends a loop in Python code. A thread blocked in C sees the exception only when that call returns.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))
            self._hung.append(thread)


def _describe(error: BaseException) -> str:
    """Short, valid text, whatever the exception holds: it goes into logs, JSON and pages."""
    try:
        message = str(error)[:_LONGEST_MESSAGE].encode(errors="backslashreplace").decode()
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _serve(calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]) -> None:
    while call := calls.get():
        function, future = call
        try:
            future.set_result(function())
        except BaseException as error:  # sys.exit() in a plugin must not pass for a hang.
            future.set_exception(error)
        del call, function, future  # An idle thread must not keep a batch alive.
