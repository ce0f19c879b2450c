"""Mean predictions and errors against SciPy and simulation."""

import numpy as np
import pytest
from scipy.stats import ttest_1samp, ttest_ind

from fairwatch.stats.means import Moments, standardised_difference
from fairwatch_plugins.metrics.mean_squared_error import MeanSquaredError

REGRESSION = {"task": "regression", "protected": {"group": {"reference": "b"}}}


def moments(values):
    return Moments.of(values, np.ones(len(values)))


def test_the_standardised_difference_is_cohens_d(measure):
    rng = np.random.default_rng(0)
    x, y = rng.normal(1e9, 1, 300), rng.normal(1e9 + 1, 2, 500)
    data = {"group": ["a"] * 300 + ["b"] * 500, "score": np.r_[x, y]}
    (reading,) = measure(data, "standardised_mean_difference", {"max": 0.2}, **REGRESSION)
    assert reading["value"] == pytest.approx(ttest_ind(x - 1e9, y - 1e9).statistic * np.sqrt(1 / 300 + 1 / 500))
    assert (reading["limit"], reading["verdict"]) == ({"min": -0.2, "max": 0.2}, "breach")


def test_its_interval_covers_the_truth_when_the_smaller_group_is_the_wider():
    rng, truth = np.random.default_rng(1), 1 / np.sqrt((39 * 9 + 399) / 438)
    found = [
        standardised_difference(moments(rng.normal(1, 3, 40)), moments(rng.normal(size=400)), 0.05) for _ in range(600)
    ]
    assert 0.93 <= np.mean([low <= truth <= high for _, low, high in found]) <= 0.98


def test_different_constants_have_no_standardised_difference(measure):
    data = {"group": list("aabb"), "score": [0.1, 0.1, 0.3, 0.3]}
    assert "no spread" in measure(data, "standardised_mean_difference", **REGRESSION)[0]["reason"]


def test_errors_are_prediction_minus_label_over_the_labelled_rows(measure):
    data = {"group": list("aaaab"), "score": [3, 5, 9, 100, 1], "label": [1, 6, 4, None, None]}
    signed, unlabelled = measure(data, "mean_error", **REGRESSION)
    assert (signed["value"], signed["rows"], unlabelled["reason"]) == (2, 3, "b has no labels")
    assert (signed["low"], signed["high"]) == pytest.approx(ttest_1samp([2, -1, 5], 0).confidence_interval())
    assert measure(data, "mean_squared_error", **REGRESSION)[0]["value"] == 10


def test_the_interval_of_a_mean_squared_error_covers_the_truth():
    rng, metric = np.random.default_rng(2), MeanSquaredError(MeanSquaredError.options_type())
    found = [moments(rng.normal(size=50) ** 2) for _ in range(800)]
    intervals = [metric.interval(each.mean, each.margin(0.05)) for each in found]
    assert np.mean([low <= 1 <= high for low, high in intervals]) >= 0.93


def test_far_in_the_tail_skewed_errors_need_the_cautious_margin():
    rng = np.random.default_rng(3)
    found = [moments(rng.exponential(size=60)) for _ in range(4000)]
    plain, cautious = (
        sum(abs(each.mean - 1) > each.margin(1e-3, cautious=flag) for each in found) for flag in (False, True)
    )
    assert cautious <= 4 < plain
