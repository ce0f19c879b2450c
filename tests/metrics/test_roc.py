"""The hull method against expected values and against a linear program over every threshold."""

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

from fairwatch.stats.roc import equal_opportunity_rule, equalized_odds_rule, roc_hull
from support.data import GOLDEN_TOLERANCE, golden_cases


def hulls_of(scores, labels):
    return [roc_hull(x, np.array(y, float), 1 - np.array(y, float)) for x, y in zip(scores, labels, strict=True)]


def tied_case(seed):
    rng = np.random.default_rng(seed)
    scores = [rng.integers(1, 10, rng.integers(2, 25)) / 10 for _ in range(rng.integers(2, 6))]
    if seed % 2:
        return scores, scores
    return scores, [np.r_[0, 1, rng.random(len(x) - 2) < x[2:]] for x in scores]


def least_risk(scores, labels, *, equal_fpr):
    """Variables: the chance of each threshold in each group, then the common TPR and FPR."""
    columns = []
    for group, (x, y) in enumerate(zip(scores, labels, strict=True)):
        for threshold in np.append(np.unique(x), np.inf):
            accepted = x >= threshold
            wrong = y @ ~accepted + (1 - y) @ accepted
            columns.append((group, y @ accepted / y.sum(), (1 - y) @ accepted / (1 - y).sum(), wrong))
    owner, tpr, fpr, wrong = np.transpose(columns)
    rows, totals = [], []
    for group in range(len(scores)):
        own = owner == group
        rows += [np.r_[own, 0, 0], np.r_[own * tpr, -1, 0], np.r_[own * fpr, 0, -1] * equal_fpr]
        totals += [1, 0, 0]
    return linprog(np.r_[wrong, 0, 0], A_eq=rows, b_eq=totals).fun / sum(map(len, scores))


@pytest.mark.parametrize("case", golden_cases(5))
def test_expected_values(case):
    args = case["args"]
    fit = equal_opportunity_rule if args.get("opportunity_only") else equalized_odds_rule
    rule = fit(hulls_of(args["scores"], args["labels"]))
    found = {"risk": rule.risk, "free_risk": rule.free_risk, "price": rule.price, "tpr": rule.tpr}
    assert found | {"fpr_group0": rule.groups[0].fpr} == pytest.approx(case["expected"], **GOLDEN_TOLERANCE)


def test_the_group_with_the_better_curve_randomises():
    scores = [[0.25, 0.75], [0.1, 0.9]]
    weaker, stronger = equalized_odds_rule(hulls_of(scores, scores)).groups
    assert weaker.acceptance(scores[0]) == pytest.approx([0, 1])
    assert stronger.acceptance(scores[1]) == pytest.approx([0.1875, 0.8125])


@pytest.mark.parametrize("fit", [equalized_odds_rule, equal_opportunity_rule])
def test_the_rule_is_optimal_and_has_the_rates_that_it_claims(fit):
    for seed in range(120):
        scores, labels = tied_case(seed)
        rule = fit(hulls_of(scores, labels))
        assert rule.risk == pytest.approx(least_risk(scores, labels, equal_fpr=fit is equalized_odds_rule), abs=1e-9)
        for x, y, group in zip(scores, labels, rule.groups, strict=True):
            accepted = group.acceptance(x)
            assert accepted @ y / y.sum() == pytest.approx(rule.tpr, abs=1e-9)
            assert accepted @ (1 - y) / (1 - y).sum() == pytest.approx(group.fpr, abs=1e-9)


def test_a_long_arc_before_a_jump_still_gives_the_hull():
    share = np.linspace(0.3, 0.7, 2000)
    positives, negatives = np.r_[900, share], np.r_[0, 1 - share]
    hull = roc_hull(np.r_[0, share], positives, negatives)
    points = np.cumsum(np.c_[np.r_[0, negatives[::-1]], np.r_[0, positives[::-1]]], axis=0)
    area = ConvexHull(np.r_[points / points[-1], [[1, 0]]]).volume
    assert np.trapezoid(hull.tpr, hull.fpr) == pytest.approx(area)


def test_a_group_without_negatives_has_no_curve():
    with pytest.raises(ValueError, match="both positives and negatives"):
        roc_hull([0.2, 0.4], [1, 1], [0, 0])
