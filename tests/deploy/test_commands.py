"""`fairwatch rules` and `fairwatch dashboard` as a user runs them."""

import json
import subprocess

import pytest
import yaml
from deploy.generate import EXAMPLE, GENERATED

from support.daemon import run_cli
from support.data import ROOT
from support.promtool import LOANS
from support.servers import program

BOTH = pytest.mark.parametrize("command", ["rules", "dashboard"])


def run_on(folder, command, *monitors, flags=(), **top):
    (folder / "fairwatch.yaml").write_text(yaml.safe_dump({**top, "monitors": list(monitors)}))
    return run_cli(command, folder / "fairwatch.yaml", *flags)


def rules_in(result):
    assert result.exit_code == 0, result.stderr
    return yaml.safe_load(result.stdout)["groups"][0]["rules"]


@BOTH
def test_the_committed_files_are_what_the_commands_print(command):
    assert run_cli(command, EXAMPLE).stdout == GENERATED[command].read_text(), "run `python -m deploy.generate`"


@BOTH
def test_they_need_no_secret_data_or_state_and_leave_nothing_behind(tmp_path, monkeypatch, command):
    monkeypatch.delenv("LOANS_DB", raising=False)
    source = {"type": "sql", "url": "${LOANS_DB}", "table": "predictions", "cursor": "id"}
    result = run_on(tmp_path, command, {**LOANS, "source": source}, token="${file:no-such-file}")
    assert (result.exit_code, result.stderr) == (0, "")
    assert "loans" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["fairwatch.yaml"]


@BOTH
def test_a_limit_is_written_only_in_the_configuration(tmp_path, command):
    strict, lax = ({**LOANS, "metrics": {"disparate_impact": {"min": least}}} for least in (0.9, 0.7))
    assert run_on(tmp_path, command, strict).stdout == run_on(tmp_path, command, lax).stdout != ""


@BOTH
def test_a_mistake_in_the_metrics_is_refused_with_its_line(tmp_path, command):
    result = run_on(tmp_path, command, {**LOANS, "metrics": ["disparate_impakt"]})
    assert (result.exit_code, result.stdout) == (2, "")
    assert "line" in result.stderr
    assert "did you mean 'disparate_impact'" in result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--match", "prod"],
        ["--match", 'job=a"} or up{'],
        ["--match", "group=Female"],
        ["--match", "job=a", "--match", "job=b"],
        ["--runbook", "https://example.org/{{ query `up` }}"],
        ["--runbook", "https://example.org/#top"],
    ],
)
def test_a_bad_option_is_refused(tmp_path, flags):
    result = run_on(tmp_path, "rules", LOANS, flags=flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert flags[0] in result.stderr


def test_every_alert_links_to_its_own_section_of_the_runbook(tmp_path):
    rules = rules_in(run_on(tmp_path, "rules", LOANS, flags=["--runbook", "https://example.org/runbook"]))
    links = {rule["alert"]: rule["annotations"]["runbook_url"] for rule in rules if "alert" in rule}
    lines = (ROOT / "docs" / "runbook.md").read_text().splitlines()
    sections = [line.removeprefix("### ") for line in lines if line.startswith("### ")]
    assert links == {name: f"https://example.org/runbook#{name.lower()}" for name in sections}


def test_many_unlike_monitors_share_one_set_of_rules_that_promtool_finds_clean(tmp_path):
    paces = [{"every": "1s", "windows": "1.5m"}, {"every": "@daily", "windows": ["all", "7d"]}, {}]
    monitors = [{**LOANS, "name": f"prêt.{number}", **paces[number % 3]} for number in range(30)]
    result = run_on(tmp_path, "rules", *monitors, flags=["--match", "job=fw"])
    assert len(rules_in(result)) == len(rules_in(run_on(tmp_path, "rules", LOANS)))
    (tmp_path / "rules.yml").write_text(result.stdout, encoding="utf-8")
    subprocess.run([program("promtool"), "check", "rules", "--lint-fatal", tmp_path / "rules.yml"], check=True)


def test_a_monitor_without_limits_labels_or_a_baseline_gets_only_the_blindness_alerts(tmp_path):
    plain = {**LOANS, "metrics": ["selection_rate"], "label": None, "alerts": {}}
    names = {rule.get("alert", "") for rule in rules_in(run_on(tmp_path, "rules", plain))}
    assert "FairwatchDown" in names
    assert not [name for name in names if name.startswith("Fairness") or "Label" in name]


def test_dashboards_for_two_deployments_do_not_replace_each_other(tmp_path):
    boards = [run_on(tmp_path, "dashboard", LOANS, flags=["--match", f"namespace={name}"]) for name in ("a", "b")]
    assert len({json.loads(board.stdout)["uid"] for board in boards}) == 2
