"""The rate metrics and their intervals against expected values, exact coverage and published figures."""

import numpy as np
import pyarrow.csv
import pytest
from scipy.stats import binom, binomtest

from fairwatch.stats.intervals import equalized_odds_interval, mover_ratio, newcombe, wilson
from support.data import ADULT_PREDICTIONS, GOLDEN_TOLERANCE, golden_cases, shared_data

INTERVALS = {
    "wilson": wilson,
    "newcombe": newcombe,
    "di_mover": mover_ratio,
    "eo_gap_interval": equalized_odds_interval,
}
NAMED = {"protected": {"group": {"reference": "b"}}}


def selected(k0, n0, k1, n1, unit=1):
    weights = [unit * count for count in (k0, n0 - k0, k1, n1 - k1)]
    return {"group": list("aabb"), "decision": [1, 0, 1, 0], "weight": weights}


@pytest.mark.parametrize("case", golden_cases(1))
def test_expected_intervals(case):
    found = INTERVALS[case["function"]](**case["args"])
    assert list(map(float, found)) == pytest.approx(case["expected"], **GOLDEN_TOLERANCE)


@pytest.mark.parametrize(("cautious", "method"), [(False, "wilson"), (True, "exact")])
def test_a_rate_has_the_interval_that_scipy_gives(cautious, method):
    for k, n in [(0, 4), (4, 4), (1, 3), (30, 100), (999, 1000)]:
        expected = binomtest(k, n).proportion_ci(0.99, method)
        assert list(map(float, wilson(k, n, 0.01, cautious=cautious))) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("alpha", "cautious", "worst_miss"), [(0.05, False, 0.07), (1e-6, True, 1e-6)])
def test_ratio_and_difference_cover_the_truth_over_all_outcomes(alpha, cautious, worst_miss):
    for n0, n1, p0, p1 in [(10, 10, 0.25, 0.5), (20, 200, 0.04, 0.05), (100, 30, 0.64, 0.8)]:
        k0, k1 = np.arange(n0 + 1)[:, None], np.arange(n1 + 1)
        chance = binom.pmf(k0, n0, p0) * binom.pmf(k1, n1, p1)
        for interval, truth in ((mover_ratio, p0 / p1), (newcombe, p0 - p1)):
            low, high = interval(k0, n0, k1, n1, alpha, cautious=cautious)
            assert chance[(low > truth) | (high < truth)].sum() <= worst_miss


@pytest.mark.parametrize("unit", [1, 0.1, 7])
def test_12_of_20_against_15_of_20_is_exactly_on_the_limit(measure, unit):
    (reading,) = measure(selected(12, 20, 15, 20, unit), "disparate_impact")
    assert (reading["value"], reading["beyond_limit"], reading["verdict"]) == (0.8, False, "undecided")


def test_0_of_4_has_a_wide_interval(measure):
    (reading,) = measure(selected(0, 4, 50, 100), "disparate_impact")
    assert (reading["value"], reading["low"], reading["verdict"]) == (0, 0, "undecided")
    assert measure(selected(0, 4, 50, 100), "selection_rate")[0]["high"] == pytest.approx(0.4899, abs=1e-4)


@pytest.mark.parametrize("hits", [0, 5])
def test_there_is_no_ratio_to_a_reference_that_gets_nothing(measure, hits):
    (reading,) = measure(selected(hits, 20, 0, 20), "disparate_impact", **NAMED)
    assert (reading["value"], reading["verdict"]) == (None, "undefined")
    assert reading["low"] == (pytest.approx(1.2932146) if hits else None)


def test_a_named_reference_can_be_the_one_who_loses(measure):
    (reading,) = measure(selected(800, 1000, 400, 1000), "disparate_impact", **NAMED)
    assert (reading["limit"], reading["verdict"]) == ({"min": 0.8, "max": 1.25}, "breach")


def test_adverse_turns_the_favourable_outcome_round_but_not_the_error_rates(measure):
    data = selected(30, 100, 50, 100) | {"label": [1, 1, 1, 1]}
    values = {r["metric"]: r["value"] for r in measure(data, adverse=True, **NAMED) if r["group"] == "a"}
    assert (values["disparate_impact"], values["parity_gap"], values["tpr_gap"]) == (1.4, 0.2, -0.2)


def test_a_group_without_positive_labels_keeps_its_other_readings(measure):
    data = {"group": list("aabbbb"), "decision": [1, 0, 1, 0, 1, 0], "label": [0, 0, 1, 1, 0, 0]}
    readings = [reading for reading in measure(data, **NAMED) if reading["group"] == "a"]
    reasons = {reading["metric"]: reading["reason"] for reading in readings if reading["value"] is None}
    assert reasons == dict.fromkeys(["true_positive_rate", "tpr_gap", "equalized_odds_gap"], "a has no positive labels")


def test_rows_without_a_label_count_only_for_selection(measure):
    data = {"group": list("aaabb"), "decision": [1, 0, 0, 1, 0], "label": [1, None, None, 1, 1]}
    found = {r["metric"]: (r["value"], r["rows"]) for r in measure(data, **NAMED) if r["group"] == "a"}
    assert (found["true_positive_rate"], found["selection_rate"]) == ((1, 1), (1 / 3, 3))


def test_compas_gives_propublicas_error_rates(measure):
    readings = measure(
        pyarrow.csv.read_csv(shared_data("compas.csv")),
        protected={"race": {"reference": "Caucasian"}},
        score={"column": "decile_score", "threshold": 5},
        label="two_year_recid",
        adverse=True,
    )
    found = {r["metric"]: r["value"] for r in readings if r["group"] == "African-American"}
    assert (found["false_positive_rate"], found["true_positive_rate"]) == (805 / 1795, 1369 / 1901)
    assert found["disparate_impact"] == pytest.approx(0.631593, abs=5e-7)


def test_adult_gives_the_known_ratio_and_gaps(measure):
    score = {"column": "score_gb", "threshold": 0.5}
    readings = measure(pyarrow.csv.read_csv(ADULT_PREDICTIONS), protected=["sex"], score=score)
    found = {reading["metric"]: reading["value"] for reading in readings if reading["group"] == "Female"}
    expected = {"disparate_impact": 0.2978, "tpr_gap": -0.0981, "fpr_gap": -0.0649, "equalized_odds_gap": 0.0981}
    assert {name: round(found[name], 4) for name in expected} == expected
