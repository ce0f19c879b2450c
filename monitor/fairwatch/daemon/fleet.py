"""The runners of one configuration, on one state folder."""

import logging
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Self

from fairwatch.config.loader import LoadedConfig
from fairwatch.daemon.host import Host
from fairwatch.daemon.intake import FEED_PLACES
from fairwatch.daemon.runner import Runner
from fairwatch.daemon.stage_list import STAGES
from fairwatch.host.options import under
from fairwatch.host.registry import Registry
from fairwatch.plugin import InputError, Json
from fairwatch.stages import Stage
from fairwatch.store.state import State

log = logging.getLogger(__name__)

_FIXED_UNTIL_RESTART = ("listen", "tls", "state", "store_memory", "log_format")


def make_runner(
    loaded: LoadedConfig, index: int, host: Host, stages: Sequence[type[Stage]] = STAGES, *, retain: bool = True
) -> Runner:
    """Raises InputError, with the line, for a mistake in the monitor's settings."""
    with loaded.locating(), under("monitors", index):
        settings = _without_secrets(loaded.written["monitors"][index])
        return Runner(loaded.config.monitors[index], host, stages, retain, settings)


def host_for(loaded: LoadedConfig, registry: Registry, state: State | None) -> Host:
    return Host(registry, loaded.base, state, not loaded.config.listen.is_loopback, loaded.secrets)


def _without_secrets(settings: Json, place: tuple[str, ...] = ()) -> Json:
    if place in FEED_PLACES.values():
        return {"type": settings["type"]}
    if isinstance(settings, list):
        return [_without_secrets(item, place) for item in settings]
    if isinstance(settings, dict):
        hidden = ("seed",) if place[:1] == ("repairs",) else ()
        return {key: _without_secrets(value, (*place, key)) for key, value in settings.items() if key not in hidden}
    return settings


class Fleet:
    """Locks the state folder. `runners` is replaced whole on a reload, so any thread may read it."""

    def __init__(
        self,
        loaded: LoadedConfig,
        state_folder: Path | None = None,
        *,
        stages: Sequence[type[Stage]] = STAGES,
        retain: bool = True,
    ) -> None:
        self.loaded = loaded
        self.registry = Registry.discover()
        for plugin, problem in self.registry.failures.items():
            log.error("a plugin did not load", extra={"plugin": plugin, "error": problem})
        self.state = State(state_folder or loaded.state_folder, loaded.config.store_memory)
        self.runners: dict[str, Runner] = {}
        self.steady = threading.Lock()
        """Held by a reload and by a command, which would else find its runners closed."""
        self._stages = stages
        self._retain = retain
        try:
            self.adopt(loaded)
        except BaseException:
            self.state.close()
            raise

    def adopt(self, loaded: LoadedConfig) -> None:
        """Switch to this configuration. If it has a mistake, InputError is raised and nothing changes."""
        for key in _FIXED_UNTIL_RESTART:
            if getattr(loaded.config, key) != getattr(self.loaded.config, key):
                raise InputError(f"`{key}` can change only with a restart")
        host, old = host_for(loaded, self.registry, self.state), self.runners
        fresh: dict[str, Runner] = {}
        try:
            for index, monitor in enumerate(loaded.config.monitors):
                if monitor.name not in old or old[monitor.name].monitor != monitor:
                    fresh[monitor.name] = make_runner(loaded, index, host, self._stages, retain=self._retain)
        except BaseException:
            for runner in fresh.values():
                runner.close()
            raise
        runners = {monitor.name: fresh.get(monitor.name) or old[monitor.name] for monitor in loaded.config.monitors}
        retired = {name: runner for name, runner in old.items() if runners.get(name) is not runner}
        for runner in retired.values():
            runner.stop()
        for name, runner in retired.items():
            runner.close()
            if name in runners:
                runners[name].succeed(runner)
        self.loaded, self.runners = loaded, runners
        for name in self.orphans:
            folder = str(self.state.monitor_folder(name))
            log.warning("no monitor has this name now, so nothing deletes its rows", extra={"folder": folder})

    @property
    def orphans(self) -> list[str]:
        """The monitors that have stored rows and are no longer configured."""
        return [name for name in self.state.stored_monitors() if name not in self.runners]

    def close(self, timeout: float | None = None) -> bool:
        """Returns False where a cycle was still running after `timeout` seconds."""
        for runner in self.runners.values():
            runner.stop()
        deadline = None if timeout is None else time.monotonic() + timeout
        closed = [
            runner.close(-1 if deadline is None else max(0, deadline - time.monotonic()))
            for runner in self.runners.values()
        ]
        if all(closed):
            self.state.close()
        return all(closed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()
