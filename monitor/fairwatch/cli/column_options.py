"""The flags that say which column is which. `audit` and `repair fit` share them."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

import click

from fairwatch.auditing.settings import Model, columns_for
from fairwatch.config.columns import Columns

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = (
    click.option("--protected", multiple=True, metavar="COL", help="A protected attribute. Repeatable."),
    click.option("--intersect", multiple=True, metavar="A,B", help="Also measure these attributes' combinations."),
    click.option("--bands", multiple=True, metavar="COL=25,45", help="Group a number: <25, 25-45, >=45."),
    click.option(
        "--reference",
        multiple=True,
        metavar="COL=VALUE",
        help="The group to compare with; by default the one with the highest favourable rate.",
    ),
    click.option("--decision", metavar="COL[=POSITIVE,...]", help="The model's decision."),
    click.option("--label", metavar="COL[=POSITIVE,...]", help="The true outcome."),
    click.option("--score", metavar="COL", help="The model's score or prediction."),
    click.option("--threshold", type=float, metavar="T", help="A score at or above this is positive."),
    click.option("--range", "score_range", metavar="LOW,HIGH", help="The scores that the model can give."),
    click.option("--adverse", is_flag=True, help="Positive is the bad outcome for the person, as with a risk score."),
    click.option("--weight", metavar="COL", help="A row stands for this many people."),
    click.option("--given", multiple=True, metavar="COL", help="Also compare within the strata of this column."),
    click.option("--feature", "features", multiple=True, metavar="COL", help="A numeric input of the model."),
    click.option(
        "--counterfactual", metavar="COL[=ATTRIBUTE]", help="The score had only the attribute been different."
    ),
    click.option("--task", type=click.Choice(["classification", "regression", "ranking"])),
    click.option("--query", metavar="COL", help="In ranking: which list a row is in."),
    click.option("--rank", metavar="COL", help="In ranking: the position from 1; by default it follows the score."),
    click.option("--min-rows", type=int, metavar="N", help="The smallest group that can be the reference (30)."),
)


def column_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def file_options(command: Command) -> Command:
    """Adds `encoding` and `delimiter`, for `reading_options`."""
    command = click.option("--delimiter", metavar="CHAR", help="The separator, where it cannot be told.")(command)
    return click.option("--encoding", metavar="NAME", help="The files' encoding, if not UTF-8.")(command)


def reading_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: flags[name] for name in ("encoding", "delimiter") if flags.get(name)}


@overload
def columns_from(flags: Mapping[str, Any], **extra: Any) -> Columns: ...
@overload
def columns_from(flags: Mapping[str, Any], model: type[Model], **extra: Any) -> Model: ...
def columns_from(flags: Mapping[str, Any], model: type[Columns] = Columns, **extra: Any) -> Columns:
    """`extra` are further settings, as a configuration would have them."""
    if "=" in (flags.get("counterfactual") or ""):
        column, _, attribute = flags["counterfactual"].partition("=")
        flags = {**flags, "counterfactual": {"column": column, "attribute": attribute}}
    return columns_for(flags, model, **extra)
