"""Transport on the line against expected values, POT and a linear program."""

import numpy as np
import ot
import pytest

from fairwatch.stats.transport import Distribution, barycenter, shares_of, transport, wasserstein
from support.data import GOLDEN_TOLERANCE, golden_cases


def weighted_sample(rng, *, whole=True):
    size = rng.integers(1, 30)
    return rng.normal(size=size).round(1), rng.integers(1, 6, size) if whole else rng.random(size) + 0.01


@pytest.mark.parametrize("case", golden_cases(2, "potential"))
def test_expected_potentials(case):
    first, second, p = Distribution.of(case["args"]["xs"]), Distribution.of(case["args"]["ys"]), case["args"]["p"]
    assert transport(first, second, p).first_potential == pytest.approx(case["expected"], **GOLDEN_TOLERANCE)
    assert transport(second, first, p).second_potential == pytest.approx(case["expected"], **GOLDEN_TOLERANCE)


@pytest.mark.parametrize("p", [1, 1.5, 2, 3])
def test_the_distance_agrees_with_pot_under_ties_and_weights(p):
    rng = np.random.default_rng(0)
    for trial in range(100):
        (x, a), (y, b) = weighted_sample(rng, whole=trial % 2), weighted_sample(rng, whole=trial % 2)
        expected = ot.wasserstein_1d(x, y, a / a.sum(), b / b.sum(), p=p)
        assert wasserstein(Distribution.of(x, a), Distribution.of(y, b), p) ** p == pytest.approx(expected)


@pytest.mark.parametrize("p", [1.5, 2, 3])
def test_potentials_are_the_duals_of_the_transport_program(p):
    rng = np.random.default_rng(1)
    for _ in range(30):
        first, second = (Distribution.of(rng.normal(size=size), rng.random(size)) for size in (7, 11))
        costs = np.abs(first.values[:, None] - second.values) ** p
        _, duals = ot.emd(first.weights / first.size, second.weights / second.size, costs, log=True)
        found = transport(first, second, p)
        assert found.cost == pytest.approx(duals["cost"])
        assert found.first_potential == pytest.approx(duals["u"] - duals["u"][0])
        assert found.second_potential == pytest.approx(duals["v"] - duals["v"][0])


def test_counts_equal_repeated_rows():
    rng = np.random.default_rng(2)
    for _ in range(50):
        (x, a), (y, b) = weighted_sample(rng), weighted_sample(rng)
        repeated = wasserstein(Distribution.of(np.repeat(x, a)), Distribution.of(np.repeat(y, b)))
        assert wasserstein(Distribution.of(x, a), Distribution.of(y, b)) == repeated


def test_equal_distributions_are_at_distance_zero_whatever_their_size_and_weights():
    for size in range(1, 200):
        values = np.arange(size)
        assert wasserstein(Distribution.of(values), Distribution.of(np.repeat(values, 3))) == 0
        assert wasserstein(Distribution.of(values), Distribution.of(values, np.full(size, 0.1))) == 0


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_distance_survives_any_unit(scale):
    first, second = Distribution.of(np.array([0, 1, 3]) * scale), Distribution.of(np.array([1, 4]) * scale)
    assert wasserstein(first, second) / scale == pytest.approx(np.sqrt(13 / 6))


def test_the_barycenter_averages_the_quantile_functions():
    assert barycenter([Distribution.of(group) for group in ([0, 2], [1, 5], [2, 8])]).values.tolist() == [1, 5]
    rng = np.random.default_rng(3)
    for _ in range(50):
        groups = [Distribution.of(*weighted_sample(rng)) for _ in range(rng.integers(1, 6))]
        levels = np.concatenate([rng.random(20), groups[0].levels, [0]])
        expected = shares_of(groups) @ [group.quantile(levels) for group in groups]
        assert barycenter(groups).quantile(levels) == pytest.approx(expected)


@pytest.mark.parametrize("count", [2, 7, 200])
def test_the_barycenter_of_many_groups_keeps_its_digits_and_its_order(count):
    rng = np.random.default_rng(count)
    groups = [Distribution.of(np.append(rng.random(rng.integers(1, 300)), -1e12)) for _ in range(count)]
    center = barycenter(groups)
    assert (np.diff(center.values) >= 0).all()
    expected = shares_of(groups) @ [group.quantile(center.levels) for group in groups]
    assert center.values == pytest.approx(expected, rel=1e-13, abs=0)
    alike = [Distribution.of(groups[0].values, groups[0].weights * size) for size in range(1, count + 1)]
    assert barycenter(alike).values.tolist() == groups[0].values.tolist()
