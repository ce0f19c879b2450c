"""librdkafka's mock cluster on loopback. It lives in this process, and keeps about 4 MB of each partition."""

import json
from contextlib import contextmanager

import pytest


class MockKafka:
    def __init__(self):
        confluent_kafka = pytest.importorskip("confluent_kafka")
        self.producer = confluent_kafka.Producer(
            {"test.mock.num.brokers": 1, "log_level": 0, "compression.type": "lz4"}
        )
        (broker,) = self.producer.list_topics(timeout=30).brokers.values()
        self.brokers = f"{broker.host}:{broker.port}"

    def create(self, topic):
        """The mock makes a topic, with four partitions, when a producer first asks about it."""
        self.producer.list_topics(topic, timeout=30)

    def send(self, topic, messages, **options):
        """Bytes and None go as they are, anything else as JSON."""
        for message in messages:
            raw = message is None or isinstance(message, bytes)
            self.producer.produce(topic, message if raw else json.dumps(message).encode(), **options)
        assert self.producer.flush(60) == 0

    def stop(self):
        if self.producer is not None:
            self.producer.close()
            self.producer = None


@contextmanager
def mock_kafka():
    cluster = MockKafka()
    try:
        yield cluster
    finally:
        cluster.stop()
