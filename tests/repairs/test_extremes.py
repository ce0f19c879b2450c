"""Repairs where few people matter: outliers, rare selections and rare labels."""

import numpy as np
import pytest

from repairs.fitted import applied, check_of, impact, of_groups, plan_for, unfair


def skewed(rows):
    random = np.random.default_rng(1)
    return [1000 * np.exp(random.normal(shift, size=rows)) for shift in (0, 0.3)]


@pytest.mark.parametrize(("outliers", "value"), [(1, 1e7), (1, -1e7), (1003, 1e7)])
def test_a_compressed_plan_gives_extreme_values_to_as_many_people_as_had_them(outliers, value):
    scores = skewed(20_000)
    scores[1][:outliers] = value + np.arange(outliers)
    table, exact = of_groups(*scores), np.sort(scores).mean(axis=0)
    plan = plan_for("total", table, task="regression", score="score")
    assert plan.rule.score.rank_error > 0
    for repaired in applied(plan, table).score.reshape(2, -1):
        assert np.count_nonzero(np.abs(repaired) > 2e5) == pytest.approx(outliers, rel=0.002)
        assert repaired.mean() == pytest.approx(exact.mean(), rel=0.002)


@pytest.mark.parametrize(("method", "reached"), [("total", 1), ("geometric", 0.9)])
@pytest.mark.parametrize("adverse", [False, True])
def test_a_compressed_plan_meets_its_target_where_very_few_are_selected(method, reached, adverse):
    table = of_groups(*skewed(100_000))
    threshold = np.quantile(table["score"], 0.0007 if adverse else 0.9993)
    plan = plan_for(method, table, {"target": 0.9}, score={"column": "score", "threshold": threshold}, adverse=adverse)
    assert reached <= impact(table["group"], applied(plan, table).decision != adverse) < reached + 0.03


def test_a_rule_that_turns_almost_everyone_away_is_warned_of():
    random = np.random.default_rng(2)
    table = of_groups(*(random.beta(2, 18, 5000) * scale for scale in (0.7, 1)))
    table["label"] = 1 * (random.random(10_000) < table["score"])
    for score in ({"column": "score", "threshold": 0.12}, "score"):
        (note,) = check_of("equal_opportunity", table, score=score).notes
        assert "decides almost everyone alike" in note
        assert "minimises errors" in note


def test_a_great_change_in_the_overall_rate_is_warned_of_and_an_ordinary_one_is_not():
    table = unfair(5000)
    (note,) = check_of("equalized_odds", table, score={"column": "score", "threshold": 0.85}).notes
    assert "changes the overall rate greatly" in note
    assert not check_of("equalized_odds", table).notes
