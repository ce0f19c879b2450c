"""JSON messages on Kafka topics. The offsets live in the cursor; no consumer group is joined or committed to."""

from __future__ import annotations

import time
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fairwatch.plugin import Batch, Cursor, InputError, Json, Source, SourceContext, hookimpl
from fairwatch.plugin.columns import match_columns, table_from_objects
from fairwatch_plugins.sources.kafka.messages import Messages
from fairwatch_plugins.sources.kafka.options import KafkaOptions

if TYPE_CHECKING:
    from fairwatch_plugins.sources.kafka.client import Client

FORMAT = 1
BATCH_ROWS = 20_000
BATCH_BYTES = 32 * 2**20
# Over a slow link a batch is cut short, so that it is in before the host's deadline.
_BATCH_SECONDS = 5


class KafkaSource(Source):
    name = "kafka"
    summary = "JSON messages on Kafka topics."
    options_type = KafkaOptions
    options: KafkaOptions

    def __init__(self, options: KafkaOptions, context: SourceContext) -> None:
        super().__init__(options, context)
        if find_spec("confluent_kafka") is None:
            raise InputError("the kafka source needs confluent-kafka: pip install 'fairwatch[kafka]'")
        self._client: Client | None = None

    def read(self, cursor: Cursor) -> Iterator[Batch]:
        from fairwatch_plugins.sources.kafka.client import Client

        if cursor.get("format", FORMAT) != FORMAT:
            raise InputError("the offsets of this topic were saved by a newer version of fairwatch")
        client = self._client = self._client or Client(self.options, self.context.base)
        messages = Messages(self.context.columns)
        spans = self._unread(client, cursor, messages)
        positions = {partition: span.start for partition, span in spans.items()}
        total, began = sum(map(len, spans.values())), time.monotonic()
        for partition, offset, message in client.consume(spans):
            if message is None:
                messages.cursor[partition] = offset
            else:
                messages.add(partition, offset, message)
            positions[partition] = messages.cursor[partition]
            full = len(messages.objects) >= BATCH_ROWS or messages.size >= BATCH_BYTES
            if full or time.monotonic() - began > _BATCH_SECONDS:
                done = sum(positions[name] - span.start for name, span in spans.items())
                yield self._batch(messages, done / total)
                messages, began = Messages(self.context.columns), time.monotonic()
        if messages.cursor:
            yield self._batch(messages, 1.0)

    def identity(self) -> Json:
        """Brokers come and go while a topic stays the same."""
        return {"topic": sorted(set(self.options.topic))}

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def _unread(self, client: Client, cursor: Cursor, messages: Messages) -> dict[str, range]:
        """The offsets to read in each partition. A saved offset that is out of range is reported in `messages`."""
        watermarks = client.watermarks()
        if client.cluster and client.cluster != cursor.get("cluster"):
            if "cluster" in cursor:
                raise InputError(
                    "`brokers` lead to another cluster than the one that was read before, where the saved offsets mean"
                    " nothing; to read this one from its start, give the monitor a new name"
                )
            messages.cursor["cluster"] = client.cluster
        spans = {}
        for partition, (low, high) in watermarks.items():
            start = cursor.get(partition, low)
            if start < low:
                messages.set_aside("deleted_before_read", partition, start, low - start)
                start = low
            elif start > high:
                # The topic was made anew, or its log was cut back. Without ids, old messages would count again.
                start = low if self.context.identified else high
                messages.set_aside("partition_restarted", partition, low, max(start - low, 1))
            if start != cursor.get(partition):
                messages.cursor[partition] = start
            if start < high:
                spans[partition] = range(start, high)
        return spans

    def _batch(self, messages: Messages, progress: float) -> Batch:
        messages.cursor["format"] = FORMAT
        batch = messages.batch(progress)
        if self.context.folder is None and messages.objects:
            # A trial read names a misspelt column. In the daemon, messages that lack a field must not block the rest.
            absent = [name for name in self.context.columns if batch.rows[name].null_count == len(batch.rows)]
            if absent:
                match_columns(absent, table_from_objects(messages.objects, ()).column_names)
        return batch


@hookimpl
def fairwatch_sources() -> list[type[Source]]:
    return [KafkaSource]
