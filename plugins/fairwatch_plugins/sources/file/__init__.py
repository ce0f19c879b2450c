"""CSV, TSV, JSON Lines and Parquet files, on disk or in object storage, followed as they grow and rotate."""

import re
from codecs import BOM_UTF8

from fairwatch.plugin import Source, SourceContext, hookimpl
from fairwatch_plugins.sources.file.content import Content
from fairwatch_plugins.sources.file.delimited import DelimitedReader
from fairwatch_plugins.sources.file.following import FollowingSource
from fairwatch_plugins.sources.file.header import DELIMITERS
from fairwatch_plugins.sources.file.json_lines import JsonDocumentReader, JsonLinesReader
from fairwatch_plugins.sources.file.names import format_of
from fairwatch_plugins.sources.file.options import FileOptions, Format
from fairwatch_plugins.sources.file.reader import Job, Reader

_PARQUET_MAGIC = b"PAR1"
_JSON_DOCUMENT = re.compile(rb"\s*(?:\{[ \t]*[\r\n]|\[\s*(?:[{\]]|$))")
_WHOLE_LINE = re.compile(rb'\s*(?:\[.*\]|\{\s*\n\{".*\})\r?\n')
_JSON_LINES = re.compile(rb"^[\s\0]*\{|^\[.*\]\r?\n\[|\n\{\"")


class FileSource(FollowingSource):
    name = "file"
    summary = "CSV, TSV, JSON Lines or Parquet files on disk or in object storage, followed as they grow and rotate."
    options_type = FileOptions
    options: FileOptions

    def __init__(self, options: FileOptions, context: SourceContext) -> None:
        super().__init__(options, context, options.encoding, format_given=options.format is not None)

    def reader(self, content: Content, job: Job) -> Reader:
        content.refuse_foreign()
        kind = self.options.format or _format(content)
        if kind == "parquet":
            from fairwatch_plugins.sources.file.parquet import ParquetReader

            return ParquetReader(content, job)
        if kind in ("json", "jsonl"):
            head = content.head.removeprefix(BOM_UTF8)
            is_document = _JSON_DOCUMENT.match(head) and not _WHOLE_LINE.match(head)
            return JsonDocumentReader(content, job) if is_document else JsonLinesReader(content, job)
        usual = "\t" if kind == "tsv" else ","
        delimiters = self.options.delimiter or usual + DELIMITERS.replace(usual, "")
        return DelimitedReader(content, job, delimiters, self.options.header)


def _format(content: Content) -> Format:
    if content.magic.startswith(_PARQUET_MAGIC + b"\x15"):
        return "parquet"
    if named := format_of(content.found.name):
        return named
    head = content.head.removeprefix(BOM_UTF8)
    return "json" if _JSON_DOCUMENT.match(head) or _JSON_LINES.search(head[:4096]) else "csv"


@hookimpl
def fairwatch_sources() -> list[type[Source]]:
    return [FileSource]
