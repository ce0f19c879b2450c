"""What is particular to the spark source."""

import time

import pytest
from pydantic import ValidationError

from fairwatch.plugin import InputError
from fairwatch_plugins.sources.spark.engine import SparkEngine
from fairwatch_plugins.sources.spark.options import SparkOptions
from support import histories
from support.daemon import run_cli, write_config
from support.engines import Files, executors
from support.servers import free_port


def check(folder, **source):
    monitor = histories.monitor(source={"type": "spark", "timeout": "4m", **source}, timeout="5m")
    return run_cli("check", write_config(folder, monitor))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"master": "yarn"}, "one of `table`, `path` and `query`"),
        ({"table": "a"}, "either `remote`"),
        ({"table": "a", "remote": "host:15002"}, "is a Spark Connect address"),
        ({"table": "a", "master": "yarn", "format": "csv"}, "describes a `path`"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        SparkOptions(**options)


@pytest.mark.slow
@pytest.mark.timeout(900)
class TestOnACluster:
    def test_both_executors_count_a_table_of_the_catalog(self, spark, tmp_path):
        for seed in range(4):
            Files(tmp_path).append("loans", histories.history((1, 1.0), seed=seed))
        spark["session"].catalog.createTable("loans", str(tmp_path / "loans"))
        assert "2,400 usable rows" in check(tmp_path, **spark["cluster"], table="loans").stdout
        assert [tasks > 0 for tasks in executors(spark["session"]).values()] == [True, True]

    @pytest.mark.parametrize("way", ["cluster", "connect"])
    def test_a_query_is_read_and_a_command_is_not_run(self, spark, tmp_path, way):
        Files(tmp_path).append("loans", histories.history((1, 1.0)))
        query = f"SELECT * FROM parquet.`{tmp_path}/loans` WHERE sex <> ':p0 {{}}' -- all"
        assert "600 usable rows" in check(tmp_path, **spark[way], query=query).stdout
        assert "Syntax error" in check(tmp_path, **spark[way], query="CREATE TABLE made (a INT) USING parquet").stderr
        assert not spark["session"].catalog.tableExists("made")

    @pytest.mark.parametrize("way", ["cluster", "connect"])
    def test_a_query_is_cancelled_at_its_timeout(self, spark, tmp_path, way):
        engine = SparkEngine(SparkOptions(**spark[way], table="any", timeout="5s"), tmp_path)
        started = time.monotonic()
        with pytest.raises(InputError, match="took more than the `timeout` of 5 s"):
            engine.fetch("SELECT MAX(HASH(id)) FROM RANGE(100000000000)", {})
        assert time.monotonic() - started < 60

    def test_a_missing_path_is_named(self, spark, tmp_path):
        assert "Path does not exist" in check(tmp_path, **spark["cluster"], path="absent").stderr

    def test_a_connect_server_that_is_down_is_named_without_its_token(self, spark, tmp_path):
        address = f"sc://localhost:{free_port()}"
        result = check(tmp_path, remote=f"{address}/;token=s3cret-token", table="loans")
        assert f"Spark at {address} cannot read table loans" in result.stderr
        assert "s3cret" not in result.stderr
