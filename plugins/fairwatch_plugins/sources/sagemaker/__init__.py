"""Amazon SageMaker's Data Capture files, and the ground truth that goes with them."""

from collections.abc import Iterator
from typing import Any

from fairwatch.plugin import InputError, Source, SourceContext, hookimpl
from fairwatch_plugins.sources.file.content import Content
from fairwatch_plugins.sources.file.following import FollowingSource
from fairwatch_plugins.sources.file.json_lines import JsonLinesReader
from fairwatch_plugins.sources.file.options import Names, PlaceOptions
from fairwatch_plugins.sources.file.reader import Job, Piece, Reader
from fairwatch_plugins.sources.file.text import Rejects
from fairwatch_plugins.sources.sagemaker.records import Unusable, is_record, rows_of


class SageMakerOptions(PlaceOptions):
    inputs: Names = ()
    outputs: Names = ()


class CaptureReader(JsonLinesReader):
    def __init__(self, content: Content, job: Job, options: SageMakerOptions) -> None:
        super().__init__(content, job)
        self._options = options

    def read_lines(self, body: bytes, first_line: int) -> Piece:
        rejects = self.rejects()
        records = list(self.objects(body, first_line, rejects))
        if first_line == 1 and records and not any(is_record(record) for _, record in records):
            raise InputError(
                "it holds neither `captureData` nor `groundTruthData`; "
                "read plain rows and the output of a batch transform with the file source"
            )
        return self.piece(self._rows(records, rejects), rejects)

    def _rows(
        self, records: list[tuple[int, dict[str, Any]]], rejects: Rejects
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, record in records:
            try:
                rows = rows_of(record, self._options.inputs, self._options.outputs, nested=bool(self.job.wanted))
            except Unusable as fault:
                rejects.add(fault.reason, line, f" ({fault})")
            else:
                yield from ((line, row) for row in rows)


class SageMakerSource(FollowingSource):
    name = "sagemaker"
    summary = "Amazon SageMaker Data Capture or ground truth, in a bucket or a folder."
    options_type = SageMakerOptions
    options: SageMakerOptions

    def __init__(self, options: SageMakerOptions, context: SourceContext) -> None:
        super().__init__(options, context, "utf-8", format_given=True)

    def reader(self, content: Content, job: Job) -> Reader:
        return CaptureReader(content, job, self.options)


@hookimpl
def fairwatch_sources() -> list[type[Source]]:
    return [SageMakerSource]
