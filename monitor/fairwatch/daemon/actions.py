"""What commands can ask of the state. Arguments and results are JSON."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from fairwatch.daemon.fleet import Fleet
from fairwatch.daemon.rereading import read_again
from fairwatch.plugin import Json
from fairwatch.report.action import report
from fairwatch.store.backup import copy_monitor, new_backup


def forget(fleet: Fleet, *, key: str, hashes: Sequence[Sequence[int]], monitors: Sequence[str]) -> Json:
    """Takes hashes, so that the id itself is never written to the state folder."""
    high, low = np.array(hashes, np.uint64).T
    deleted = {}
    for name, runner in fleet.runners.items():
        if not monitors or name in monitors:
            with runner.exclusive():
                if not all(intake.source.replayable for intake in runner.intakes.values()):
                    runner.ingest()  # Pushed rows wait outside the store until they are read.
                deleted[name] = runner.store.forget(key, {f"{key}_high": high.copy(), f"{key}_low": low.copy()})
    return {
        "deleted": deleted,
        "pushed_down": [name for name in deleted if fleet.runners[name].pushes_down],
        "orphans": [str(fleet.state.monitor_folder(name)) for name in fleet.orphans],
    }


def backup(fleet: Fleet, *, out: str) -> Json:
    with new_backup(fleet.state, Path(out)) as monitors:
        for name, runner in fleet.runners.items():
            with runner.exclusive() as store:
                store.database.checkpoint()
                copy_monitor(fleet.state.monitor_folder(name), monitors / name)
        for name in fleet.orphans:
            copy_monitor(fleet.state.monitor_folder(name), monitors / name)
        return sorted(path.name for path in monitors.iterdir())


ACTIONS: dict[str, Callable[..., Json]] = {"forget": forget, "backup": backup, "report": partial(report, read_again)}
