"""Runs fairwatch as a user does."""

import json
import os
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import yaml
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from fairwatch.cli import main
from support.servers import eventually, fetch, free_port, running

FAIRWATCH = [sys.executable, "-m", "fairwatch"]


def run_cli(*arguments):
    """In this process. The result has `exit_code`, `stdout` and `stderr`."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def audit(*arguments):
    result = run_cli("audit", *arguments, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def write_config(folder, *monitors, **top):
    """Writes `folder/fairwatch.yml`. Writing it again keeps its port."""
    path = Path(folder) / "fairwatch.yml"
    before = yaml.safe_load(path.read_text()) if path.exists() else {}
    settings = {"listen": before.get("listen") or f"127.0.0.1:{free_port()}", **top, "monitors": monitors}
    path.write_text(yaml.safe_dump(json.loads(json.dumps(settings, default=str)), sort_keys=False))
    return path


def once(config, exit_code=0):
    result = run_cli("run", config, "--once", "--format", "json")
    assert result.exit_code == exit_code, result.stderr
    return json.loads(result.stdout)


def reading(document, metric, group, **more):
    """The one reading that matches; by default one without a subject."""
    wanted = {"metric": metric, "group": group, "subject": None, **more}
    found = [each for each in document["readings"] if wanted.items() <= each.items()]
    assert len(found) == 1, f"{len(found)} readings match {wanted}"
    return found[0]


@dataclass
class Daemon:
    url: str
    process: Popen
    log: Path

    def get(self, path, **options):
        status, body = fetch(self.url + path, **options)
        assert status == 200, body
        return body

    def readings(self):
        return json.loads(self.get("/api/v1/readings"))

    def metrics(self):
        """The text of a scrape."""
        return self.get("/metrics")

    def series(self, name, **labels):
        """The samples of this name that have these labels; each has `labels` and `value`."""
        samples = (each for family in text_string_to_metric_families(self.metrics()) for each in family.samples)
        return [each for each in samples if each.name == name and labels.items() <= each.labels.items()]

    def value(self, name, **labels):
        """The value of the one series that matches, or None if none does."""
        found = self.series(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None


@contextmanager
def daemon(config, *, env=None, wait=True):
    """The real process, once it is ready. It is killed afterwards."""
    log, url = config.with_name("daemon.log"), f"http://{yaml.safe_load(config.read_text())['listen']}"
    with running([*FAIRWATCH, "run", config], log, env={**os.environ, **(env or {})}) as process:
        if wait:
            eventually(lambda: process.poll() is not None or fetch(f"{url}/-/ready")[0] == 200)
            assert process.poll() is None, log.read_text()
        yield Daemon(url, process, log)
