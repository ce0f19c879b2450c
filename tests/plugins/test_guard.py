import sys
import threading

import pytest

from fairwatch.host.guard import Guard, PluginError
from fairwatch.plugin import InputError
from support.servers import eventually


def raising(error):
    def function():
        raise error

    return function


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError: division by zero"),
        (lambda: sys.exit(3), "raised SystemExit: 3"),
        (raising(KeyboardInterrupt()), "raised KeyboardInterrupt"),
        (raising(TimeoutError("its own")), "raised TimeoutError: its own"),
        (raising(Unprintable()), "raised Unprintable"),
        (raising(ValueError("\ud800")), r"raised ValueError: \ud800"),
        (raising(ValueError("x" * 10**6)), "raised ValueError: " + "x" * 2000),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str) else "",
)
def test_any_failure_becomes_a_short_message_and_the_next_call_runs(function, message):
    guard = Guard("mine", 30)
    with pytest.raises(PluginError) as caught:
        guard.call(function)
    assert str(caught.value) == f"plugin mine {message}"
    assert guard.call(lambda: 7) == 7


def test_a_message_for_the_user_passes_through():
    with pytest.raises(InputError, match=r"^no such table$"):
        Guard("mine", 30).call(raising(InputError("no such table")))


def test_calls_run_in_order_on_one_other_thread_which_ends_after_the_last():
    guard, seen = Guard("mine", 30), []
    futures = [guard.submit(lambda n=n: seen.append(n) or threading.current_thread()) for n in range(3)]
    (thread,) = {guard.result(future) for future in futures}
    guard.release(lambda: seen.append("last"))
    thread.join(30)
    assert seen == [0, 1, 2, "last"]
    assert not thread.is_alive()


def test_an_endless_loop_is_ended():
    guard, started, ended = Guard("mine", 0.05), threading.Event(), threading.Event()

    def spin():
        try:
            while True:
                started.set()
        finally:
            ended.set()

    future = guard.submit(spin)
    started.wait(30)
    with pytest.raises(PluginError, match=r"gave no answer within 0\.05 s"):
        guard.result(future)
    guard.release()
    assert ended.wait(30)


def test_a_blocked_plugin_gets_no_more_threads_until_it_comes_back():
    guard, started, gate = Guard("mine", 0.05), threading.Event(), threading.Lock()
    gate.acquire()
    future = guard.submit(lambda: started.set() or gate.acquire())
    started.wait(30)
    with pytest.raises(PluginError, match="gave no answer"):
        guard.result(future)
    guard.release()
    guard.timeout = 30
    with pytest.raises(PluginError, match="still stuck"):
        guard.call(lambda: 7)
    gate.release()

    def answers():
        try:
            return guard.call(lambda: 7) == 7
        except PluginError:
            return False

    eventually(answers)
