"""Real programs on loopback."""

import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

import pytest

from support.data import ROOT

_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(name, *folders):
    """The path of a program, or a skip that names it. `.ci/run` puts some under .tools/bin."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], str(ROOT / ".tools" / "bin"), *folders]))
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fetch(url, data=None, headers=None, method=None):
    """Return the status and the body as text, for error statuses too."""
    try:
        with _NO_PROXY.open(urllib.request.Request(url, data, headers or {}, method=method), timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def eventually(check, timeout=60):
    """Return the first truthy result of `check`. A refused connection or failed assertion counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {timeout} s"
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
        else:
            return result


@contextmanager
def running(arguments, log, **options):
    """Run a server with its output in the file `log`, and kill it afterwards."""
    with log.open("ab") as output:
        process = subprocess.Popen([str(part) for part in arguments], stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
