"""How fast the daemon takes pushed rows: until they are acknowledged, and until they are in the readings.

PYTHONPATH=tests python -m benchmarks.push_rate
"""

import argparse
import json
import tempfile
import time

import numpy as np
from benchmarks.workload import people

from support.daemon import daemon, write_config
from support.servers import eventually

MONITOR = {
    "name": "pushed",
    "every": "1s",
    "windows": ["all"],
    "source": {"type": "push"},
    "id": "id",
    "score": {"column": "score", "threshold": 0.5},
    "label": "label",
    "protected": ["sex", "region"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--requests", type=int, default=500)
    parser.add_argument("--rows", type=int, default=1000, help="in each request")
    options, numbers = parser.parse_args(), np.random.default_rng(0)
    total = options.requests * options.rows
    bodies = [json.dumps(people(numbers, first, options.rows)).encode() for first in range(0, total, options.rows)]
    with tempfile.TemporaryDirectory() as folder, daemon(write_config(folder, MONITOR)) as running:
        began, cpu_before = time.monotonic(), running.value("process_cpu_seconds_total")
        for body in bodies:
            running.get("/api/v1/push/pushed", data=body)
        print(f"{total / (time.monotonic() - began):,.0f} rows a second acknowledged")
        eventually(lambda: running.value("fairwatch_window_rows") == total, timeout=600)
        print(f"{total / (time.monotonic() - began):,.0f} rows a second in the readings")
        print(
            f"{total / (running.value('process_cpu_seconds_total') - cpu_before):,.0f} rows a second of processor time"
        )


if __name__ == "__main__":
    main()
