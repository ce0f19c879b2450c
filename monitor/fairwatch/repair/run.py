"""Runs a rule on rows of several groups."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fairwatch.plugin.repair import Rows, Rule, checked_outputs

Floats: TypeAlias = NDArray[np.float64]
Draw: TypeAlias = Callable[[NDArray[np.intp], int], Floats]
"""Gives the chosen rows' numbers in one stream."""


class Values(NamedTuple):
    """What is known of some rows. A decision is 1 or 0, and NaN stands for no value."""

    score: Floats
    decision: Floats
    features: Floats


def run_rule(
    rule: Rule, group: NDArray[np.intp], score: Floats, features: Floats, draw: Draw
) -> dict[str, NDArray[Any]]:
    """The rule's outputs by name, as floats. They are NaN for rows with a negative group, which the rule never sees."""

    def draw_for(chosen: NDArray[np.intp], stream: int, among: NDArray[np.intp] | slice = slice(None)) -> Floats:
        return draw(chosen[among], stream)

    outputs: dict[str, NDArray[Any]] = {}
    for index in np.flatnonzero(np.bincount(group[group >= 0])).tolist():
        chosen = np.flatnonzero(group == index)
        rows = Rows(index, score.take(chosen), features.take(chosen, axis=0), partial(draw_for, chosen))
        given = checked_outputs(rule.apply(rows), rows)
        if not outputs:
            outputs = {name: np.full((len(group), *values.shape[1:]), np.nan) for name, values in given.items()}
        if given.keys() != outputs.keys():
            raise ValueError("apply() must give the same fields for every group")
        for name, values in given.items():
            outputs[name][chosen] = values
    return outputs


def probe(rule: Rule, groups: int, features: int) -> list[str]:
    """The fields that a rule gives, from a made-up row of each group. Raises whatever the rule does."""
    zeros = np.zeros(groups), np.zeros((groups, features))
    return list(run_rule(rule, np.arange(groups), *zeros, lambda rows, _: np.full(len(rows), 0.5)))


def cut(score: Floats, threshold: float | None) -> Floats:
    """The decisions that a threshold makes."""
    if threshold is None:
        return np.full(len(score), np.nan)
    return np.where(np.isfinite(score), score >= threshold, np.nan)


def merged(
    before: Values, outputs: dict[str, NDArray[Any]], threshold: float | None
) -> tuple[Values, NDArray[np.bool_]]:
    """The outputs, with the old values wherever there are none; and which rows have any."""
    new = dict(outputs)
    if "score" in new and "decision" not in new and threshold is not None:
        new["decision"] = cut(new["score"], threshold)
    after, repaired = before._asdict(), np.zeros(len(before.score), np.bool_)
    for name, values in new.items():
        given = np.isfinite(values)
        after[name] = np.where(given, values, after[name])
        repaired |= given if given.ndim == 1 else given.any(axis=1)
    return Values(**after), repaired
