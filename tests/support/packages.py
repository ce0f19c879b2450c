"""Plugin packages that are laid out as pip would install them."""

import os
import subprocess
import sys
from textwrap import dedent

_PREAMBLE = "import sys, time\nfrom fairwatch.plugin import *\n"


def metric_code(name, measure="return [Reading(group=None, rows=1, value=1)]"):
    return dedent(f"""
        class Mine(Metric):
            name = {name!r}
            summary = "A metric"
            def needs(self, model):
                return frozenset()
            def measure(self, tally, context):
                {measure}

        @hookimpl
        def fairwatch_metrics():
            return [Mine]
    """)


def install(site, package, **modules):
    """Write a package into the folder `site`, with an entry point for each name, whose module has that code."""
    metadata = site / f"{package}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    points = "".join(f"{name} = {package}_{name}\n" for name in modules)
    (metadata / "entry_points.txt").write_text(f"[fairwatch]\n{points}")
    for name, code in modules.items():
        (site / f"{package}_{name}.py").write_text(_PREAMBLE + dedent(code))


def python_with(site, *arguments):
    """What Python prints with the packages in `site` installed. It must succeed."""
    environment = {**os.environ, "PYTHONPATH": str(site)}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout
