"""Puts the guesses together as one configuration."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath

from fairwatch.scaffold.model import guess_model
from fairwatch.scaffold.rows import guess_id, guess_protected, guess_time
from fairwatch.scaffold.sample import Sample
from fairwatch.scaffold.text import Setting, Value

_HEAD = """\
# Written by `fairwatch init` from {extent}.
# GUESS marks what was taken from names and values. CONFIRM marks what only you can know: check those first.

# Relative paths start at this file's folder.
listen: 127.0.0.1:19740
state: state

monitors:
"""


@dataclass(frozen=True)
class Draft:
    text: str
    questions: list[Setting]
    """What the user must confirm or fill in."""


def draft(sample: Sample, paths: Sequence[str], options: Mapping[str, str], now: datetime) -> Draft:
    source: dict[str, Value] = {"type": "file", "path": paths[0] if len(paths) == 1 else list(paths), **options}
    model = guess_model(sample.columns)
    settings = [
        Setting("source", source, "A folder, or a pattern such as logs/*.csv, follows new files too."),
        Setting("every", "1m", "How often to read and measure."),
        guess_id(sample.columns),
        *guess_time(sample, now),
        *model,
        *guess_protected(sample.columns),
    ]
    if not any(setting.key == "task" for setting in model):
        comment = "Without this, every metric that the columns allow runs with its default limit."
        limits = {"disparate_impact": {"min": 0.8}, "parity_gap": {"max": 0.1}}
        settings.append(Setting("metrics", limits, comment, used=False))
    head = _HEAD.format(extent=f"{'all' if sample.whole else 'the first'} {sample.rows:,} rows")
    blocks = ["\n".join(setting.lines("    ")) for setting in settings]
    text = f"{head}  - {Setting('name', _monitor_name(paths[0])).lines()[0]}\n\n" + "\n\n".join(blocks) + "\n"
    return Draft(text, [setting for setting in settings if setting.mark in ("CONFIRM", "MISSING")])


def _monitor_name(path: str) -> str:
    """The file's name or, for a pattern, that of its folder."""
    stems = (part.partition(".")[0] for part in reversed(PurePath(path).parts))
    names = (re.sub(r"[^\w-]+", "_", stem).strip("_-")[:63] for stem in stems)
    return next(filter(None, names), "model")
