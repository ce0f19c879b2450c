"""The events of KServe's inference logger. A request and its response come apart, and each becomes half of the rows."""

import math
from base64 import b64decode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairwatch.plugin import InputError
from fairwatch_plugins.sources.json_rows import parse_values

_SIDES = {"org.kubeflow.serving.inference.request": "request", "org.kubeflow.serving.inference.response": "response"}
_LIST_KEYS = {"request": ("instances", "inputs"), "response": ("predictions", "outputs")}
_WHOLE_ITEM = {"request": "input", "response": "prediction"}
_NAMING_OPTION = {"request": "inputs", "response": "outputs"}


@dataclass(frozen=True)
class Event:
    side: str
    id: str
    service: str
    component: str | None
    time: str | None
    metadata: Any
    payload: bytes

    def rows(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """One object for each person in the call. `names` are those of the positions in this side's payload."""
        values = parse_values(self.payload)
        body = values[0] if len(values) == 1 and isinstance(values[0], dict) else {}
        items = next((body[key] for key in _LIST_KEYS[self.side] if key in body), None)
        if isinstance(items, list) and items and all(isinstance(item, dict) and "datatype" in item for item in items):
            rows = self._name_all(_by_row(dict(map(_tensor, items))), names)
        elif isinstance(items, list):
            rows = [self._name(item, names) for item in items]
        elif isinstance(items, dict):
            rows = self._name_all(_by_row(items), names)
        else:
            keys = " or ".join(f"`{key}`" for key in _LIST_KEYS[self.side])
            raise InputError(f"the {self.side} is neither V1 nor V2: it has no list under {keys}")
        if self.side == "request":
            for index, row in enumerate(rows):
                row["event_id"] = self.id if len(rows) == 1 else f"{self.id}/{index}"
                row["event_time"] = self.time
                row.update(self._metadata(index, len(rows)))
        return rows

    def _name(self, item: Any, names: Sequence[str]) -> dict[str, Any]:
        if isinstance(item, dict):
            return item
        return {_WHOLE_ITEM[self.side]: item, **self._positions([item], names)}

    def _name_all(self, rows: list[dict[str, Any]], names: Sequence[str]) -> list[dict[str, Any]]:
        """A name that the payload gives itself outweighs one that is given by position."""
        return [{**self._positions(list(row.values()), names), **row} for row in rows]

    def _positions(self, values: list[Any], names: Sequence[str]) -> dict[str, Any]:
        if not names:
            return {}
        flat = _flatten(values)
        if len(flat) != len(names):
            option = _NAMING_OPTION[self.side]
            raise InputError(f"a row of the {self.side} has {len(flat)} values, and `{option}` names {len(names)}")
        return dict(zip(names, flat, strict=True))

    def _metadata(self, index: int, count: int) -> dict[str, Any]:
        """A header that is given once holds for the whole call; given once for each row, it goes by position."""
        return {
            f"metadata.{header}": values[index if len(values) == count else 0]
            for header, values in (self.metadata.items() if isinstance(self.metadata, dict) else ())
            if isinstance(values, list) and len(values) in (1, count)
        }


def from_headers(environ: Mapping[str, Any], body: bytes) -> Event | None:
    """The event that a request carries in CloudEvents' binary mode, if it is KServe's."""
    if environ.get("HTTP_CE_TYPE") not in _SIDES:
        return None
    try:
        # WSGI gives a header's bytes as Latin-1.
        (metadata,) = parse_values(environ.get("HTTP_CE_METADATA", "").encode("latin-1")) or [{}]
    except ValueError:
        raise InputError("the header Ce-Metadata is not JSON") from None
    return Event(
        side=_SIDES[environ["HTTP_CE_TYPE"]],
        id=_required_id(environ.get("HTTP_CE_ID")),
        service=f"{environ.get('HTTP_CE_NAMESPACE', '')}/{environ.get('HTTP_CE_INFERENCESERVICENAME', '')}",
        component=environ.get("HTTP_CE_COMPONENT") or None,
        time=environ.get("HTTP_CE_TIME") or None,
        metadata=metadata,
        payload=body,
    )


def is_stored_event(record: Mapping[str, Any]) -> bool:
    """Whether this is a record of a file that the logger wrote to object storage."""
    return isinstance(record.get("reqType"), str) and record["reqType"] in _SIDES


def from_stored(record: Mapping[str, Any]) -> Event:
    if not is_stored_event(record):
        raise InputError("the body mixes KServe's records with others")
    try:
        payload = b64decode(record.get("bytes", ""), validate=True)
    except (ValueError, TypeError):
        raise InputError("`bytes` is not base64") from None
    return Event(
        side=_SIDES[record["reqType"]],
        id=_required_id(record.get("id")),
        service=f"{record.get('namespace', '')}/{record.get('inferenceService', '')}",
        component=record.get("component") or None,
        time=record.get("occurrenceTime") or None,
        metadata=record.get("metadata"),
        payload=payload,
    )


def _required_id(value: Any) -> str:
    if not value:
        raise InputError("the event has no id, which is what pairs a request with its response")
    return str(value)


def _flatten(values: list[Any]) -> list[Any]:
    while any(isinstance(value, list) for value in values):
        values = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return values


def _tensor(tensor: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """A V2 tensor's name, and its value or list of values for each row."""
    name, shape, data = str(tensor.get("name")), tensor.get("shape"), tensor.get("data")
    if not isinstance(data, list):
        raise InputError(f"the tensor {name[:60]!r} has no `data` list; binary tensors cannot be read")
    flat = _flatten(data)
    is_shape = isinstance(shape, list) and len(shape) <= 32 and all(type(size) is int and size > 0 for size in shape)
    if not isinstance(shape, list) or not is_shape or math.prod(shape) != len(flat):
        raise InputError(f"the `shape` of the tensor {name[:60]!r} does not fit its {len(flat)} values")
    width = math.prod(shape[1:])
    return name, flat if width == 1 else [flat[start : start + width] for start in range(0, len(flat), width)]


def _by_row(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not all(isinstance(values, list) for values in columns.values()) or len(set(map(len, columns.values()))) != 1:
        raise InputError("the tensors or columns do not all have the same number of rows")
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
