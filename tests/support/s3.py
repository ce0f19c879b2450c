"""A real S3 server, SeaweedFS, on loopback."""

import json
import os
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pyarrow import fs

from support.servers import eventually, free_port, program, running

ACCESS_KEY = "fairwatch-tests"
SECRET_KEY = "not-a-real-secret-4e1d"


class S3Server:
    def __init__(self, port):
        self.endpoint = f"http://127.0.0.1:{port}"
        self.options = {
            "endpoint": self.endpoint,
            "region": "us-east-1",
            "access_key": ACCESS_KEY,
            "secret_key": SECRET_KEY,
        }
        """What goes under a source's `s3` key."""
        self.store = fs.S3FileSystem(
            endpoint_override=self.endpoint,
            region="us-east-1",
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            allow_bucket_creation=True,
            allow_delayed_open=True,
            request_timeout=60,
        )
        self._numbers = count()

    def new_folder(self):
        """The URL of a prefix that no test has used. One bucket holds them all, since each bucket costs volumes."""
        return f"s3://tests/{next(self._numbers)}"

    def put(self, url, data):
        with self.store.open_output_stream(url.removeprefix("s3://"), compression=None) as stream:
            stream.write(data.encode() if isinstance(data, str) else data)

    def put_folder(self, url, folder):
        for path in sorted(Path(folder).rglob("*")):
            if path.is_file():
                self.put(f"{url}/{path.relative_to(folder)}", path.read_bytes())

    def _accepts_objects(self):
        self.store.create_dir("tests")
        self.put("s3://tests/ready", "yes")
        return True


@contextmanager
def s3_server():
    weed = program("weed")
    # Without this, AWS's library asks the network whether this machine is an EC2 instance.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.TemporaryDirectory(prefix="fairwatch-s3-") as name:
        folder = Path(name)
        keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
        identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "List", "Write"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        numbers = set()
        while len(numbers) < 8:
            numbers.add(free_port())
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = dict(zip(names, numbers, strict=True))
        arguments = [weed, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        arguments += ["-s3.port.iceberg=0", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"]
        arguments += ["-master.volumeSizeLimitMB=256", "-volume.max=30", "-volume.minFreeSpace=0"]
        arguments += [f"-{flag}={port}" for flag, port in ports.items()]
        with running(arguments, folder / "weed.log", cwd=folder):
            server = S3Server(ports["s3.port"])
            eventually(server._accepts_objects, timeout=120)
            yield server
