"""Reads whole files or tables into tallies, with no state."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from fairwatch.auditing.memory import MEMORY_BYTES, MemoryPeriod
from fairwatch.config.columns import Columns
from fairwatch.evaluate.tallies import Tallies
from fairwatch.host.options import validated
from fairwatch.host.registry import Registry
from fairwatch.ingest.recorder import Recorder
from fairwatch.ingest.set_aside import SetAsideLog
from fairwatch.plugin import Batch, InputError, SourceContext

Progress: TypeAlias = Callable[[int, float | None], None]
"""Told the rows read so far and, if it is known, the share that is done."""


@dataclass(frozen=True)
class Audited:
    tallies: Tallies
    set_aside: SetAsideLog
    rows_read: int
    origin: str


def file_batches(
    paths: Sequence[str | Path], wanted: Sequence[str] = (), options: Mapping[str, Any] | None = None
) -> Iterator[Batch]:
    """The batches of complete files, through the file source. Without `wanted` they hold every column."""
    plugin = Registry.discover(only="file").source("file")
    settings = validated(plugin.options_type, {"path": [str(path) for path in paths], **(options or {})})
    with closing(plugin(settings, SourceContext(base=Path(), columns=tuple(wanted), follow=False))) as source:
        yield from source.read({})


def read_files(
    paths: Sequence[str | Path],
    columns: Columns,
    *,
    options: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    memory_bytes: int = MEMORY_BYTES,
) -> Audited:
    recorder = Recorder(columns)
    batches = file_batches(paths, recorder.wanted, options)
    return _read(batches, recorder, ", ".join(map(str, paths)), progress, memory_bytes)


def read_table(table: pa.Table, columns: Columns) -> Audited:
    batch = Batch(rows=table, locate=lambda row: f"row {row}, counting from 0")
    # The table is in memory already, so there is no reason to round or sample it.
    return _read([batch], Recorder(columns), "the table", None, 2**62)


def _read(
    batches: Iterable[Batch], recorder: Recorder, origin: str, progress: Progress | None, memory_bytes: int
) -> Audited:
    period, set_aside, rows = MemoryPeriod(recorder.layout, memory_bytes), SetAsideLog(), 0
    for batch in batches:
        recorded = recorder.record(batch)
        period.add(recorded.records)
        set_aside = set_aside.plus(recorded.set_aside)
        rows += batch.rows.num_rows + sum(entry.count for entry in batch.set_aside)
        if progress:
            progress(rows, batch.progress)
    tallies = Tallies(recorder.columns, recorder.vocabulary, period)
    _refuse_mistakes(tallies)
    return Audited(tallies, set_aside, rows, origin)


def _refuse_mistakes(tallies: Tallies) -> None:
    """The daemon waits for more rows. In a complete file, a setting that matches nothing is a mistake."""
    problems: list[str | None] = [*tallies.unusable_fields.values()]
    for attribute in tallies.columns.attributes:
        problems.append(tallies.too_many_groups(attribute))
    for attribute in tallies.columns.protected:
        if len(tallies.cells(attribute)):
            problems.append(tallies.unmatched_reference(attribute))
    if problem := next(filter(None, problems), None):
        raise InputError(problem)
