"""Sources that fail under the real daemon."""

import json
import resource
import socket
from contextlib import ExitStack
from itertools import count

import pytest

from support.daemon import daemon, run_cli, write_config
from support.postgres import PASSWORD
from support.relay import relay_to
from support.servers import eventually, fetch

pytestmark = pytest.mark.slow

ROWS = 20_000


def monitor(name, source, **more):
    settings = {"every": "500ms", "windows": ["all"], "decision": "hired", "protected": ["sex"]}
    return {"name": name, "source": source, **settings, "metrics": ["disparate_impact"], **more}


def rows_of(running, name):
    return running.value("fairwatch_window_rows", monitor=name)


def push(running, name, rows):
    return fetch(f"{running.url}/api/v1/push/{name}", json.dumps(rows).encode())[0]


def assert_that_it_shows_while_others_carry_on(running, name, cause):
    def is_reported():
        (feed,) = next(one for one in running.readings()["monitors"] if one["monitor"] == name)["feeds"]
        return cause in (feed["error"] or "") and running.value("fairwatch_source_up", monitor=name) == 0

    eventually(is_reported)
    assert running.value("fairwatch_cycle_successful", monitor=name) == 0
    assert sum(one.value for one in running.series("fairwatch_plugin_errors_total", monitor=name)) >= 1
    before = eventually(lambda: running.series("fairwatch_window_rows", monitor="other"))[0].value
    assert push(running, "other", {"sex": "F", "hired": 1}) == 200
    eventually(lambda: rows_of(running, "other") == before + 1)
    assert running.value("fairwatch_cycle_successful", monitor="other") == 1


def assert_that_it_recovers(running, name, rows):
    eventually(lambda: running.value("fairwatch_source_up", monitor=name) == 1)
    assert rows_of(running, name) == rows


@pytest.fixture
def database(postgres):
    url = postgres.new_database()
    with postgres.connect(url) as connection:
        connection.execute("CREATE TABLE t (n serial PRIMARY KEY, sex text, hired bool)")
        connection.execute(
            f"INSERT INTO t (sex, hired) SELECT chr(70 + i % 2), i % 3 = 0 FROM generate_series(1, {ROWS}) i"
        )
        yield url, connection


@pytest.fixture
def network(postgres):
    with relay_to(postgres.port) as relay:
        yield relay


@pytest.fixture
def start(postgres, database, network, tmp_path):
    """Starts a daemon that reads the table through the relay. It has no id, so a row read twice would show."""
    url = database[0].replace(f":{postgres.port}/", f":{network.port}/")
    source = {"type": "sql", "url": url, "table": "t", "cursor": "n", "page_rows": 1000, "overlap": 100}
    config = write_config(tmp_path, monitor("table", source, timeout="5s"), monitor("other", {"type": "push"}))
    with ExitStack() as stack:
        yield lambda: stack.enter_context(daemon(config))


def test_a_database_that_is_down_at_the_start_is_read_once_it_is_up(start, network):
    network.budget = 0
    running = start()
    assert_that_it_shows_while_others_carry_on(running, "table", "cannot read table t")
    network.budget = float("inf")
    assert_that_it_recovers(running, "table", ROWS)


@pytest.mark.parametrize(("hangs", "cause"), [(False, "cannot read table t"), (True, "")], ids=["drops", "hangs"])
def test_a_connection_that_fails_in_mid_read_loses_and_doubles_nothing(start, network, hangs, cause):
    network.budget, network.hangs = 200_000, hangs
    running = start()
    assert_that_it_shows_while_others_carry_on(running, "table", cause)
    assert 0 < rows_of(running, "table") < ROWS
    assert not hangs or "gave no answer within 5 s" in running.log.read_text()
    network.budget = float("inf")
    assert_that_it_recovers(running, "table", ROWS)


def test_a_renamed_column_is_named_and_reading_goes_on_once_it_is_back(start, database):
    running, execute = start(), database[1].execute
    assert_that_it_recovers(running, "table", ROWS)
    execute("ALTER TABLE t RENAME sex TO gender; INSERT INTO t (gender, hired) VALUES ('F', true)")
    assert_that_it_shows_while_others_carry_on(running, "table", "there is no column 'sex'")
    execute("ALTER TABLE t RENAME gender TO sex; ALTER TABLE t ADD note text; ALTER TABLE t ALTER hired TYPE text")
    assert_that_it_recovers(running, "table", ROWS + 1)


def test_brokers_that_go_away_show_in_the_metrics(kafka, tmp_path):
    kafka.send("t", [{"sex": "F", "hired": 1}])
    source = {"type": "kafka", "brokers": kafka.brokers, "topic": "t", "timeout": "2s"}
    with daemon(write_config(tmp_path, monitor("topic", source), monitor("other", {"type": "push"}))) as running:
        assert_that_it_recovers(running, "topic", 1)
        kafka.stop()
        assert_that_it_shows_while_others_carry_on(running, "topic", "cannot read the topic t")
        assert rows_of(running, "topic") == 1


@pytest.mark.parametrize("killed", [False, True], ids=["space returns", "killed while full"])
@pytest.mark.parametrize("limit", [300_000, 600_000])
def test_a_full_disk_loses_nothing_that_was_acknowledged(tmp_path, killed, limit):
    """No file of the daemon's may grow past a limit, so its writes fail part of the way, as on a full disk."""
    config = write_config(tmp_path, monitor("pushed", {"type": "push"}, score="score"))
    numbers, acknowledged = count(), 0

    def send(running):
        nonlocal acknowledged
        rows = [{"sex": "FM"[n % 2], "hired": n % 3 == 0, "score": next(numbers) / 7} for n in range(1000)]
        status = push(running, "pushed", rows)
        assert status in (200, 503)
        acknowledged += len(rows) * (status == 200)
        return status

    with daemon(config) as running:
        unlimited = resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (limit, unlimited[1]))
        eventually(lambda: send(running) and running.value("fairwatch_cycle_successful") == 0, timeout=120)
        eventually(lambda: send(running) == 503)
        assert (rows_of(running, "pushed") or 0) < acknowledged
        if not killed:
            resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, unlimited)
            eventually(lambda: send(running) == 200)
            eventually(lambda: rows_of(running, "pushed") == acknowledged)
    with daemon(config) as running:
        assert_that_it_recovers(running, "pushed", acknowledged)


def test_secrets_appear_in_no_log_error_page_metric_or_state_file(postgres, database, tmp_path):
    url = database[0]
    secrets = {
        "GOOD": PASSWORD,
        "WRONG": "wr0ng-pass",
        "SASL": "kafka-s3cret",
        "PUSH": "push-s3cret",
        "API": "api-s3cret",
    }
    (tmp_path / "sasl").write_text(secrets["SASL"] + "\n")
    table = {"type": "sql", "table": "t", "cursor": "n"}
    sasl = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": "u"}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        topic = {"type": "kafka", "brokers": f"127.0.0.1:{silent.getsockname()[1]}", "topic": "t", "timeout": "1s"}
        monitors = [
            monitor("good", {**table, "url": url.replace(PASSWORD, "${GOOD}")}),
            monitor("wrong", {**table, "url": url.replace(PASSWORD, "${WRONG}")}),
            monitor("written-out", {**table, "url": url, "table": "absent"}),
            monitor("in-a-parameter", {**table, "url": url.replace(f":{PASSWORD}", "") + "?password=${WRONG}"}),
            monitor("topic", {**topic, "settings": {**sasl, "sasl.password": "${file:sasl}"}}),
            monitor("pushed", {"type": "push", "token": "${PUSH}"}),
        ]
        config = write_config(tmp_path, *monitors, token="${API}")
        shown, paths = [], ["/", "/metrics", "/api/v1/readings", *(f"/monitors/{one['name']}" for one in monitors)]
        with daemon(config, env=secrets) as running, pytest.MonkeyPatch.context() as patch:
            shown += [running.get(path, headers={"Authorization": f"Bearer {secrets['API']}"}) for path in paths]
            shown += [
                fetch(f"{running.url}/api/v1/push/pushed", b"{", {"Authorization": f"Bearer {word}"})[1]
                for word in secrets.values()
            ]
            for name, value in secrets.items():
                patch.setenv(name, value)
            for arguments in (["check"], ["rules"], ["dashboard"], ["report", "--out", tmp_path / "report.html"]):
                shown.append(run_cli(arguments[0], config, *arguments[1:]).output)
    assert "password authentication failed" in shown[2]
    assert "password authentication failed" in running.log.read_text()
    files = [
        running.log,
        tmp_path / "report.html",
        *filter(lambda path: path.is_file(), (tmp_path / "state").rglob("*")),
    ]
    shown += [path.read_bytes().decode("latin-1") for path in files]
    assert [name for name, secret in secrets.items() if any(secret in text for text in shown)] == []
