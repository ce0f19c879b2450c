"""A consumer that reads given spans of offsets. Partitions are named `topic/number`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from pydantic import SecretStr

from fairwatch.plugin import InputError
from fairwatch_plugins.sources.kafka.options import FIXED_SETTINGS, KafkaOptions

_DEFAULT_SETTINGS = {
    # The library wants a group, even where none is joined.
    "group.id": "fairwatch",
    "client.id": "fairwatch",
    "log_level": "0",
    "fetch.wait.max.ms": "100",
    "fetch.queue.backoff.ms": "10",
    "socket.keepalive.enable": "true",
}
_MESSAGES_PER_CALL = 1000
_WAIT_SECONDS = 0.05


class Client:
    def __init__(self, options: KafkaOptions, base: Path) -> None:
        self._options = options
        self._seconds = options.timeout.total_seconds()
        self._last_error = ""
        self.cluster: str | None = None
        """The id of the cluster that gave the last watermarks."""
        settings: dict[str, Any] = {**_DEFAULT_SETTINGS, **FIXED_SETTINGS}
        for name, value in options.settings.items():
            settings[name] = value.get_secret_value() if isinstance(value, SecretStr) else value
            if name.startswith("ssl.") and name.endswith(".location") and value != "probe":
                settings[name] = str(base / settings[name])
        settings |= {"bootstrap.servers": ",".join(options.brokers), "error_cb": self._note_error}
        with self._explaining():
            self._consumer = Consumer(settings)

    def watermarks(self) -> dict[str, tuple[int, int]]:
        """For each partition that exists now, its first offset and the end of what is committed."""
        marks = {}
        with self._explaining():
            for topic in dict.fromkeys(self._options.topic):
                try:
                    listing = self._consumer.list_topics(topic, timeout=self._seconds)
                finally:
                    # Only polling delivers the reason why a connection failed.
                    self._consumer.poll(0)
                self._last_error, self.cluster, metadata = "", listing.cluster_id, listing.topics[topic]
                if metadata.error is not None:
                    raise KafkaException(metadata.error)
                for number in metadata.partitions:
                    found = self._consumer.get_watermark_offsets(TopicPartition(topic, number), timeout=self._seconds)
                    if found is None:
                        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                    marks[f"{topic}/{number}"] = found
        return marks

    def consume(self, spans: Mapping[str, range]) -> Iterator[tuple[str, int, Message | None]]:
        """Yield each message in the spans with its partition and offset.

        Compaction and transactions leave gaps. Where a span ends in one, its end comes with None for a message.
        """
        if not spans:
            return
        ends = {partition: span.stop for partition, span in spans.items()}
        with self._explaining():
            self._consumer.assign([_assignment(partition, span.start) for partition, span in spans.items()])
            heard = time.monotonic()
            while ends:
                messages = self._consumer.consume(_MESSAGES_PER_CALL, _WAIT_SECONDS)
                for message in messages:
                    partition, offset = f"{message.topic()}/{message.partition()}", message.offset() or 0
                    error = message.error()
                    if error is not None and error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    if partition not in ends:
                        continue
                    end = ends[partition]
                    if error is None and offset < end:
                        yield partition, offset, message
                    else:
                        yield partition, min(offset, end), None
                    if error is not None or offset + 1 >= end:
                        del ends[partition]
                        self._consumer.incremental_unassign([_assignment(partition, offset)])
                    heard = time.monotonic()
                if time.monotonic() - heard > self._seconds:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the brokers stopped sending in mid-read"))

    def close(self) -> None:
        self._consumer.close()

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            cause = error.args[0].str() + (f" ({self._last_error})" if self._last_error else "")
            for value in self._options.settings.values():
                if isinstance(value, SecretStr) and value.get_secret_value():
                    cause = cause.replace(value.get_secret_value(), "***")
            topics, brokers = ", ".join(self._options.topic), ", ".join(self._options.brokers)
            raise InputError(f"cannot read the topic {topics} at {brokers}: {cause}") from None


def _assignment(partition: str, offset: int) -> TopicPartition:
    topic, _, number = partition.rpartition("/")
    return TopicPartition(topic, int(number), offset)
