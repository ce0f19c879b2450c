"""The daemon's life: start, reload on SIGHUP, stop on SIGTERM."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib.metadata import version

from fairwatch.config.loader import LoadedConfig, load_config
from fairwatch.daemon.board import Board
from fairwatch.daemon.control import Mailbox
from fairwatch.daemon.fleet import Fleet
from fairwatch.daemon.http import HttpServer
from fairwatch.daemon.logs import Formatter, logging_to_stderr
from fairwatch.daemon.routes import Routes
from fairwatch.daemon.scheduler import Scheduler
from fairwatch.page.app import application
from fairwatch.plugin import InputError

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_CLOSE_SECONDS = 4
_EXIT_SECONDS = 8


class _Signals:
    """Handlers only set flags: they can interrupt the main thread while it holds any lock."""

    def __init__(self) -> None:
        self.stop = self.reload = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._handle)
        threading.Thread(target=self._exit_in_time, name="exit", daemon=True).start()

    def _handle(self, number: int, frame: object) -> None:
        if number == signal.SIGHUP:
            self.reload = True
        else:
            self.stop = True

    def _exit_in_time(self) -> None:
        """Python waits at exit for any thread that is stuck in a plugin. What was committed is safe without it."""
        while not self.stop:
            time.sleep(_TICK_SECONDS)
        time.sleep(_EXIT_SECONDS)
        sys.stderr.flush()
        os._exit(0)


def _set_aside_lasting_objects() -> None:
    """The collector stops every thread while it walks them, and the libraries alone have enough to delay a scrape."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def serve(
    loaded: LoadedConfig,
    on_ready: Callable[[str], object] | None = None,
    *,
    level: int = logging.INFO,
) -> None:
    """Returns after SIGTERM or SIGINT. `on_ready` is told the daemon's URL."""
    signals = _Signals()
    with logging_to_stderr(loaded, level) as formatter, ExitStack() as stack:
        fleet = Fleet(loaded)
        stack.callback(fleet.close, _CLOSE_SECONDS)
        board = Board(fleet)
        server = stack.enter_context(closing(HttpServer(loaded, Routes(board, application(fleet)))))
        log.info(
            "listening", extra={"url": server.url, "version": version("fairwatch"), "monitors": len(fleet.runners)}
        )
        if not loaded.config.listen.is_loopback and loaded.config.token is None:
            log.warning("anyone who can reach this address can read the results; set `token` to prevent that")
        scheduler = stack.enter_context(closing(Scheduler(board.families)))
        scheduler.follow(fleet.runners)
        mailbox, reloading, ready = Mailbox(fleet), threading.Thread(), False
        while not signals.stop:
            if signals.reload and not reloading.is_alive():
                signals.reload = False
                # On a thread, since it waits for the cycles of the monitors that changed.
                reloading = threading.Thread(target=_reload, args=(board, formatter), name="reload", daemon=True)
                reloading.start()
            if not ready and (ready := board.ready):
                _set_aside_lasting_objects()
                if on_ready:
                    on_ready(server.url)
            scheduler.follow(fleet.runners)
            scheduler.tick()
            mailbox.collect()
            time.sleep(_TICK_SECONDS)
        log.info("stopping")
        for runner in fleet.runners.values():
            runner.stop()


def _reload(board: Board, formatter: Formatter) -> None:
    try:
        loaded = load_config(board.fleet.loaded.path)
        formatter.secrets.append(loaded.secrets)
        with board.fleet.steady:
            board.fleet.adopt(loaded)
    except Exception as error:
        trace = None if isinstance(error, InputError) else error
        log.error("the reload failed; the old configuration stays", extra={"error": str(error)}, exc_info=trace)
        board.note_reload(succeeded=False)
    else:
        log.info("reloaded", extra={"monitors": len(board.fleet.runners)})
        board.note_reload(succeeded=True)
        _set_aside_lasting_objects()
