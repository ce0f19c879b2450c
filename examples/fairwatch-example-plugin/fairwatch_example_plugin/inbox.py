"""A folder that gets one JSON file for each prediction. Write each under another ending, then rename it to `.json`."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from fairwatch.plugin import Batch, Cursor, InputError, Json, Options, SetAside, Source, hookimpl
from fairwatch.plugin.columns import table_from_objects


class InboxOptions(Options):
    folder: Path
    batch_files: int = Field(default=1000, ge=1)


class Inbox(Source):
    name = "inbox"
    summary = "A folder with one JSON file for each prediction"
    options_type = InboxOptions
    options: InboxOptions

    def identity(self) -> Json:
        return str(self.options.folder)

    def read(self, cursor: Cursor) -> Iterator[Batch]:
        folder = self.context.base / self.options.folder
        if not folder.is_dir():
            raise InputError(f"there is no folder {folder}; check the setting `folder`")
        # The cursor has an entry for each file, so one that arrives late is read wherever its name sorts.
        new = sorted(path for path in folder.glob("*.json") if path.name not in cursor)
        for start in range(0, len(new), self.options.batch_files):
            yield self._batch(new[start : start + self.options.batch_files])

    def _batch(self, paths: list[Path]) -> Batch:
        records, set_aside = [], []
        for path in paths:
            try:
                record = json.loads(path.read_bytes())
            except ValueError:
                record = None
            if isinstance(record, dict):
                records.append(record)
            else:
                set_aside.append(SetAside("not_a_json_object", path.name))
        rows = table_from_objects(records, self.context.columns)
        return Batch(rows=rows, cursor={path.name: True for path in paths}, set_aside=set_aside)


@hookimpl
def fairwatch_sources() -> list[type[Source]]:
    return [Inbox]
