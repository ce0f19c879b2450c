"""Rewrites the files that are made from deploy/fairwatch.yaml: `python -m deploy.generate`."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
EXAMPLE = FOLDER / "fairwatch.yaml"
GENERATED = {"rules": FOLDER / "prometheus/rules.yml", "dashboard": FOLDER / "grafana/dashboards/fairwatch.json"}

if __name__ == "__main__":
    for command, path in GENERATED.items():
        path.write_bytes(subprocess.check_output([Path(sys.executable).with_name("fairwatch"), command, EXAMPLE]))
