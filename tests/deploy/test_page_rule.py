"""What the page says, and when it may resolve."""

import pytest

from support.promtool import LOANS, Alert, check_rules, series

WHO = {"attribute": "sex", "group": "Female"}
LIMIT = {"metric": "disparate_impact", **WHO}
PAGE = Alert("FairnessBreach", LIMIT)
DOWN = Alert("FairwatchDown")
UP = series("cycles_total", 1)
QUIET_NEIGHBOUR = series("alert_firing", 0, **{**LIMIT, "group": "Other"})
SUMMARY = "loans: disparate_impact for sex = Female is shown to be beyond its limit"


def reading(window, value, low, high, rows, group="Female"):
    where = {"window": window, "attribute": "sex", "group": group}
    names = ("disparate_impact", "disparate_impact_lower", "disparate_impact_upper", "group_rows")
    return [series(name, figure, **where) for name, figure in zip(names, (value, low, high, rows), strict=True)]


def test_the_page_fires_and_resolves_with_the_daemon_and_at_once(tmp_path):
    inputs = [UP, series("alert_firing", "0 0 1 1 0 0", **LIMIT)]
    check_rules(tmp_path, inputs, {"1m": [], "2m": [PAGE], "3m": [PAGE], "4m": []})


def test_the_page_names_the_model_group_reference_figures_and_limits(tmp_path):
    inputs = [
        UP,
        series("alert_firing", 1, **LIMIT),
        series("alert_info", 1, **LIMIT, reference="Male", route="detector"),
        *reading("1d", 0.61234, 0.55, 0.69, 412),
        *reading("30d", 0.7996, 0.78, 0.82, 1234567),
        *reading("1d", 0.99, 0.9, 1.1, 77, group="Other"),
        series("disparate_impact", 0.1, window="1d", **WHO, subject="feature:age"),
        *(series("reference_info", 1, window=window, attribute="sex", reference="Male") for window in ("1d", "30d")),
        series("limit_min", 0.8, metric="disparate_impact", attribute="sex"),
        series("limit_max", 1.25, metric="disparate_impact", attribute="sex"),
        series("limit_max", 0.1, metric="equalized_odds_gap", attribute="sex"),
    ]
    description = (
        "Fired by the detector test, against Male. It weighs recent rows, so a window may not show the breach yet.\n"
        "Window 1d: 0.6123, lower bound 0.55, upper bound 0.69, 412 rows, reference Male.\n"
        "Window 30d: 0.7996, lower bound 0.78, upper bound 0.82, 1234567 rows, reference Male.\n"
        "The limit is at least 0.8.\nThe limit is at most 1.25.\n"
    )
    check_rules(tmp_path, inputs, {"1m": [Alert("FairnessBreach", LIMIT, SUMMARY, description)]})


def test_a_new_reference_or_pod_changes_the_text_and_not_the_identity(tmp_path):
    inputs = [UP]
    for instance, reference, values in (("a:1", "Male", "1 1 stale"), ("b:1", "Other", "_ _ 1 1")):
        inputs += [
            series("alert_firing", values, **LIMIT, instance=instance),
            series("disparate_impact", values, window="1d", **WHO, instance=instance),
            series("reference_info", values, window="1d", attribute="sex", reference=reference, instance=instance),
        ]
    firing = {
        time: [Alert("FairnessBreach", LIMIT, SUMMARY, f"Window 1d: 1, reference {reference}.\n")]
        for time, reference in (("1m", "Male"), ("2m", "Other"))
    }
    check_rules(tmp_path, inputs, firing)


@pytest.mark.parametrize(
    "group", ['say "hi"', "back\\slash", "two\nlines", '"} or vector(7) #', "{{ 1 }}`%s%!", "<script>", "é\u200b女😀"]
)
def test_a_group_name_stays_text(tmp_path, group):
    limit = {**LIMIT, "group": group}
    inputs = [UP, series("alert_firing", 1, **limit), *reading("1d", 0.5, 0.4, 0.6, 40, group)]
    description = "Window 1d: 0.5, lower bound 0.4, upper bound 0.6, 40 rows.\n"
    check_rules(
        tmp_path, inputs, {"1m": [Alert("FairnessBreach", limit, SUMMARY.replace("Female", group), description)]}
    )


def test_a_page_about_a_whole_attribute_names_no_group(tmp_path):
    limit = {"metric": "flip_rate", "attribute": "sex"}
    inputs = [
        UP,
        series("alert_firing", 1, **limit),
        series("flip_rate", 0.03, window="1d", attribute="sex"),
        series("flip_rate", 0.07, window="1d", **WHO),
    ]
    summary = "loans: flip_rate for sex is shown to be beyond its limit"
    check_rules(tmp_path, inputs, {"1m": [Alert("FairnessBreach", limit, summary, "Window 1d: 0.03.\n")]})


def test_a_page_outlasts_a_dead_daemon_for_days_and_shows_no_old_figures(tmp_path):
    inputs = [
        series("cycles_total", "1 1 stale"),
        series("alert_firing", "1 1 stale", **LIMIT),
        series("disparate_impact", "0.5 0.5 stale", window="1d", **WHO),
    ]
    description = "No current figures: the reading is undefined or withheld, or fairwatch is not reporting.\n"
    held = Alert("FairnessBreach", LIMIT, SUMMARY, description)
    check_rules(tmp_path, inputs, {"2h": [held], "3d": [held, DOWN]}, step="1h")


def test_a_page_is_held_through_a_restart_until_the_daemon_clears_it(tmp_path):
    inputs = [series("cycles_total", "1 stale 0 0 1 2"), series("alert_firing", "1 stale _ _ 1 0", **LIMIT)]
    check_rules(tmp_path, inputs, {**{f"{minute}m": [PAGE] for minute in range(5)}, "5m": []})


def test_a_page_that_cleared_does_not_come_back_when_the_daemon_dies(tmp_path):
    inputs = [series("cycles_total", "1 1 stale"), series("alert_firing", "1 0 stale", **LIMIT)]
    check_rules(tmp_path, inputs, {"2m": [], "10m": [DOWN]})


@pytest.mark.parametrize(
    "fault",
    [
        series("plugin_up", 0, plugin="wasserstein"),
        series("series_dropped", 3),
        series("plugin_load_failed", 1, monitor=None, plugin="mine"),
    ],
)
def test_a_page_whose_series_a_fault_may_have_hidden_is_held(tmp_path, fault):
    inputs = [UP, QUIET_NEIGHBOUR, fault, series("alert_firing", "1 stale", **LIMIT)]
    check_rules(tmp_path, inputs, {"3m": [PAGE]})


def test_a_page_goes_for_good_when_a_healthy_monitor_no_longer_has_its_limit(tmp_path):
    inputs = [
        UP,
        series("alert_firing", "0 0 0 stale", **{**LIMIT, "group": "Other"}),
        series("plugin_up", 1, plugin="alerts"),
        series("alert_firing", "1 stale", **LIMIT),
    ]
    check_rules(tmp_path, inputs, {"0m": [PAGE], "1m": [], "4m": []})


def test_another_monitors_health_does_not_release_a_page(tmp_path):
    inputs = [
        series("alert_firing", "1 stale", **LIMIT),
        series("cycles_total", 1, monitor="hiring"),
        series("alert_firing", 0, **LIMIT, monitor="hiring"),
    ]
    check_rules(tmp_path, inputs, {"9m": [PAGE, DOWN]}, monitors=[LOANS, {**LOANS, "name": "hiring"}])


def test_match_keeps_a_twin_in_staging_from_hiding_or_resolving_anything(tmp_path):
    inputs = [
        series("cycles_total", "1 1 stale", namespace="prod"),
        series("alert_firing", "1 1 stale", **LIMIT, namespace="prod"),
        series("disparate_impact", 0.5, window="1d", **WHO, namespace="prod"),
        series("cycles_total", 1, namespace="staging"),
        series("alert_firing", 0, **LIMIT, namespace="staging"),
        series("disparate_impact", 0.9, window="1d", **WHO, namespace="staging"),
    ]
    page = Alert("FairnessBreach", {**LIMIT, "namespace": "prod"}, SUMMARY, "Window 1d: 0.5.\n")
    firing = {"1m": [page], "9m": [page, Alert("FairwatchDown", {"namespace": "prod"})]}
    check_rules(tmp_path, inputs, firing, match={"namespace": "prod"})
