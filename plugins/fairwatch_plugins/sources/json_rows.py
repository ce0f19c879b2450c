"""JSON messages, as Kafka and HTTP carry them."""

import json
import re
from typing import Any

from fairwatch.plugin import InputError

_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


def parse_values(data: bytes) -> list[Any]:
    """The JSON values that stand one after the other in `data`. An error gives a place, never content."""
    values = []
    try:
        text = data.decode("utf-8-sig").strip()
        position = 0
        while position < len(text):
            value, position = _DECODER.raw_decode(text, position)
            values.append(value)
            position = space.end() if (space := _SPACE.match(text, position)) else position
    except UnicodeDecodeError:
        raise InputError("the body is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        raise InputError(f"the body is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise InputError("the body holds a number that is too long, or is nested too deeply") from None
    return values


def parse_objects(data: bytes) -> list[dict[str, Any]]:
    """Read one object, an array of objects, or JSON Lines."""
    objects = [item for value in parse_values(data) for item in (value if isinstance(value, list) else [value])]
    for number, item in enumerate(objects, 1):
        if not isinstance(item, dict):
            raise InputError(f'record {number} is not a JSON object; send rows such as {{"sex": "F", "score": 0.7}}')
    return objects
