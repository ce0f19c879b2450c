import pytest

from fairwatch.config.loader import load_config
from fairwatch.daemon.fleet import Fleet
from support.daemon import write_config

GOOD = {"id": "a", "at": "2025-03-04T09:54:00Z", "sex": "F", "age": 30, "score": 0.7, "hired": 1, "stayed": 0}
ODD = [None, "", "?", -1, 1e300, 2**70, 0.5, True, [1], {"a": 1}, "1.5e+17", "x" * 5000, "\ud800", "\0", "01-02-2025"]


@pytest.mark.slow
@pytest.mark.parametrize("column", GOOD)
def test_once_good_messages_have_come_no_value_blocks_those_behind_it(kafka, tmp_path, column):
    monitor = {"name": "m", "source": {"type": "kafka", "brokers": kafka.brokers, "topic": "t"}, "windows": ["all"]}
    monitor |= {"id": "id", "time": "at", "score": "score", "decision": "hired", "label": "stayed"}
    monitor |= {"protected": {"sex": {}, "age": {"bands": [40]}}, "metrics": ["disparate_impact"]}
    odd = [{**GOOD, column: value} for value in ODD]
    reads = [[GOOD] * 5000, *([message] for message in odd), [*odd, *odd, GOOD]]
    with Fleet(load_config(write_config(tmp_path, monitor)), stages=()) as fleet:
        for messages in reads:
            kafka.send("t", messages, partition=0)
            (feed,) = fleet.runners["m"].cycle().feeds
            assert feed.error is None
    assert feed.rows_read == sum(map(len, reads))
    assert all(where.startswith("topic t partition 0 offset") for _, where in feed.set_aside.values())
