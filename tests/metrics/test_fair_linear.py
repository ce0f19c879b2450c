"""The fair linear predictor against expected values and a general constrained solver."""

import numpy as np
import pytest
from scipy.linalg import null_space

from fairwatch.stats.fair_linear import fair_linear, group_moments
from support.data import GOLDEN_TOLERANCE, golden_cases


def sample(seed, groups=3, size=200):
    rng = np.random.default_rng(seed)
    group = np.arange(size) % groups
    inputs = rng.normal(size=(size, 3)) + group[:, None] * rng.normal(size=3) + 5
    return inputs, group, inputs @ rng.normal(size=3) + group + rng.normal(size=size)


def fit(inputs, group, outcome, weight=None):
    groups = group.max() + 1
    weight = np.ones(len(group)) if weight is None else weight
    return fair_linear(*group_moments(inputs, group, outcome, weight, groups), protected=groups)


@pytest.mark.parametrize("case", golden_cases(4))
def test_expected_values(case):
    found, expected = fair_linear(case["args"]["cov"]), case["expected"]
    assert found.coefficients == pytest.approx(expected["fair"], **GOLDEN_TOLERANCE)
    assert found.free_coefficients == pytest.approx(expected["ols"], **GOLDEN_TOLERANCE)
    assert found.price == pytest.approx(expected["price"], **GOLDEN_TOLERANCE)


@pytest.mark.parametrize("groups", [2, 3, 6])
def test_it_is_least_squares_among_predictors_without_partial_correlation(groups):
    for seed in range(20):
        inputs, group, outcome = sample(seed, groups)
        indicators = np.eye(groups)[group]
        design, given = np.c_[inputs, indicators], np.c_[np.ones(len(group)), outcome]
        unexplained = indicators - given @ np.linalg.lstsq(given, indicators)[0]
        allowed = design @ null_space(unexplained.T @ design, rcond=1e-9)
        fair, free = (columns @ np.linalg.lstsq(columns, outcome)[0] for columns in (allowed, design))
        found = fit(inputs, group, outcome)
        assert found.intercept + design @ found.coefficients == pytest.approx(fair)
        assert found.free_risk == pytest.approx(np.mean((free - outcome) ** 2))
        assert found.price == pytest.approx(np.mean((fair - outcome) ** 2) - found.free_risk)


def test_collinear_constant_and_rescaled_columns_change_nothing():
    inputs, group, outcome = sample(0)
    awkward = np.c_[inputs * [1e9, 1, 1e-9], inputs[:, 0] - 2 * inputs[:, 1], np.full(len(group), 0.1), group == 1]
    assert fit(awkward, group, outcome).price == pytest.approx(fit(inputs, group, outcome).price)


def test_weights_equal_repeated_rows():
    inputs, group, outcome = sample(1)
    weight = np.arange(len(group)) % 4 + 1
    repeated = fit(*(np.repeat(column, weight, axis=0) for column in (inputs, group, outcome)))
    assert fit(inputs, group, outcome, weight.astype(float)).coefficients == pytest.approx(repeated.coefficients)


def test_a_constant_outcome_has_no_answer():
    inputs, group, _ = sample(2)
    with pytest.raises(ValueError, match="same for everyone"):
        fit(inputs, group, np.full(len(group), 0.1))
