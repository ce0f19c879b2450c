"""What commands print besides their results: errors and progress, on standard error."""

import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import click

from fairwatch.evaluate.results import Evaluation
from fairwatch.host.guard import PluginError
from fairwatch.plugin import InputError

_QUIET_SECONDS = 2

fail_on_option = click.option(
    "--fail-on", type=click.Choice(["breach"]), help="Exit with status 1 if any reading is a breach."
)


def exit_on_breach(fail_on: str | None, evaluations: Iterable[Evaluation]) -> None:
    if fail_on and any(finding.verdict == "breach" for each in evaluations for finding in each.findings):
        click.get_current_context().exit(1)


def report_error(error: Exception) -> None:
    if isinstance(error, InputError | PluginError):
        message = str(error)
    elif isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    else:
        traceback.print_exception(error)
        message = "this is a fault in fairwatch, not in your input; please report it with the lines above"
    click.echo(f"Error: {message}", err=True)


@contextmanager
def progress() -> Iterator[Callable[[int, float | None], None]]:
    """A short read shows nothing. A long one rewrites one line on a terminal, and adds a line now and then to a log."""
    terminal = sys.stderr.isatty()
    due, shown = time.monotonic() + _QUIET_SECONDS, False

    def show(rows: int, share: float | None) -> None:
        nonlocal due, shown
        if time.monotonic() >= due:
            due, shown = time.monotonic() + (0.2 if terminal else 5), True
            line = f"read {rows:,} rows" + ("" if share is None else f" ({share:.0%})")
            click.echo(f"\r{line}\x1b[K" if terminal else line, err=True, nl=not terminal)

    try:
        yield show
    finally:
        if shown and terminal:
            click.echo("\r\x1b[K", err=True, nl=False)
