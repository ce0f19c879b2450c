"""The repairs that need labels: equalized odds, equal opportunity and the fair linear predictor."""

import numpy as np
import pytest
from scipy.optimize import linprog

from fairwatch import InputError
from repairs.fitted import applied, check_of, fitter_and_tallies, of_groups, plan_for, rates, unfair
from support.data import GOLDEN_TOLERANCE, golden_cases


def chances(plan, table):
    """Each row's exact probability of a positive decision."""
    steps = [plan.rule.groups[group] for group in table["group"]]
    return np.array(
        [s.chances[np.searchsorted(s.cuts, x, "right")] for s, x in zip(steps, table["score"], strict=True)]
    )


def least_risk(table, labels):
    """Over mixtures of each group's thresholds, with equal rates among people with each of these labels."""
    group, score, label = table["group"], table["score"], table["label"]
    rules = [(each, cut) for each in np.unique(group) for cut in [*np.unique(score[group == each]), np.inf]]
    accepts = np.array([(group == each) & (score >= cut) for each, cut in rules], float).T
    rows = [[owner == each for owner, _ in rules] for each in np.unique(group)]
    sums = [1] * len(rows)
    for value in labels:
        rate = [accepts[(group == each) & (label == value)].mean(axis=0) for each in np.unique(group)]
        rows += [other - rate[0] for other in rate[1:]]
    best = linprog((1 - 2 * label) @ accepts, A_eq=rows, b_eq=sums + [0] * (len(rows) - len(sums)))
    return (best.fun + label.sum()) / len(label)


@pytest.mark.parametrize(("method", "labels"), [("equalized_odds", (0, 1)), ("equal_opportunity", (1,))])
@pytest.mark.parametrize("seed", range(15))
def test_the_rule_is_fair_and_has_the_risk_of_the_linear_program(method, labels, seed):
    table = unfair(200, groups=2 + seed % 3, seed=seed, decimals=1 + seed % 2)
    accepted, label = chances(plan_for(method, table), table), table["label"]
    for value in labels:
        assert np.ptp(rates(table["group"][label == value], accepted[label == value])) < 1e-9
    assert np.abs(accepted - label).mean() == pytest.approx(least_risk(table, labels), abs=1e-9)


@pytest.mark.parametrize("case", golden_cases(5, "eo_classifier"))
def test_the_saved_rule_has_the_reference_risk(case):
    args = case["args"]
    table = {name: np.tile(values, 2) for name, values in of_groups(*args["scores"]).items()}
    positive = np.concatenate(args["labels"])
    table |= {"label": np.repeat([1, 0], len(positive)), "weight": np.concatenate([positive, 1 - positive])}
    plan = plan_for("equal_opportunity" if args.get("opportunity_only") else "equalized_odds", table)
    risk = np.average(np.abs(chances(plan, table) - table["label"]), weights=table["weight"])
    assert risk == pytest.approx(case["expected"]["risk"], **GOLDEN_TOLERANCE)


def test_equalized_odds_holds_on_new_rows():
    plan, new = plan_for("equalized_odds", unfair(60_000, 3)), unfair(60_000, 3, seed=1)
    decision = applied(plan, new).decision
    for value in (0, 1):
        own = new["label"] == value
        assert np.ptp(rates(new["group"][own], new["score"][own] >= 0.5)) > 0.2
        assert np.ptp(rates(new["group"][own], decision[own])) < 0.03


def test_rows_without_a_label_are_not_fitted_on():
    table = unfair(500)
    known = np.arange(500) % 3 > 0
    partly = {**table, "label": np.where(known, table["label"], np.nan)}
    whole = {name: values[known] for name, values in table.items()}
    assert plan_for("equalized_odds", partly).rule == plan_for("equalized_odds", whole).rule


def test_a_group_without_positives_is_left_as_it_is_and_named():
    table = unfair(600, 3)
    table["label"][table["group"] == 2] = 0
    fitter, tallies = fitter_and_tallies("equalized_odds", table)
    fitted = fitter.fit(fitter.sample(tallies))
    assert "'2' has no rows with a positive label" in fitted.notes[0]
    repaired = fitted.plan.apply(group=2, score=0.8, id=1)
    assert (repaired.decision, repaired.status) == (True, "unseen_group")


def regression(seed, rows=20_000):
    random = np.random.default_rng(seed)
    group = random.integers(3, size=rows)
    first, second = random.normal(size=(2, rows)) + [[0.5], [0.0]] * group
    label = first + second + group + random.normal(size=rows)
    return {"group": group, "first": first, "second": second, "label": label, "score": first + second + group}


def partial_correlations(prediction, table):
    def residual(values):
        return values - np.polyval(np.polyfit(table["label"], values, 1), table["label"])

    return np.abs([np.corrcoef(residual(prediction), residual(1.0 * (table["group"] == g)))[0, 1] for g in range(3)])


@pytest.mark.parametrize("features", [["first", "second"], []])
def test_the_fair_linear_prediction_is_uncorrelated_with_the_group_given_the_outcome(features):
    table = regression(0)
    plan = plan_for("fair_linear", table, task="regression", score="score", features=features)
    for rows, most in ((table, 1e-9), (regression(1), 0.03)):
        assert partial_correlations(rows["score"], rows).max() > 0.3
        prediction = plan.apply(group=rows["group"], score=rows["score"], features=rows).score
        assert partial_correlations(prediction, rows).max() < most


def test_the_stated_price_is_the_rise_in_squared_error():
    table, settings = regression(0), {"task": "regression", "score": "score", "features": ["first", "second"]}
    checked, price = check_of("fair_linear", table, **settings), plan_for("fair_linear", table, **settings).rule.price
    assert price > 0.1
    assert checked.after.mean_squared_error - checked.before.mean_squared_error == pytest.approx(price, abs=0.002)


def test_a_constant_outcome_cannot_be_predicted():
    with pytest.raises(InputError, match="nothing to predict"):
        plan_for("fair_linear", {**regression(0, 50), "label": np.ones(50)}, task="regression", score="score")
