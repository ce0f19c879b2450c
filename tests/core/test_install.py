"""fairwatch works when it is installed outside the checkout."""

import json
import os
import subprocess
import sys
import venv

import pytest

from support.daemon import reading
from support.data import ROOT
from support.logs import append, people
from support.servers import eventually, fetch, free_port, program, running


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_demo_and_audit_work_in_a_new_environment(tmp_path, origin):
    if origin == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
        package = next(tmp_path.glob("*.whl"))
    else:
        program("git")
        package = f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "env", with_pip=True)
    subprocess.run([tmp_path / "env" / "bin" / "pip", "install", "--quiet", package], check=True)
    fairwatch = tmp_path / "env" / "bin" / "fairwatch"
    outside = {"cwd": tmp_path, "env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}

    log = append(tmp_path / "log.csv", people(M=(60, 100), F=(30, 100)))
    flags = ["--protected", "sex", "--decision", "approved", "--format", "json"]
    result = subprocess.run([fairwatch, "audit", log, *flags], capture_output=True, text=True, **outside)
    assert (result.returncode, result.stderr) == (0, "")
    assert reading(json.loads(result.stdout), "disparate_impact", "F")["value"] == 0.5

    address = f"127.0.0.1:{free_port()}"
    with running([fairwatch, "demo", "--listen", address], tmp_path / "demo.log", **outside) as demo:
        eventually(lambda: "fairwatch_disparate_impact{" in fetch(f"http://{address}/metrics")[1])
        assert fetch(f"http://{address}/")[0] == 200
        demo.terminate()
        assert demo.wait(timeout=10) == 0
