"""`fairwatch replay`."""

import logging
from collections.abc import Mapping
from pathlib import Path

import click

from fairwatch.cli.match_option import parse_labels
from fairwatch.cli.output import progress
from fairwatch.config.loader import load_config
from fairwatch.daemon.logs import logging_to_stderr
from fairwatch.daemon.runner import clock
from fairwatch.export.documents import json_text
from fairwatch.export.table import printable
from fairwatch.ingest.wall_clock import micros
from fairwatch.plugin import Json
from fairwatch.plugin.base import parse_duration
from fairwatch.replay.openmetrics import HEAD_SPAN, Backfill
from fairwatch.replay.run import replay


def _length(_context: click.Context, _option: click.Parameter, text: str) -> int:
    try:
        return micros(parse_duration(text))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command("replay")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--monitor", metavar="NAME", help="Replay only this monitor.")
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True)
@click.option(
    "--openmetrics",
    type=click.Path(path_type=Path, dir_okay=False, writable=True),
    help="Also write the past readings and alerts to this file, for `promtool tsdb create-blocks-from openmetrics`.",
)
@click.option(
    "--past",
    metavar="DURATION",
    default="15d",
    show_default=True,
    callback=_length,
    help="With --openmetrics: how much of the end of the history to write.",
)
@click.option(
    "--label",
    "labels",
    metavar="LABEL=VALUE",
    multiple=True,
    callback=parse_labels,
    help="With --openmetrics: a label for every series, such as job=fairwatch. Repeatable.",
)
def command(
    config: Path, monitor: str | None, form: str, openmetrics: Path | None, past: int, labels: Mapping[str, str]
) -> None:
    """Show which pages would have fired on the sources' history, and when. The real state is left alone."""
    if openmetrics and not openmetrics.parent.is_dir():
        raise click.BadParameter(f"there is no folder {openmetrics.parent}", param_hint="--openmetrics")
    loaded = load_config(config)
    backfill = Backfill(labels, past, clock() - HEAD_SPAN) if openmetrics else None
    with logging_to_stderr(loaded, logging.CRITICAL), progress() as show:
        results = list(replay(loaded, monitor, backfill, show))
    for result in results:
        for note in result.notes:
            click.echo(printable(f"{result.monitor}: {note}"), err=True)
    if openmetrics and backfill:
        with openmetrics.open("w", encoding="utf-8", newline="\n") as file:
            backfill.write(file)
    alerts = sorted((alert for result in results for alert in result.alerts), key=lambda alert: alert["time"])
    if form == "json":
        click.echo(json_text({"alerts": alerts}, indent=1), nl=False)
    else:
        click.echo("\n".join(map(_line, alerts)) or "No page would have fired.")


def _line(alert: Json) -> str:
    who = ": ".join(filter(None, (alert["attribute"], alert["group"])))
    against = f" against {alert['reference']}" if alert["reference"] else ""
    return printable(
        f"{alert['time']}  {alert['state']:7}  {alert['monitor']}  {alert['metric']}  {who}{against} ({alert['route']})"
    )
