"""The files that KServe's inference logger writes to object storage. A call's two events may lie in different files."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from hashlib import blake2b
from typing import Any

from pydantic import Field

from fairwatch.plugin import Batch, Cursor, Duration, InputError, Json, SetAside, Source, SourceContext, hookimpl
from fairwatch.plugin.columns import table_from_objects
from fairwatch_plugins.sources.file import FileSource
from fairwatch_plugins.sources.file.options import FileOptions, Names, PlaceOptions
from fairwatch_plugins.sources.push.kserve import Event, from_stored, is_stored_event

_HALF = "half/"


class KServeOptions(PlaceOptions):
    inputs: Names = ()
    outputs: Names = ()
    component: str = Field(default="predictor", min_length=1)
    pair_within: Duration = Field(default=timedelta(hours=1), gt=timedelta(0))


class Pairing:
    """Makes one batch of rows out of events. A half that waits for the other is an entry of the cursor."""

    def __init__(self, waiting: dict[str, Json]) -> None:
        self._waiting = waiting
        self.cursor: dict[str, Json] = {}
        self.rows: list[dict[str, Any]] = []
        self.places: list[str] = []
        self.set_aside: list[SetAside] = []

    def add(self, event: Event, rows: list[dict[str, Any]], where: str) -> None:
        key = _HALF + blake2b(ascii((event.service, event.id)).encode(), digest_size=16).hexdigest()
        half: Json = {"side": event.side, "time": event.time, "rows": rows, "where": where, "since": int(time.time())}
        other = self._waiting.get(key)
        if other is None:
            self._keep(key, half)
        elif other["side"] == event.side and (other["time"], other["rows"]) == (event.time, rows):
            return
        elif other["side"] in (event.side, None):
            # With two calls under one id, a guess could give one person another's outcome.
            responses = [each for each in (half, other) if each["side"] == "response"]
            self.set_aside += [SetAside("ambiguous_event_id", where, len(each["rows"])) for each in responses]
            self._keep(key, {**half, "side": None, "rows": []})
        else:
            self._keep(key, None)
            self._pair(*((half, other) if event.side == "request" else (other, half)))

    def expire(self, before: float) -> None:
        for key, half in list(self._waiting.items()):
            if half["since"] <= before:
                self._keep(key, None)
                if half["rows"]:
                    self.set_aside.append(SetAside(f"unpaired_{half['side']}", half["where"], len(half["rows"])))

    def _keep(self, key: str, half: Json) -> None:
        self.cursor[key] = self._waiting[key] = half
        if half is None:
            del self._waiting[key]

    def _pair(self, request: Json, response: Json) -> None:
        if len(request["rows"]) != len(response["rows"]):
            count = max(len(request["rows"]), len(response["rows"]))
            self.set_aside.append(SetAside("unequal_halves", request["where"], count))
            return
        for asked, answered in zip(request["rows"], response["rows"], strict=True):
            self.rows.append(asked | {name: value for name, value in answered.items() if value is not None})
            self.places.append(request["where"])


class KServeSource(Source):
    name = "kserve"
    summary = "The files that KServe's inference logger writes to a bucket or a folder."
    options_type = KServeOptions
    options: KServeOptions

    def __init__(self, options: KServeOptions, context: SourceContext) -> None:
        super().__init__(options, context)
        files = FileOptions(path=options.path, settle=options.settle, s3=options.s3)
        self._files = FileSource(files, replace(context, columns=(), identified=False))

    def identity(self) -> Json:
        own = self.options.model_dump(mode="json", include={"inputs", "outputs", "component"})
        return {**self._files.identity(), **own}

    def read(self, cursor: Cursor) -> Iterator[Batch]:
        waiting = {key: half for key, half in cursor.items() if key.startswith(_HALF)}
        for stored in self._files.read(cursor):
            pairing = Pairing(waiting)
            for row, record in enumerate(stored.rows.to_pylist()):
                self._add(pairing, record, stored.locate(row) if stored.locate else "")
            yield self._batch(pairing, stored)
        # Only after every file is read, since a half's partner may lie far back in a backlog.
        pairing = Pairing(waiting)
        pairing.expire(time.time() - (self.options.pair_within.total_seconds() if self.context.follow else 0))
        if pairing.cursor:
            yield self._batch(pairing, Batch(rows=table_from_objects([], ()), progress=1.0))

    def _add(self, pairing: Pairing, record: dict[str, Any], where: str) -> None:
        try:
            if not is_stored_event(record):
                raise InputError("not a record of KServe's logger")
            event = from_stored({**record, "metadata": _metadata(record)})
            if event.component in (None, self.options.component):
                names = self.options.inputs if event.side == "request" else self.options.outputs
                pairing.add(event, self._concealed(event.rows(names)), where)
        except InputError as error:
            pairing.set_aside.append(SetAside("bad_payload", f"{where} ({error})"))

    def _concealed(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        table = table_from_objects(rows, self.context.columns)
        return list((self.context.conceal(table) if self.context.conceal and rows else table).to_pylist())

    def _batch(self, pairing: Pairing, stored: Batch) -> Batch:
        return Batch(
            rows=table_from_objects(pairing.rows, self.context.columns),
            cursor={**stored.cursor, **pairing.cursor},
            set_aside=[*stored.set_aside, *pairing.set_aside],
            locate=pairing.places.__getitem__,
            concealed=self.context.conceal is not None,
            progress=stored.progress,
        )


def _metadata(record: dict[str, Any]) -> Any:
    """CSV and Parquet hold it as JSON text. From JSON files it comes spread, as `metadata.HEADER.0`."""
    if isinstance(text := record.get("metadata"), str) and text:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise InputError("`metadata` is not JSON") from None
    headers: dict[str, list[Any]] = {}
    for path, value in record.items():
        if path.startswith("metadata.") and value is not None:
            headers.setdefault(path.removeprefix("metadata.").rpartition(".")[0], []).append(value)
    return headers


@hookimpl
def fairwatch_sources() -> list[type[Source]]:
    return [KServeSource]
