"""What alerts read: the rows that have just come, and any span of the rows so far."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fairwatch.alerts.counts import EVERYONE, NO_COUNTS, Counts, History, Ledger
from fairwatch.alerts.timing import Times
from fairwatch.config.columns import Columns
from fairwatch.evaluate.cells import Cells, Period
from fairwatch.evaluate.layout import group_column
from fairwatch.evaluate.tallies import Tallies
from fairwatch.evaluate.vocabulary import Vocabulary
from fairwatch.groups import UNKNOWN, group_key, intersection_name
from fairwatch.plugin import Rates
from fairwatch.stats.intervals import Floats

_SPANS_TO_KEEP = 32


class News(NamedTuple):
    """Cells with a `time`: the rows that have come, and those that have got their label."""

    rows: Cells
    labelled: Cells

    def people_by(self, looks: Times) -> Floats:
        """A running total. The last look takes any rows that are dated later."""

        def total(cells: Cells) -> Floats:
            look = np.searchsorted(looks[:-1], cells["time"], "right")
            return np.cumsum(np.bincount(look, cells.weight, len(looks)), dtype=np.float64)

        return np.maximum(total(self.rows), total(self.labelled))


def counted_columns(columns: Columns, attribute: str) -> list[str]:
    """The columns of cells that counts are made from."""
    outcomes = ["decision"] * columns.has_decisions
    if columns.label and columns.task == "classification":
        outcomes.append("label")
    return [*map(group_column, columns.attributes[attribute]), *outcomes]


@dataclass(frozen=True)
class Counter:
    """Turns cells into the counts of one attribute."""

    columns: Columns
    vocabulary: Vocabulary
    attribute: str
    layers: list[int]

    def counts(self, news: News) -> Counts:
        """A limit on labelled rows alone is told of no others, since their labels may never come."""
        if self.layers == [EVERYONE]:
            return self._layer(news.rows, by_label=False)
        labelled = news.labelled.take(news.labelled["label"] != UNKNOWN)
        everyone = news.rows if EVERYONE in self.layers else labelled
        return self._layer(everyone, by_label=False) + self._layer(labelled, by_label=True)

    def _names(self) -> dict[str, tuple[str, ...]]:
        parts = map(group_column, self.columns.attributes[self.attribute])
        return {part: self.vocabulary.names(self.columns, part) for part in parts}

    def _layer(self, cells: Cells, *, by_label: bool) -> Counts:
        names = self._names()
        cells = cells.take(np.all([cells[part] != UNKNOWN for part in names], axis=0) & (cells.weight > 0))
        if not len(cells):
            return NO_COUNTS
        shape = [len(each) for each in names.values()]
        present, group = np.unique(np.ravel_multi_index([cells[part] for part in names], shape), return_inverse=True)
        groups = tuple(
            intersection_name([each[code] for each, code in zip(names.values(), codes, strict=True)])
            for codes in zip(*np.unravel_index(present, shape), strict=True)
        )
        layer = 1 + cells["label"].astype(np.int64) if by_label else np.full(len(cells), EVERYONE)
        hits = cells.weight * ((cells["decision"] == 1) != self.columns.adverse)
        return Counts(groups, cells["time"].astype(np.int64), layer, group, hits, cells.weight)

    def reference(self) -> str | None:
        """The named reference as the data spells it; None if there is none, or none of its rows has come."""
        spelt = []
        for part, names in zip(self.columns.attributes[self.attribute], self._names().values(), strict=True):
            wanted = self.columns.protected[part].reference
            spelt += [name for name in names if wanted is not None and group_key(name) == group_key(wanted)][:1]
        return intersection_name(spelt) if len(spelt) == len(self.columns.attributes[self.attribute]) else None


class Past:
    """The rows so far, as they stand during one cycle."""

    def __init__(
        self,
        columns: Columns,
        vocabulary: Vocabulary,
        period: Callable[[int, int], Period],
        known: Mapping[tuple[int, int], Tallies] | None = None,
    ) -> None:
        """`known` holds tallies that have been made already, by their start and end."""
        self.columns, self.vocabulary = columns, vocabulary
        self._known = known or {}
        self._made = lru_cache(_SPANS_TO_KEEP)(lambda start, end: Tallies(columns, vocabulary, period(start, end)))

    def tallies(self, start: int, end: int) -> Tallies:
        return self._known.get((start, end)) or self._made(min(start, end), end)

    def history(self, counter: Counter) -> History:
        return _Tallied(self, counter)


@dataclass(frozen=True)
class _Tallied:
    """A history that tallies each span when it is asked for."""

    past: Past
    counter: Counter

    def between(self, starts: Times, ends: Times, groups: tuple[str, ...], layers: int) -> Rates:
        spans = []
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            cells = self.past.tallies(start, end).cells(self.counter.attribute)
            cells = replace(cells, columns={**cells.columns, "time": np.zeros(len(cells), np.int64)})
            ledger = Ledger(self.counter.counts(News(cells, cells)))
            spans.append(ledger.between(np.array([0]), np.array([1]), groups, layers))
        return Rates(*map(np.concatenate, zip(*spans, strict=True)))
