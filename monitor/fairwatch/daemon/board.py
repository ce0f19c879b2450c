"""What a scrape returns: each monitor's last snapshot, written out once, and the state of the process."""

import time
from importlib.metadata import version

from prometheus_client import ProcessCollector

from fairwatch.daemon.fleet import Fleet
from fairwatch.daemon.runner import Runner
from fairwatch.export.exposition import Families, family_of, joined, written
from fairwatch.export.series import monitor_samples, sample
from fairwatch.export.snapshot import MonitorSnapshot

# A source that hangs at start must not keep the daemon from serving the other monitors.
_READY_ANYWAY_SECONDS = 20


class Board:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._started = time.monotonic()
        self._reloaded_at = time.time()
        self._reload_succeeded = True
        self._version = version("fairwatch")
        self._process = ProcessCollector(registry=None)
        self._written: dict[str, tuple[MonitorSnapshot, Families]] = {}

    def note_reload(self, *, succeeded: bool) -> None:
        self._reload_succeeded = succeeded
        if succeeded:
            self._reloaded_at, self._written = time.time(), {}

    @property
    def ready(self) -> bool:
        first_cycles_done = all(runner.snapshot.time is not None for runner in self.fleet.runners.values())
        return first_cycles_done or time.monotonic() - self._started > _READY_ANYWAY_SECONDS

    def families(self, runner: Runner) -> Families:
        """Called as a cycle ends, so that a scrape finds the work done."""
        name, snapshot = runner.monitor.name, runner.snapshot
        last = self._written.get(name)
        if last is None or last[0] is not snapshot:
            samples = monitor_samples(snapshot, self.fleet.loaded.config.max_series)
            last = self._written[name] = snapshot, written(samples, {"monitor": name})
        return last[1]

    def scrape(self) -> bytes:
        own = [
            sample("build_info", 1, version=self._version),
            sample("config_last_reload_successful", self._reload_succeeded),
            sample("config_last_reload_success_timestamp_seconds", self._reloaded_at),
            *(sample("plugin_load_failed", 1, plugin=name) for name in self.fleet.registry.failures),
        ]
        process = {metric.name: family_of(metric) for metric in self._process.collect()}
        return joined([written(own, {}), process, *map(self.families, self.fleet.runners.values())])
