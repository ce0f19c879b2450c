from contextlib import ExitStack

import pytest

from fairwatch.config.loader import load_config
from fairwatch.daemon.fleet import Fleet
from support.daemon import write_config


@pytest.fixture
def start(tmp_path):
    """`start(monitor)` gives a runner without stages, after closing the one before it."""
    with ExitStack() as stack:

        def start(monitor):
            stack.close()
            fleet = stack.enter_context(Fleet(load_config(write_config(tmp_path, monitor)), stages=()))
            return fleet.runners[monitor["name"]]

        yield start
