"""Exposure in rankings: the XING list, the interval over queries, and ranks made from scores."""

from itertools import combinations

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv
import pytest

from fairwatch.stats.exposure import exposure_at, placement_p_value, ratio_interval
from support.data import GOLDEN_TOLERANCE, golden_cases, shared_data

RANKING = {"task": "ranking", "protected": {"group": {"reference": "1"}}}
XING = {"task": "ranking", "protected": {"sex": {"reference": "m"}}, "query": "query_id"}


def lists(rng, queries, length, handicap=0.0):
    """Each query has its own mix of groups and its own tilt, so candidates within one are not independent."""
    group = 1 * (rng.random((queries, length)) < rng.uniform(0.3, 0.7, (queries, 1)))
    score = rng.normal(size=group.shape) + group * rng.normal(handicap, 0.5, (queries, 1))
    return group, score, np.argsort(np.argsort(-score)) + 1.0


def sums_by_query(group, rank):
    return [[(exposure_at(rank) * (group == each)).sum(axis=1), 1.0 * (group == each).sum(axis=1)] for each in (0, 1)]


def ratio_of(own, other):
    return own[0].sum() / own[1].sum() / (other[0].sum() / other[1].sum())


def test_expected_ratio_and_p_value(measure):
    ratio, p_value = golden_cases(8)
    (reading,) = measure({"group": ratio["args"]["groups"], "rank": range(1, 11)}, "exposure_ratio", **RANKING)
    found = reading["value"], reading["details"]["p_value"]
    assert found == pytest.approx((ratio["expected"], p_value["expected"]), **GOLDEN_TOLERANCE)
    assert (reading["low"], reading["high"], reading["verdict"]) == (None, None, None)


def test_the_xing_list(measure):
    table = pyarrow.csv.read_csv(shared_data("xing.csv")).filter(
        (pc.field("query_id") == 46) & (pc.field("rank") <= 10)
    )
    table = table.append_column("label", pc.add(table["work_months"], table["education_months"]))
    plain, by_merit = measure(table, "exposure_ratio", **XING)
    assert (round(plain["value"], 6), by_merit["subject"], round(by_merit["value"], 3)) == (0.791871, "merit", 0.653)


def test_the_interval_is_that_of_resampling_whole_queries():
    rng = np.random.default_rng(0)
    group, _, rank = lists(rng, 200, 20, 0.5)
    sums = np.array(sums_by_query(group, rank))
    resampled = [ratio_of(*sums[..., rng.integers(0, 200, 200)]) for _ in range(3000)]
    assert ratio_interval(*sums, 0.05) == pytest.approx(np.quantile(resampled, [0.025, 0.975]), abs=0.003)


@pytest.mark.parametrize(("queries", "length"), [(4, 2), (5, 10), (40, 30)])
def test_the_interval_covers_parity_however_few_the_queries(queries, length):
    rng, misses = np.random.default_rng(1), 0
    for _ in range(400):
        group, _, rank = lists(rng, queries, length)
        low, high = ratio_interval(*sums_by_query(group, rank), 0.05) or (0, np.inf)
        misses += not low <= 1 <= high
    assert misses / 400 <= 0.075


def test_scores_are_ranked_within_each_query_and_a_real_handicap_is_a_breach(measure):
    group, score, rank = lists(np.random.default_rng(2), 60, 10, 2)
    data = {"group": group.ravel(), "query": np.repeat(range(60), 10)}
    by_rank, by_score = (
        measure(data | extra, "exposure_ratio", {"min": 0.8}, **RANKING)[0]
        for extra in ({"rank": rank.ravel()}, {"score": score.ravel()})
    )
    assert by_rank["value"] == pytest.approx(ratio_of(*sums_by_query(group, rank))) == by_score["value"]
    assert (by_rank["high"], by_rank["verdict"]) == (pytest.approx(by_score["high"]), "breach")


def test_candidates_of_unknown_group_keep_their_places(measure):
    rng = np.random.default_rng(5)
    group, score, rank = lists(rng, 60, 10, 1)
    unknown = rng.random(group.shape) < 0.25
    unknown[0] = True
    data = {"group": np.where(unknown, "", group.astype(str)).ravel(), "query": np.repeat(range(60), 10)}
    by_rank, by_score = (
        measure(data | extra, "exposure_ratio", **RANKING)[0]
        for extra in ({"rank": rank.ravel()}, {"score": score.ravel()})
    )
    assert by_score["value"] == pytest.approx(ratio_of(*sums_by_query(np.where(unknown, -1, group), rank)))
    assert (by_score["low"], by_score["high"]) == pytest.approx((by_rank["low"], by_rank["high"]))
    (tied,) = measure({"group": ["", "0", "1"], "score": [5, 5, 1]}, "exposure_ratio", **RANKING)
    assert tied["value"] == pytest.approx((1 + 1 / np.log2(3)) / 2 / 0.5)


def test_tied_scores_share_their_places(measure):
    (reading,) = measure({"group": [0, 1, 1], "score": [5, 5, 1]}, "exposure_ratio", **RANKING)
    shared = (1 + 1 / np.log2(3)) / 2
    assert reading["value"] == pytest.approx(shared / ((shared + 0.5) / 2))


def test_candidates_who_were_not_shown_count_with_no_exposure(measure):
    assert measure({"group": [0, 0, 1], "rank": [1, None, 3]}, "exposure_ratio", **RANKING)[0]["value"] == 1
    (reading,) = measure({"group": [0, 1], "rank": [1, None]}, "exposure_ratio", **RANKING)
    assert reading["reason"] == "nobody in 1 was shown, so there is no ratio"


def test_the_p_value_of_a_short_list_counts_every_placement():
    rng = np.random.default_rng(3)
    for count in range(1, 9):
        places = rng.permutation(exposure_at(np.arange(1.0, 10)))
        expected = np.mean([sum(each) <= places[:count].sum() + 1e-12 for each in combinations(places, count)])
        assert placement_p_value(places[:count], places[count:]) == pytest.approx(expected)


@pytest.mark.parametrize(("length", "count"), [(60, 25), (400, 30), (600, 250)])
def test_the_p_value_of_a_long_list_is_close_to_that_of_shuffling(length, count):
    rng = np.random.default_rng(4)
    places = rng.permutation(exposure_at(np.arange(1.0, length + 1)))
    shuffled = rng.permuted(np.tile(places, (4000, 1)), axis=1)[:, :count].sum(axis=1)
    expected = np.mean(shuffled <= places[:count].sum())
    assert placement_p_value(places[:count], places[count:]) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("names", ["fm", "mf"])
@pytest.mark.parametrize("order", [{"rank": range(1, 11)}, {"score": range(10, 0, -1)}])
def test_of_equally_large_groups_the_more_exposed_is_the_reference(measure, names, order):
    group = [names[rank not in (2, 4, 6, 9, 10)] for rank in range(1, 11)]
    (reading,) = measure({"group": group, **order}, "exposure_ratio", task="ranking")
    assert (reading["reference"], round(reading["value"], 6)) == (names[1], 0.791871)


def test_several_lists_are_not_taken_for_one_but_tied_ranks_are(measure):
    several = measure({"group": [0, 1, 1, 0], "rank": [1, 2, 1, 2]}, "exposure_ratio", **RANKING)[0]
    assert several["value"] is None
    assert "rank 1 occurs 2 times" in several["reason"]
    assert "`query`" in several["reason"]
    assert measure({"group": [0, 1, 1, 0], "rank": [1, 1, 3, 3]}, "exposure_ratio", **RANKING)[0]["value"] == 1
