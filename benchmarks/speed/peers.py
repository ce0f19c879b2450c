"""Other libraries, each in an environment of its own, since their requirements conflict."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.speed.measuring import WORK, Timed, require

REQUIREMENTS = {
    "aequitas": ("aequitas==1.1.0", "pandas<3"),
    "fairlearn": ("fairlearn==0.15.0",),
    "pot": ("POT==0.9.7.post1",),
    "error_parity": ("error-parity==0.3.12", "ecos"),
    "aif360": ("aif360==0.6.1", "BlackBoxAuditing"),
}


def environment(name: str) -> Path:
    """Its Python, installed at the first use."""
    folder, wanted = WORK / "peers" / name.replace("_", "-"), " ".join(REQUIREMENTS[name])
    python, installed = folder / "bin" / "python", folder / "installed"
    if not installed.exists() or installed.read_text() != wanted:
        print(f"installing {wanted}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[name]], check=True)
        installed.write_text(wanted)
    return python


@contextmanager
def peer(name: str, rows: Mapping[str, Any]) -> Iterator[Callable[[], Timed]]:
    """Gives a function that has the peer do its job once."""
    python, script = environment(name), Path(__file__).with_name("peer_process.py")
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        data, log = Path(folder) / "rows.npz", Path(folder) / "log"
        np.savez(data, **rows)
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            log.open("w") as errors,
            subprocess.Popen([python, "-I", script, name, data], stderr=errors, **pipes) as it,
        ):

            def reply() -> str:
                line: str = it.stdout.readline()
                require(bool(line), f"{name} failed:\n{log.read_text()}")
                return line

            def run() -> Timed:
                print(file=it.stdin, flush=True)
                seconds, answer = json.loads(reply())
                return seconds, answer

            reply()
            yield run
