"""The claims of docs/remedies.md."""

import pytest
from benchmarks.remedies import MODELS, REMEDIES, adult, draw, try_remedies


@pytest.mark.slow
def test_no_remedy_comes_near_four_fifths_and_two_pass_the_flip_test(tmp_path):
    found = try_remedies(MODELS["Logistic regression"], *adult())
    assert max(outcome.high for outcome in found.values()) < 0.3
    assert [found[remedy].flips > 0 for remedy in REMEDIES] == [True, True, False, False]
    assert [found[remedy].ratio for remedy in REMEDIES[::2]] == pytest.approx([0.2313, 0.2492], abs=0.003)
    draw(dict.fromkeys(MODELS, found), 0.36, tmp_path / "plot.svg")
    assert "Balance the sample" in (tmp_path / "plot.svg").read_text()
