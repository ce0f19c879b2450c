"""A private PostgreSQL server on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pytest

from support.servers import eventually, free_port, program

PASSWORD = "pg-s3cret-Zq81"


class Postgres:
    def __init__(self, folder):
        self._psycopg = pytest.importorskip("psycopg")
        self._programs = Path(program("initdb", *map(str, Path("/usr/lib/postgresql").glob("*/bin")))).resolve().parent
        # PostgreSQL refuses to run as root.
        self._account = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
        self._folder = folder
        self._process = None
        self.port = free_port()
        (folder / "password").write_text(PASSWORD)
        if self._account:
            for path in (folder, folder / "password"):
                shutil.chown(path, "postgres", "postgres")
        options = ["-D", "data", "-U", "fairwatch", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N"]
        subprocess.run(
            [self._programs / "initdb", *options, "--locale=C"],
            cwd=folder,
            check=True,
            capture_output=True,
            **self._account,
        )

    def url(self, database="postgres"):
        return f"postgresql://fairwatch:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def connect(self, url=None, autocommit=True):
        return self._psycopg.connect(url or self.url(), autocommit=autocommit, connect_timeout=30)

    def new_database(self):
        """Return the URL of an empty database."""
        name = f"test_{uuid4().hex}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", "fsync=off"]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)],
                cwd=self._folder,
                stdout=log,
                stderr=log,
                **self._account,
            )
        eventually(self._accepts)

    def stop(self):
        """Stop at once, as in a crash: connections are cut, and the next start recovers from the log."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def _accepts(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        try:
            self.connect().close()
        except self._psycopg.OperationalError:
            return False
        return True


@contextmanager
def postgres_server():
    # Not under pytest's own folder, which the postgres account cannot enter.
    with tempfile.TemporaryDirectory(prefix="fairwatch-postgres-") as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
