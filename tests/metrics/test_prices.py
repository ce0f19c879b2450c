"""The prices against expected values and linear programs, and their noise floors against simulation."""

import numpy as np
import ot
import pytest
from scipy.optimize import linprog

from fairwatch.plugin import InputError
from fairwatch.stats.multipliers import multipliers
from fairwatch.stats.roc import equal_opportunity_rule, equalized_odds_rule, roc_hull
from support.data import GOLDEN_TOLERANCE, golden_cases

PRICES = ["price_of_parity", "price_of_equalized_odds", "price_of_equal_opportunity"]


def table(scores, labels=None):
    data = {"group": [f"g{at}" for at, group in enumerate(scores) for _ in group], "score": np.concatenate(scores)}
    return data if labels is None else data | {"label": np.concatenate(labels)}


def tied_scores(rng):
    return [rng.integers(1, 10, rng.integers(2, 15)) / 10 for _ in range(rng.integers(2, 5))]


def parity_by_linear_program(scores, truth):
    """Variables: the chance of each threshold in each group, then the common acceptance rate."""
    rules = [
        (at, np.mean(x >= threshold), (2 * y - 1) @ (x >= threshold))
        for at, (x, y) in enumerate(zip(scores, truth, strict=True))
        for threshold in np.append(np.unique(x), np.inf)
    ]
    owner, rate, saved = np.transpose(rules)
    own = owner == np.arange(len(scores))[:, None]
    rows = np.block([[own, np.zeros((len(own), 1))], [own * rate, -np.ones((len(own), 1))]])
    fair = -linprog(-np.r_[saved, 0], A_eq=rows, b_eq=np.repeat([1, 0], len(own))).fun
    return (sum(saved[each].max() for each in own) - fair) / sum(map(len, scores))


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_expected_prices_of_parity(measure, task):
    for case in golden_cases(3, f"sp_price_{task}"):
        (reading,) = measure(table(case["args"]["groups"]), "price_of_parity", task=task)
        assert (reading["group"], reading["value"]) == (None, pytest.approx(case["expected"], **GOLDEN_TOLERANCE))


@pytest.mark.parametrize("case", golden_cases(5))
def test_expected_prices_of_equal_error_rates(measure, case):
    scores, labels = case["args"]["scores"], case["args"]["labels"]
    metric = PRICES[2] if case["args"].get("opportunity_only") else PRICES[1]
    (reading,) = measure(table(scores, None if labels == scores else labels), metric)
    found = [reading["value"], *(reading["details"][key] for key in ("fair_error", "free_error", "tpr"))]
    expected = [case["expected"][key] for key in ("price", "risk", "free_risk", "tpr")]
    assert found == pytest.approx(expected, **GOLDEN_TOLERANCE)
    assert reading["details"]["basis"] == ("scores" if labels == scores else "labels")


def test_the_price_of_parity_is_that_of_a_linear_program(measure):
    rng = np.random.default_rng(0)
    for _ in range(25):
        scores = tied_scores(rng)
        labels = [1.0 * (rng.random(len(x)) < x) for x in scores]
        for basis, truth in (("scores", scores), ("labels", labels)):
            (reading,) = measure(table(scores, labels), "price_of_parity", {"basis": basis})
            assert reading["value"] == pytest.approx(parity_by_linear_program(scores, truth), abs=1e-9)


def test_the_regression_price_adds_up_the_distances_between_pairs(measure):
    rng = np.random.default_rng(1)
    for _ in range(20):
        scores = [group * 50 + 1e6 for group in tied_scores(rng)]
        people = sum(map(len, scores))
        pairs = sum(len(x) * len(y) * ot.wasserstein_1d(x, y, p=2) for x in scores for y in scores) / 2
        (reading,) = measure(table(scores), "price_of_parity", task="regression")
        assert reading["value"] == pytest.approx(pairs / people**2)


def test_labels_show_when_repair_lowers_the_error_of_a_biased_regression(measure):
    truth = np.arange(100.0)
    (reading,) = measure(table([truth - 2, truth + 2], [truth, truth]), "price_of_parity", task="regression")
    assert (reading["value"], reading["details"]["on_labels"]) == pytest.approx((4, -4))


@pytest.mark.parametrize(("shift", "price", "vacuous"), [(0.1, 0.0005, False), (1, 0.0469, True)])
def test_the_bound_stands_beside_the_exact_price_and_is_marked_where_vacuous(measure, shift, price, vacuous):
    rng = np.random.default_rng(2)
    noise = rng.normal(size=20_000)
    scores = [1 / (1 + np.exp(-2 * (noise + side * shift / 2))) for side in (-1, 1)]
    (reading,) = measure(table(scores, [1 * (rng.random(len(x)) < x) for x in scores]), "price_of_parity")
    details = reading["details"]
    assert reading["value"] == pytest.approx(price, rel=0.06)
    assert details["bound"] == pytest.approx(np.sqrt(2 * ot.wasserstein_1d(*scores, p=2)))
    assert details["bound_vacuous"] is vacuous
    assert details["on_labels"] == pytest.approx(price, abs=0.005)


def test_nested_curves_give_the_known_multipliers_whoever_is_the_reference(measure):
    levels = (np.arange(2000) + 0.5) / 2000
    for reference, theta in (("g1", 0.25), ("g0", -0.25)):
        protected = {"group": {"reference": reference}}
        (reading,) = measure(table([0.25 + levels / 2, levels]), PRICES[1], protected=protected)
        found = [reading["details"][key] for key in ("fair_error", "tpr", "fpr", "theta0", "theta1")]
        assert found == pytest.approx([0.375, 0.625, 0.375, theta, theta], abs=1e-3)
        assert reading["details"]["theta_groups"][1] == reference


@pytest.mark.parametrize("fit", [equalized_odds_rule, equal_opportunity_rule])
def test_the_multipliers_close_the_duality_gap(fit):
    rng = np.random.default_rng(3)
    for _ in range(150):
        scores = tied_scores(rng)[:2]
        hulls, people = [roc_hull(x, x, 1 - x) for x in scores], sum(map(len, scores))
        rule = fit(hulls)
        theta0, theta1 = multipliers(hulls, rule, equal_fpr=fit is equalized_odds_rule)
        dual = sum(
            np.min(
                (h.positives * (1 - h.tpr) + h.negatives * h.fpr) / people + sign * (theta1 * h.tpr - theta0 * h.fpr)
            )
            for sign, h in zip((-1, 1), hulls, strict=True)
        )
        assert dual == pytest.approx(rule.risk, abs=1e-7)


def test_the_linear_price_is_that_of_the_known_model_and_ignores_collinear_features(measure):
    first, group, noise = (axis.ravel() for axis in np.meshgrid(*[[-1.0, 1.0]] * 3))
    data = {"group": group, "x": first, "twice": 2 * first, "label": first + group + noise, "score": first}
    for features, collinear in ((["x"], 0), (["x", "twice"], 1), ([], 0)):
        (reading,) = measure(data, PRICES[1], task="regression", features=features)
        assert (reading["value"], reading["details"]["collinear_inputs"]) == (pytest.approx(0.2), collinear)
    assert reading["details"]["slopes"] == [{"input": "score", "slope": pytest.approx(1.2)}]
    assert reading["details"]["intercepts"] == pytest.approx({"-1": -0.6, "1": 0.6})


@pytest.mark.parametrize("metric", PRICES[1:])
def test_a_group_without_negatives_gives_a_reason(measure, metric):
    (reading,) = measure(table([[0.2, 0.7], [0.3, 0.8]], [[0, 1], [1, 1]]), metric)
    assert (reading["verdict"], reading["reason"]) == ("undefined", "g1 has no negative labels")


def test_a_small_group_without_negatives_is_left_out_and_not_named(measure):
    rng = np.random.default_rng(4)
    scores = [rng.random(50), rng.random(60)]
    labels = [1 * (rng.random(len(x)) < x) for x in scores]
    (reading,) = measure(table([*scores, [0.5]], [*labels, [1]]), PRICES[1])
    assert reading["value"] == measure(table(scores, labels), PRICES[1])[0]["value"]
    assert (reading["details"]["groups_left_out"], reading["rows"]) == (1, 110)
    assert "left out" in reading["sentence"]
    assert "g2" not in str(reading)


@pytest.mark.parametrize("metric", PRICES)
def test_scores_that_are_no_probabilities_are_never_priced_as_if_they_were(measure, metric):
    data = table([[1, 5, 9], [2, 3, 4]])
    assert "not probabilities" in measure(data, metric)[0]["reason"]
    with pytest.raises(InputError, match="probabilities"):
        measure(data, metric, score={"column": "score", "threshold": 5})


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(100, 100), (2000, 4000), (30, 300, 3000), (150,) * 10])
@pytest.mark.parametrize("digits", [1, 9])
@pytest.mark.parametrize("basis", ["scores", "labels", "regression"])
def test_groups_that_do_not_differ_seldom_rise_above_the_noise_floor(measure, sizes, digits, basis):
    rng, above = np.random.default_rng(5), []
    settings = {"metrics": {name: {"basis": basis} for name in PRICES}}
    if basis == "regression":
        settings = {"metrics": PRICES[:2], "task": basis}
    for _ in range(100):
        scores = [rng.beta(2, 3, size).round(digits) for size in sizes]
        readings = measure(table(scores, [1 * (rng.random(len(x)) < x) for x in scores]), **settings)
        above.append([reading["details"]["above_noise"] for reading in readings])
    assert np.mean(above, axis=0).max() <= 0.15


def test_a_real_difference_rises_above_the_noise_floor_and_chance_does_not(measure):
    rng = np.random.default_rng(6)
    for shape, expected in ((2, False), (6, True)):
        scores = [rng.beta(2, 3, 3000), rng.beta(shape, 3, 3000)]
        readings = measure(table(scores, [1 * (rng.random(3000) < x) for x in scores]), metrics=PRICES)
        assert [(r["value"] > 0, r["details"]["above_noise"]) for r in readings] == [(True, expected)] * 3
        assert all(r["details"]["unit"] and r["details"]["assumption"] in r["sentence"] for r in readings)


@pytest.mark.parametrize("shape", [(2, 18), (18, 2)])
def test_the_noise_floor_holds_where_one_outcome_is_rare(measure, shape):
    rng, above = np.random.default_rng(7), []
    for _ in range(30):
        scores = [rng.beta(*shape, 3000) for _ in range(2)]
        readings = measure(table(scores, [1 * (rng.random(3000) < x) for x in scores]), metrics=PRICES[1:])
        above.append([reading["details"]["above_noise"] for reading in readings])
    assert np.mean(above, axis=0).max() <= 0.2


def test_a_label_that_runs_against_the_score_gives_a_reason_and_a_useless_score_a_price(measure):
    rng = np.random.default_rng(8)
    chances = [rng.beta(2, 2, 1000) * scale for scale in (0.7, 1)]
    defaulted = [1 * (rng.random(1000) > x) for x in chances]
    scores = [300 + 550 * x for x in chances]
    for reading in measure(table(scores, defaulted), metrics=PRICES):
        assert (reading["value"], reading["reason"][:32]) == (None, "the label runs against the score")
    (from_scores,) = measure(table(chances, defaulted), PRICES[0])
    assert "on_labels" not in from_scores["details"]
    assert "runs against the score" in from_scores["sentence"]
    shuffled = [rng.permutation(each) for each in defaulted]
    assert all(reading["value"] is not None for reading in measure(table(scores, shuffled), metrics=PRICES))
