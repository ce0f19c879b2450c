"""`fairwatch run`."""

import logging
from pathlib import Path

import click

from fairwatch.cli import BAD_INPUT
from fairwatch.cli.output import exit_on_breach, fail_on_option, progress
from fairwatch.config.loader import LoadedConfig, load_config
from fairwatch.daemon.fleet import Fleet
from fairwatch.daemon.logs import logging_to_stderr
from fairwatch.export.documents import csv_text, daemon_document, json_text
from fairwatch.export.table import daemon_table


@click.command("run")
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--once", is_flag=True, help="Do one cycle on the same state, print it and exit.")
@click.option("--format", "form", type=click.Choice(["table", "json", "csv"]), help="With --once.")
@fail_on_option
@click.option("--verbose", is_flag=True, help="Also log each cycle, and where each plugin's error arose.")
def command(config: Path, once: bool, form: str | None, fail_on: str | None, verbose: bool) -> None:
    """Run the daemon. SIGHUP reloads the configuration, and SIGTERM stops it."""
    if (form or fail_on) and not once:
        raise click.UsageError("--format and --fail-on go with --once")
    loaded = load_config(config)
    if once:
        with logging_to_stderr(loaded, logging.DEBUG if verbose else logging.WARNING):
            _run_once(loaded, form, fail_on)
    else:
        from fairwatch.daemon.service import serve

        serve(loaded, level=logging.DEBUG if verbose else logging.INFO)


def _run_once(loaded: LoadedConfig, form: str | None, fail_on: str | None) -> None:
    snapshots = []
    with Fleet(loaded) as fleet, progress() as show:
        for runner in fleet.runners.values():
            runner.progress = show
            snapshots.append(runner.cycle())
    evaluations = [evaluation for snapshot in snapshots for evaluation in snapshot.evaluations]
    if form == "json":
        click.echo(json_text(daemon_document(snapshots), indent=1), nl=False)
    else:
        click.echo(csv_text(evaluations).encode() if form == "csv" else daemon_table(snapshots), nl=False)
    if any(snapshot.problems for snapshot in snapshots):
        click.get_current_context().exit(BAD_INPUT)
    exit_on_breach(fail_on, evaluations)
