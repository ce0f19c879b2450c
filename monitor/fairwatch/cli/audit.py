"""`fairwatch audit`."""

from collections.abc import Sequence
from typing import Any

import click
from pydantic import ByteSize, TypeAdapter, ValidationError

from fairwatch.auditing.memory import MEMORY_BYTES
from fairwatch.auditing.reading import read_files
from fairwatch.auditing.result import METRIC_TIMEOUT_SECONDS, AuditResult, evaluate
from fairwatch.cli.column_options import column_options, columns_from, file_options, reading_options
from fairwatch.cli.output import exit_on_breach, fail_on_option, progress
from fairwatch.cli.table_options import table_options
from fairwatch.evaluate.evaluator import Evaluator
from fairwatch.export.documents import csv_text, json_text
from fairwatch.host.registry import Registry
from fairwatch.plugin import InputError

_LEAST_MEMORY_BYTES = 2**20


@click.command("audit")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@column_options
@click.option("--metric", "only", multiple=True, metavar="NAME", help="Run only this metric. Repeatable.")
@click.option(
    "--set",
    "options",
    multiple=True,
    metavar="METRIC.OPTION=VALUE",
    help="A metric's limit or option, such as wasserstein.max=0.1. Repeatable.",
)
@file_options
@click.option("--memory", metavar="SIZE", help="The most to hold of rows (384MiB); past it, scores are rounded.")
@click.option("--format", "form", type=click.Choice(["table", "json", "csv", "html"]), default="table")
@table_options
@fail_on_option
def command(
    files: Sequence[str],
    only: Sequence[str],
    options: Sequence[str],
    memory: str | None,
    form: str,
    fail_on: str | None,
    **flags: Any,
) -> None:
    """Measure whole files once: CSV, TSV, JSON Lines or Parquet, plain or gzipped.

    \b
    fairwatch audit loans.csv --protected sex --decision outcome=approved --label repaid
    """
    tables = {name: flags.pop(name) for name in ("sex", "race", "exclude_small")}
    if form != "html" and any(tables.values()):
        raise click.UsageError("--sex, --race and --exclude-small go with --format html")
    columns, registry = columns_from(flags, metrics=list(only) or None), Registry.discover()
    evaluator = Evaluator(columns, registry, METRIC_TIMEOUT_SECONDS, _metric_options(options))
    with progress() as show:
        audited = read_files(files, columns, options=reading_options(flags), progress=show, memory_bytes=_bytes(memory))
    evaluation = evaluate(audited, evaluator)
    result = AuditResult(audited, evaluation, "file")
    if form == "html":
        from fairwatch.report.html import audit_html
        from fairwatch.report.tables import TableOptions

        click.echo(audit_html(audited, evaluation, TableOptions(**tables)).encode(), nl=False)
    elif form == "csv":
        click.echo(csv_text([evaluation]).encode(), nl=False)
    else:
        click.echo(json_text(result, indent=1) if form == "json" else str(result), nl=False)
    problems = [*registry.failures.values()]
    if form != "table":
        problems += evaluation.errors.values()
        problems += [
            f"set aside {entry.count:,} rows: {reason} (see {entry.where})"
            for reason, entry in audited.set_aside.entries.items()
        ]
    for problem in problems:
        click.echo(f"Warning: {problem}", err=True)
    exit_on_breach(fail_on, [evaluation])


def _metric_options(written: Sequence[str]) -> dict[str, dict[str, str | None]]:
    options: dict[str, dict[str, str | None]] = {}
    for entry in written:
        setting, equals, value = entry.partition("=")
        metric, dot, option = setting.partition(".")
        if not (equals and dot):
            raise InputError(f"write --set as METRIC.OPTION=VALUE, such as disparate_impact.min=0.9, not {entry!r}")
        options.setdefault(metric, {})[option] = None if value in ("", "null") else value
    return options


def _bytes(size: str | None) -> int:
    try:
        return MEMORY_BYTES if size is None else max(_LEAST_MEMORY_BYTES, TypeAdapter(ByteSize).validate_python(size))
    except ValidationError:
        raise InputError(f"--memory takes a size such as 512MB or 2GiB, not {size!r}") from None
