"""Makes one row for each person out of a captured call or a ground truth record."""

import csv
import io
from base64 import b64decode
from collections.abc import Mapping, Sequence
from typing import Any

from fairwatch_plugins.sources.json_rows import parse_values

_LIST_KEYS = ("instances", "inputs", "dataframe_records", "predictions", "outputs")


class Unusable(Exception):
    """Says what is wrong with a record, never what it holds."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def is_record(record: Mapping[str, Any]) -> bool:
    return "captureData" in record or "groundTruthData" in record


def rows_of(
    record: Mapping[str, Any], inputs: Sequence[str], outputs: Sequence[str], nested: bool
) -> list[dict[str, Any]]:
    """With `nested`, a side's named fields are also found below `input`, `prediction` or `label`."""
    event, capture = record.get("eventMetadata"), record.get("captureData")
    if not isinstance(event, dict) or not event.get("eventId") or not is_record(record):
        raise Unusable("malformed_record", "not a SageMaker record with an eventId")
    if "groundTruthData" in record:
        rows = [_named(item, "label", (), nested) for item in _items(record["groundTruthData"], None)]
    elif isinstance(capture, dict):
        rows = _captured(capture, inputs, outputs, nested)
    else:
        raise Unusable("malformed_record", "captureData is not an object")
    if not rows:
        raise Unusable("unreadable_payload", "the payload is empty")
    for index, row in enumerate(rows):
        suffix = f"/{index}" if len(rows) > 1 else ""
        # AWS files a label under the caller's id where there is one.
        row["event_id"] = f"{event.get('inferenceId') or event['eventId']}{suffix}"
        if capture:
            row["call_id"] = f"{event['eventId']}{suffix}"
            row["event_time"] = event.get("inferenceTime")
            if "customAttributes" in event:
                row["custom_attributes"] = event["customAttributes"]
    return rows


def _captured(
    capture: Mapping[str, Any], inputs: Sequence[str], outputs: Sequence[str], nested: bool
) -> list[dict[str, Any]]:
    request, response = capture.get("endpointInput"), capture.get("endpointOutput")
    asked = _without_header(_request_items(request), inputs) if request else []
    answered = _without_header(_items(response, len(asked) or None), outputs) if response else []
    if len(answered) == 1 < len(asked) and isinstance(answered[0], list) and len(outputs) <= 1:
        # The built-in XGBoost container answers several records on one line.
        answered = answered[0] if len(answered[0]) == len(asked) else answered
    if request and response and len(asked) != len(answered):
        raise Unusable("unmatched_payloads", f"the request has {len(asked)} records and the response {len(answered)}")
    people = [_named(item, "input", inputs, nested) for item in asked]
    predictions = [_named(item, "prediction", outputs, nested) for item in answered]
    if not (request and response):
        return people or predictions
    return [{**person, **prediction} for person, prediction in zip(people, predictions, strict=True)]


def _request_items(request: Any) -> list[Any]:
    items = _items(request, 1)
    is_table = len(items) == 1 and isinstance(items[0], dict) and len(items[0]) > 1 and _are_columns(items[0], None)
    return _by_row(items[0]) if is_table else items


def _items(side: Any, expected: int | None) -> list[Any]:
    """One value, list or object for each record of a payload. A flat list is one record where one is `expected`."""
    if not isinstance(side, dict) or side.get("data") is None:
        raise Unusable("malformed_record", "a payload has no `data`")
    data, encoding = side["data"], str(side.get("encoding")).upper()
    try:
        if not isinstance(data, str):
            return _json_items([data], expected)
        if encoding == "BASE64":
            data = b64decode(data, validate=True).decode()
        # The content type is the container's word, and is often wrong: Flask calls everything text/html.
        if encoding == "JSON" or data.lstrip().startswith(("{", "[")):
            return _json_items(parse_values(data.encode()), expected)
        if "\0" in data:
            raise ValueError
        lines = [cells for cells in csv.reader(io.StringIO(data.strip(), newline=""), skipinitialspace=True) if cells]
        return [cells[0] if len(cells) == 1 else cells for cells in lines]
    except (ValueError, TypeError, KeyError, csv.Error):
        raise Unusable("unreadable_payload", "a payload is neither CSV nor JSON") from None


def _json_items(values: list[Any], expected: int | None) -> list[Any]:
    if len(values) != 1:
        return values
    body = values[0]
    if isinstance(body, dict):
        if split := body.get("dataframe_split"):
            return [dict(zip(split["columns"], row, strict=True)) for row in split["data"]]
        key = next((key for key in _LIST_KEYS if isinstance(body.get(key), list | dict)), None)
        if key is None:
            return _by_row(body) if expected != 1 and _are_columns(body, expected) else [body]
        listed = body[key]
        if isinstance(listed, dict):
            return _by_row(listed) if _are_columns(listed, None) else [listed]
        # Lists beside it, such as `probabilities` beside `predictions`, are about the same people.
        beside = {name: value for name, value in body.items() if isinstance(value, list) and len(value) == len(listed)}
        if len(beside) > 1 and not any(isinstance(item, dict) for item in listed):
            return _by_row(beside)
        body = listed
    if not isinstance(body, list):
        return [body]
    is_flat = not any(isinstance(item, list | dict) for item in body)
    return [body] if is_flat and expected == 1 and len(body) > 1 else body


def _are_columns(body: Mapping[str, Any], expected: int | None) -> bool:
    lengths = {len(value) if isinstance(value, list) else 0 for value in body.values()}
    return len(lengths) == 1 and 0 not in lengths and (expected is None or expected in lengths)


def _by_row(columns: Mapping[str, list[Any]]) -> list[Any]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _without_header(items: list[Any], names: Sequence[str]) -> list[Any]:
    first = (items[0] if isinstance(items[0], list) else items[:1]) if items else []
    is_header = names and [str(cell).strip().casefold() for cell in first] == [
        name.strip().casefold() for name in names
    ]
    return items[1:] if is_header else items


def _named(item: Any, whole: str, names: Sequence[str], nested: bool) -> dict[str, Any]:
    if not isinstance(item, dict):
        return {**({whole: item} if nested or not names else {}), **_by_position(item, whole, names)}
    # The built-in algorithms wrap a record's values, as in {"features": [41, 1, 37000]}.
    wrapped: Any = item
    while isinstance(wrapped, dict) and len(wrapped) == 1:
        (wrapped,) = wrapped.values()
    positions = _by_position(wrapped, whole, names) if isinstance(wrapped, list) else {}
    return {**({whole: item} if nested else {}), **positions, **item}


def _by_position(item: Any, whole: str, names: Sequence[str]) -> dict[str, Any]:
    values = item if isinstance(item, list) else [item]
    if names and len(values) != len(names):
        option = "inputs" if whole == "input" else "outputs"
        raise Unusable("wrong_width", f"a record has {len(values)} values, and `{option}` names {len(names)}")
    return dict(zip(names, values, strict=False))
