"""Turns Kafka messages into a batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from fairwatch.plugin import Batch, InputError, Json, SetAside
from fairwatch.plugin.columns import table_from_objects
from fairwatch_plugins.sources.json_rows import parse_objects

if TYPE_CHECKING:
    from confluent_kafka import Message

# Confluent's serializers put a zero byte and a schema id in front.
_SCHEMA_PREFIX_BYTES = 5
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Messages:
    """The batch that is being filled."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._wants_envelope = not columns or any(name.strip().casefold().startswith("kafka.") for name in columns)
        self.objects: list[dict[str, Any]] = []
        self._places: list[tuple[str, int]] = []
        self._counts: Counter[str] = Counter()
        self._first_places: dict[str, str] = {}
        self.cursor: dict[str, Json] = {}
        self.size = 0

    def add(self, partition: str, offset: int, message: Message) -> None:
        self.cursor[partition] = offset + 1
        value = message.value()
        if not value:
            self.set_aside("empty_message", partition, offset)
            return
        self.size += len(value)
        try:
            objects = parse_objects(value[_SCHEMA_PREFIX_BYTES:] if value[0] == 0 else value)
        except InputError:
            self.set_aside("bad_json", partition, offset)
            return
        if self._wants_envelope:
            envelope = _envelope(message)
            objects = [{**envelope, **record} for record in objects]
        self.objects += objects
        self._places += [(partition, offset)] * len(objects)

    def set_aside(self, reason: str, partition: str, offset: int, count: int = 1) -> None:
        self._counts[reason] += count
        self._first_places.setdefault(reason, _describe(partition, offset))

    def batch(self, progress: float) -> Batch:
        places = self._places
        return Batch(
            rows=table_from_objects(self.objects, self._columns),
            cursor=self.cursor,
            set_aside=[SetAside(reason, self._first_places[reason], count) for reason, count in self._counts.items()],
            locate=lambda index: _describe(*places[index]),
            progress=progress,
        )


def _describe(partition: str, offset: int) -> str:
    topic, _, number = partition.rpartition("/")
    return f"topic {topic} partition {number} offset {offset}"


def _envelope(message: Message) -> dict[str, str | None]:
    key, (_, milliseconds) = message.key(), message.timestamp()
    try:
        time = (_EPOCH + timedelta(milliseconds=milliseconds)).isoformat() if milliseconds > 0 else None
    except OverflowError:
        time = None
    return {"kafka.key": key.decode(errors="backslashreplace") if key else None, "kafka.timestamp": time}
