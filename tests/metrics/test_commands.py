"""The metrics as users reach them: from `audit`, from Python, and from a configuration."""

import numpy as np
import pandas as pd
import pytest

import fairwatch
from support.daemon import audit, once, reading, run_cli, write_config
from support.data import ADULT_PREDICTIONS


@pytest.fixture
def log(tmp_path):
    rng, group = np.random.default_rng(0), np.arange(1200) % 3
    x = rng.normal(group / 2).round(2)
    score = (1 / (1 + np.exp(-x))).round(2)
    frame = pd.DataFrame({"group": np.array(list("abc"))[group], "x": x, "score": score, "flipped": 1 - score})
    frame = frame.assign(won=rng.random(1200) < score, pay=(score + rng.random(1200)).round(2))
    frame.assign(search=np.arange(1200) // 12, branch=rng.integers(0, 4, 1200)).to_csv(
        tmp_path / "log.csv", index=False
    )
    return tmp_path / "log.csv"


@pytest.mark.parametrize(
    ("flags", "settings", "expected"),
    [
        (
            "--threshold 0.5 --label won --given branch --counterfactual flipped",
            {
                "score": {"column": "score", "threshold": 0.5},
                "label": "won",
                "given": "branch",
                "counterfactual": "flipped",
            },
            {"conditional_disparate_impact", "flip_rate", "price_of_equal_opportunity", "price_of_parity"},
        ),
        (
            "--task regression --label pay --feature x",
            {"task": "regression", "label": "pay", "features": ["x"]},
            {"standardised_mean_difference", "mean_error", "mean_squared_error", "price_of_equalized_odds"},
        ),
        ("--task ranking --query search", {"task": "ranking", "query": "search"}, {"exposure_ratio"}),
    ],
    ids=["classification", "regression", "ranking"],
)
def test_audit_and_the_daemon_give_the_same_values(log, flags, settings, expected):
    monitor = {"name": "m", "windows": ["all"], "source": {"type": "file", "path": log}, "protected": ["group"]}
    config = write_config(log.parent, monitor | {"score": "score"} | settings)
    audited, watched = (
        {(each["metric"], each["group"], each["subject"]): each["value"] for each in document["readings"]}
        for document in (audit(log, "--protected", "group", "--score", "score", *flags.split()), once(config))
    )
    assert {metric for metric, _, _ in audited} >= expected | {"wasserstein", "balanced_error_rate"}
    assert None not in audited.values()
    assert watched == pytest.approx(audited)


def test_a_limit_on_the_distance_pages_and_a_limit_on_a_feature_does_not(log):
    limits = {"wasserstein": {"p": 1, "max": 0.3, "features": {"x": {"max": 0.01}}}}
    monitor = {"name": "m", "windows": ["all"], "source": {"type": "file", "path": log}, "features": ["x"]}
    monitor |= {"protected": {"group": {"reference": "a"}}, "score": "score", "metrics": limits}
    frame = pd.read_csv(log)
    frame.assign(score=frame.score + (frame.group == "c"), x=frame.x + 5 * (frame.group == "b")).to_csv(log)
    document = once(write_config(log.parent, monitor))
    assert reading(document, "wasserstein", "b", subject="feature:x")["verdict"] == "breach"
    assert [state["group"] for state in document["monitors"][0]["alerts"]["states"] if state["firing"]] == ["c"]


def test_the_table_says_when_a_model_passes_the_flip_test_with_disparate_impact():
    flags = "--protected sex --score score_gb_nosex --threshold 0.5 --counterfactual score_gb_nosex --metric flip_rate"
    printed = " ".join(run_cli("audit", ADULT_PREDICTIONS, *flags.split()).stdout.split())
    assert "passes the flip test and still has disparate impact" in printed


def test_a_limit_on_the_distance_can_be_certified_from_the_command_line():
    flags = "--protected sex --score score_gb --metric wasserstein --set wasserstein.max=0.3"
    found = reading(audit(ADULT_PREDICTIONS, *flags.split()), "wasserstein", "Female")
    assert (found["verdict"], found["details"]["p_value"] < 1e-9) == ("pass", True)


def test_the_library_flips_the_attribute_for_a_model_that_it_is_given(log):
    def predict(frame):
        return frame.x + (frame.group == "c")

    frame = pd.read_csv(log).assign(score=predict)
    result = fairwatch.audit(frame, "group", score="score", threshold=0, counterfactual=predict, metrics=["flip_rate"])
    assert result.readings[0]["details"]["count"] == ((frame.x < 0) & (frame.x >= -1)).sum()
