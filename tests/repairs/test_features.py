"""Repair of features, and the scikit-learn transformer."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import sqrtm
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fairwatch import InputError, load_repair
from fairwatch.sklearn import FeatureRepair
from repairs.fitted import check_of, impact, plan_for, rates

NAMES = ["x1", "x2"]


def crossed(rows, seed, correlations=(0.8, -0.8), shift=0.0):
    """Groups that differ in how their two features go together."""
    random = np.random.default_rng(seed)
    group = np.arange(rows) % len(correlations)
    rho = np.array(correlations)[group]
    first, noise = random.normal(size=(2, rows))
    second = rho * first + np.sqrt(1 - rho**2) * noise
    return {"id": np.arange(rows), "group": group, "x1": first + shift * group, "x2": second}


def repaired(plan, table):
    return plan.apply(group=table["group"], features=table, id=table["id"]).features


def feature_plan(table, way, method="total", **options):
    return plan_for(method, table, {"features": way, **options}, features=NAMES)


@pytest.mark.parametrize(("way", "least", "most"), [("columns", 0.55, 1), ("normal", 0, 0.05), ("discrete", 0, 0.08)])
@pytest.mark.parametrize("correlations", [(0.8, -0.8), (0.8, 0, -0.8)])
def test_joint_repair_removes_a_bias_that_repair_by_columns_leaves(way, least, most, correlations):
    plan, new = feature_plan(crossed(1800, 0, correlations), way), crossed(12_000, 1, correlations)
    assert least <= np.ptp(rates(new["group"], repaired(plan, new).prod(axis=1) > 0)) <= most


def test_repair_by_columns_gives_every_group_the_same_marginals():
    table = crossed(10_000, 0, shift=2)
    table["x2"] = 1.0 * (table["x2"] + table["group"] > 0)
    checked = check_of("total", table, {"features": "columns"}, features=NAMES)
    assert min(checked.before.feature_distances.values()) > 0.5
    assert max(checked.after.feature_distances.values()) < 0.05


def test_the_normal_map_of_two_groups_is_the_closed_form():
    table = crossed(900, 0, (0.8, -0.5, -0.5), shift=1)
    table["group"] = np.minimum(table["group"], 1)
    points = np.column_stack([table[name] / table[name].std() for name in NAMES])
    table |= dict(zip(NAMES, points.T, strict=True))
    own, other = (points[table["group"] == each] for each in (0, 1))
    root = sqrtm(np.cov(own.T, ddof=0))
    matrix = np.linalg.inv(root) @ sqrtm(root @ np.cov(other.T, ddof=0) @ root) @ np.linalg.inv(root)
    expected = own / 3 + 2 / 3 * (other.mean(axis=0) + (own - own.mean(axis=0)) @ matrix)
    assert repaired(feature_plan(table, "normal"), table)[table["group"] == 0] == pytest.approx(expected)


@pytest.mark.parametrize("way", ["columns", "normal", "discrete"])
def test_a_saved_plan_moves_one_row_as_it_moves_many(way, tmp_path):
    table = crossed(200, 0, shift=1)
    feature_plan(table, way, "random", level=0.5).save(tmp_path / "plan.json")
    plan = load_repair(tmp_path / "plan.json")
    table["x2"][3] = np.nan
    together = repaired(plan, table)
    assert np.isnan(together[3, 1])
    for row in range(10):
        alone = repaired(plan, {name: values[row] for name, values in table.items()})
        assert np.array_equal(alone, together[row], equal_nan=True)


def test_a_group_that_cannot_be_spread_out_is_named():
    table = crossed(200, 0)
    table["x2"][table["group"] == 1] = 0
    with pytest.raises(InputError, match="group '1', in which 'x2' is constant"):
        feature_plan(table, "normal")


def test_the_discrete_plan_states_its_size_limit():
    table = {"group": np.arange(40) % 20, **{f"x{at}": np.arange(40.0) for at in range(30)}}
    with pytest.raises(InputError, match="at most 450 features times groups"):
        plan_for("total", table, {"features": "discrete"}, features=list(table)[1:])


def test_the_discrete_plan_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "ot", None)
    with pytest.raises(InputError, match=r"fairwatch\[transport\]"):
        feature_plan(crossed(20, 0), "discrete")


def applicants(seed, rows=3000):
    frame = pd.DataFrame(crossed(rows, seed, (0, 0), shift=1.5))
    frame["group"] = frame["group"].map({0: "Female", 1: "Male"})
    return frame, frame["x1"] + frame["x2"] + np.random.default_rng(seed + 9).normal(size=rows) > 0.75


def test_a_pipeline_with_the_transformer_makes_fair_decisions():
    (train, label), (test, _) = applicants(0), applicants(1)
    pipeline = make_pipeline(FeatureRepair("group", id="id"), LogisticRegression()).fit(train, label)
    unrepaired = clone(pipeline).set_params(featurerepair__level=0).fit(train, label)
    assert impact(test["group"], unrepaired.predict(test)) < 0.5
    assert impact(test["group"], pickle.loads(pickle.dumps(pipeline)).predict(test)) > 0.88


def test_a_grid_search_can_choose_the_level():
    pipeline = make_pipeline(FeatureRepair("group", id="id", features="normal"), LogisticRegression())
    search = GridSearchCV(pipeline, {"featurerepair__level": [1.0, 0.0]}, cv=2, error_score="raise").fit(*applicants(0))
    assert search.best_params_ == {"featurerepair__level": 0.0}


def test_the_transformer_takes_arrays_and_names_what_it_gives():
    frame = pd.DataFrame(crossed(100, 0, shift=1))[["x1", "group", "x2"]]
    named = FeatureRepair("group", method="random", level=0.5).set_output(transform="pandas").fit_transform(frame)
    by_position = FeatureRepair(1, method="random", level=0.5).fit(frame.to_numpy())
    assert list(named.columns) == NAMES
    assert np.array_equal(by_position.transform(frame.to_numpy()[::-1]), named.to_numpy()[::-1])


def test_the_transformer_keeps_long_ids_and_missing_values():
    frame = pd.DataFrame(crossed(100, 0, shift=1)).round(1)
    frame["id"] += 2**60
    transformer = FeatureRepair("group", id="id").fit(frame)
    assert np.array_equal(transformer.transform(frame), repaired(transformer.plan_, frame))
    frame = frame.convert_dtypes()
    frame.loc[0, "x1"] = pd.NA
    assert np.isnan(transformer.transform(frame)).sum() == 1


def test_the_transformer_uses_sample_weights():
    frame, weight = pd.DataFrame(crossed(60, 0, shift=1)), np.arange(60) % 3
    weighted = FeatureRepair("group", id="id").fit(frame, sample_weight=weight)
    assert weighted.plan_.rule == FeatureRepair("group", id="id").fit(frame.loc[frame.index.repeat(weight)]).plan_.rule


def test_the_transformer_warns_of_what_it_cannot_repair():
    frame, _ = applicants(0, 100)
    with pytest.warns(UserWarning, match="'unseen_group': 100"):
        left = FeatureRepair("group", id="id").fit(frame).transform(frame.assign(group="Other"))
    assert np.array_equal(left, frame[NAMES])
    with pytest.warns(UserWarning, match="without an `id` column"):
        FeatureRepair("group").fit(frame[["group", "x1"]].round())


@pytest.mark.parametrize(("protected", "message"), [("sex", "no column 'sex'"), ("x1", "must hold numbers")])
def test_the_transformer_names_a_wrong_column(protected, message):
    with pytest.raises(InputError, match=message):
        FeatureRepair(protected).fit(applicants(0, 20)[0])
