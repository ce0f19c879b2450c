"""The command line. A command's module is imported only when it runs, so that `--help` is quick."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from fairwatch.interrupts import is_interrupt

COMMANDS = {
    "demo": "Run the daemon on bundled real data, and say where to look.",
    "audit": "Measure whole files once, with no configuration or state.",
    "init": "Write a commented configuration from a file's columns.",
    "check": "Load a configuration and try each source.",
    "run": "Run the daemon.",
    "replay": "Show which alerts would have fired on the sources' history.",
    "rules": "Print Prometheus alerting rules.",
    "dashboard": "Print a Grafana dashboard.",
    "repair": "Fit a repair plan, or apply one.",
    "report": "Write the audit report for a period.",
    "forget": "Remove one person from the state.",
    "backup": "Copy the state, also while the daemon runs.",
    "plugins": "List the installed plugins.",
}

BAD_INPUT = 2
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)  # Click would exit with 1, which here means a breach.
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            if is_interrupt(error):
                ctx.exit(_INTERRUPTED)
            from fairwatch.cli.output import report_error

            report_error(error)
            ctx.exit(BAD_INPUT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="fairwatch", message="fairwatch %(version)s")
def main() -> None:
    """Watch deployed models for unfairness.

    Exit status: 0 done; 1 a breach, only with --fail-on breach; 2 bad input or usage.
    """
