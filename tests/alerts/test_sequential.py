import numpy as np
import pytest
from scipy.stats import binom

from fairwatch.stats.sequential import BETS, capital_path, fading_sums, log_e_values, mean_capital, refutes
from support.data import golden_cases


def test_a_bet_returns_what_the_reference_implementation_gives():
    counts, terms = (1, 6, 7, 14), {"ratio": 0.8, "tolerance": 0}
    assert np.exp(log_e_values(counts, 0.4, mirrored=False, **terms)[2]) == pytest.approx(1.20139732957)
    assert np.exp(log_e_values(counts, 0.4, mirrored=True, **terms)[2]) == pytest.approx(0.809392529239)
    assert np.exp(log_e_values(counts, 0.4, ratio=1, tolerance=0.1, mirrored=False)[2]) == pytest.approx(1.22504463109)


@pytest.mark.parametrize("case", golden_cases(7, "monitor"))
def test_the_capital_follows_the_reference_implementation_up_to_its_first_alert(case):
    arguments = case["args"]
    n0, k0, n1, k1 = np.array(arguments["buckets"], float).T
    hits, totals = (fading_sums(np.zeros(()), column, 0.99)[:-1] for column in (k1, n1))
    returns = log_e_values(
        (k0, n0, k1, n1),
        (hits + 0.5) / (totals + 1),
        ratio=arguments.get("tau", 0.8),
        tolerance=arguments.get("delta", 0),
        mirrored=False,
    )
    returns = np.minimum(returns / arguments.get("cluster", 1), np.log(arguments.get("cap", np.inf)))
    stakes = np.where(n0 > 0, -np.log(arguments["a_fire"]), -np.inf)
    statistic = mean_capital(capital_path(np.full(BETS, -1e4), stakes, returns)[1:]) * arguments["a_fire"]
    expected, firing = zip(*case["expected"], strict=True)
    alert = firing.index(True) + 1
    assert statistic[:alert] == pytest.approx(expected[:alert])


def enumerated(n0, p0, n1, p1):
    k0, k1 = np.arange(n0 + 1.0)[:, None], np.arange(n1 + 1.0)
    return (k0, n0, k1, n1), binom.pmf(k0, n0, p0) * binom.pmf(k1, n1, p1)


@pytest.mark.parametrize("mirrored", [False, True])
def test_no_bet_is_favourable_at_the_limit_whatever_the_guess(mirrored):
    rng = np.random.default_rng(1)
    for _ in range(100):
        ratio, tolerance = [(0.8, 0), (0.5, 0), (1, 0.1), (1.25, 0.25)][rng.integers(4)]
        p1 = rng.uniform(tolerance / ratio, 1)
        counts, chance = enumerated(rng.integers(1, 40), ratio * p1 - tolerance, rng.integers(1, 40), p1)
        returns = log_e_values(counts, rng.random(), ratio=ratio, tolerance=tolerance, mirrored=mirrored)
        assert (np.exp(returns) * chance[..., None]).sum(axis=(0, 1)).max() <= 1 + 1e-12


@pytest.mark.parametrize("alpha", [1e-3, 1e-7])
def test_the_window_test_keeps_its_level_far_in_the_tail(alpha):
    for n0, n1 in [(30, 30), (30, 600), (600, 30), (200, 200)]:
        for ratio, tolerance in [(0.8, 0), (1.25, 0), (1, 0.1), (1, -0.1)]:
            refuted = refutes(enumerated(n0, 0.5, n1, 0.5)[0], ratio=ratio, tolerance=tolerance, alpha=alpha)
            for p1 in (0.03, 0.11, 0.5, 0.79, 0.89, 0.99):
                if 0 < (p0 := ratio * p1 - tolerance) < 1:
                    assert enumerated(n0, p0, n1, p1)[1][refuted].sum() <= alpha
    assert refutes((60, 300, 350, 700), ratio=0.8, tolerance=0, alpha=alpha)


def test_fading_sums_equal_the_plain_recursion_over_many_blocks():
    values, expected = np.random.default_rng(0).random(500), [3.0]
    for value in values:
        expected.append(0.8 * expected[-1] + value)
    assert fading_sums(np.array(3.0), values, 0.8) == pytest.approx(expected)
