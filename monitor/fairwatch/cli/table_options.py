"""The flags for Local Law 144's tables. `report` and `audit --format html` share them."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_FLAGS = (
    ("--sex", "ATTRIBUTE", "Local Law 144's sex, if its name does not show it."),
    ("--race", "ATTRIBUTE", "Likewise, its race or ethnicity."),
    (
        "--exclude-small",
        "JUSTIFICATION",
        "Leave categories under 2% out of Local Law 144's ratios. The rule asks for your reason, which is printed.",
    ),
)


def _some_text(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.strip():
        raise click.BadParameter("it cannot be empty")
    return text


def table_options(command: Command) -> Command:
    for flag, metavar, text in reversed(_FLAGS):
        command = click.option(flag, metavar=metavar, callback=_some_text, help=text)(command)
    return command
