"""The `--match` option of both generators."""

import re
from collections.abc import Sequence

import click

_PAIR = re.compile(r"([a-zA-Z][a-zA-Z0-9_]*)\s*=\s*([\"']?)([\w.:/-]+)\2")
_OWN_LABELS = frozenset(
    {"monitor", "window", "metric", "attribute", "group", "subject", "feed", "plugin", "severity", "category"}
)


def parse_labels(_context: click.Context, _option: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs:
        found = _PAIR.fullmatch(pair.strip())
        if not found:
            raise click.BadParameter(f"write {pair!r} like namespace=prod; a value has letters, digits and _ . : / -")
        if found[1] in _OWN_LABELS:
            raise click.BadParameter(f"{found[1]} is fairwatch's own label; name one that Prometheus adds, such as job")
        if found[1] in labels:
            raise click.BadParameter(f"the label {found[1]} is given twice")
        labels[found[1]] = found[3]
    return labels


match_option = click.option(
    "--match",
    metavar="LABEL=VALUE",
    multiple=True,
    callback=parse_labels,
    help="Look only at series with this label, where one Prometheus has two monitors of the same name. Repeatable.",
)
