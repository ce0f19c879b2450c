"""Short versions of the fault run and the soak."""

import pytest
from benchmarks import faults, soak

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_kills_of_the_daemon_and_crashes_of_the_database_lose_and_double_nothing(tmp_path):
    outcome = faults.run(tmp_path, seed=0, kills=6, chunk_rows=100)
    assert outcome.differences == []
    assert (outcome.rows, outcome.faults["crash of PostgreSQL"]) == (6000, 2)
    assert outcome.readings > 100


def test_descriptors_and_threads_stay_level_while_the_window_moves(tmp_path):
    """Memory and disk take longer than this to level off."""
    peaks = soak.run(tmp_path, cycles=80, rows=50)
    assert {"descriptors", "threads"}.isdisjoint(soak.growing(peaks))
