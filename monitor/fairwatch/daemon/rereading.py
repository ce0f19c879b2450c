"""Reads a monitor's sources afresh, for a report on days whose rows retention has deleted."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from fairwatch.daemon.fleet import Fleet, host_for
from fairwatch.daemon.runner import Runner
from fairwatch.history.meaning import Meaning
from fairwatch.plugin import InputError
from fairwatch.store.monitor import MonitorStore
from fairwatch.store.state import State


class _Scratch(State):
    """Another folder on the same engine, so that `store_memory` still holds, and with the same salt."""

    def __init__(self, state: State, folder: Path) -> None:
        self.folder, self.hasher, self._owner = folder, state.hasher, state
        self.left_attached = state.left_attached

    def connect(self) -> duckdb.DuckDBPyConnection:
        return self._owner.connect()


@contextmanager
def read_again(fleet: Fleet, runner: Runner) -> Iterator[MonitorStore]:
    """All that the sources have now. Raises InputError, with the reason, where they cannot give it."""
    for feed, source in runner.sources.items():
        if not source.replayable:
            raise InputError(f"the {source.name} source of the {feed} keeps no history")
    with runner.exclusive() as store:
        meaning = Meaning.of(store)
    # The next start empties this folder, so not even a crash leaves rows there for good.
    spill = fleet.state.folder / "spill"
    spill.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=spill) as scratch:
        state = _Scratch(fleet.state, Path(scratch))
        folder = state.monitor_folder(runner.monitor.name)
        folder.mkdir(parents=True)
        with suppress(FileNotFoundError):
            shutil.copy(runner.setup.folder / "forgotten.json", folder)
        host = host_for(fleet.loaded, fleet.registry, state)
        with closing(Runner(runner.monitor, host, stages=(), retain=False)) as reader:
            reader.ingest()
            for intake in reader.intakes.values():
                if intake.error:
                    raise InputError(intake.error)
            if Meaning.of(reader.store) != meaning:
                raise InputError("they are no longer the sources that the daemon started with")
            yield reader.store
