"""Weighted columns that merge and add: the form in which rows reach a tally, from any engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fairwatch.groups import UNKNOWN

_MAX_KEY = 2**62
_SMALL_TABLE = 2**16


@dataclass(frozen=True)
class Cells:
    """Entry `i` stands for `rows[i]` rows and `weight[i]` people. Both are negative for rows that are taken away.

    A column with two dimensions holds each row's probability of belonging to each group.
    """

    columns: Mapping[str, NDArray[Any]]
    weight: NDArray[np.float64]
    rows: NDArray[np.float64]
    """Whole numbers, which tell exactly when a cell has emptied; fractional weights leave rounding errors."""
    score_step: float = 0.0
    sampled: float = 1.0

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def __neg__(self) -> "Cells":
        return replace(self, weight=-self.weight, rows=-self.rows)

    @staticmethod
    def joined(parts: Sequence["Cells"]) -> "Cells":
        """All the entries of parts that have the same columns."""
        if len(parts) == 1:
            return parts[0]
        return Cells(
            {name: np.concatenate([part[name] for part in parts]) for name in parts[0].columns},
            np.concatenate([part.weight for part in parts]),
            np.concatenate([part.rows for part in parts]),
            max(part.score_step for part in parts),
            min(part.sampled for part in parts),
        )

    def take(self, which: NDArray[np.bool_] | NDArray[np.intp]) -> "Cells":
        columns = {name: values[which] for name, values in self.columns.items()}
        return replace(self, columns=columns, weight=self.weight[which], rows=self.rows[which])

    def on_grid(self, step: float) -> "Cells":
        """Round the scores to multiples of `step`; 0 leaves them exact."""
        if not step or "score" not in self.columns:
            return self
        # Dividing by 1000 gives exactly 0.3 where multiplying by 0.001 may not.
        per_unit = round(1 / step, 6) if step < 1 else 1 / step
        scores = np.floor(self["score"] * per_unit + 0.5) / per_unit
        return replace(self, columns={**self.columns, "score": scores}, score_step=step)

    def merged(self, names: Sequence[str]) -> "Cells":
        """One entry for each distinct combination of these columns, sorted by them. Empty cells are dropped."""
        step = self.score_step if "score" in names else 0.0
        cells = replace(self, columns={name: self[name] for name in names}, score_step=step)
        for name in names:
            if cells[name].ndim == 2:
                cells = cells._spread(name)
        if not len(cells):
            return cells
        key, size = cells._key()
        rows = np.bincount(key, cells.rows, size).astype(np.float64, copy=False)
        weight = rows if cells.weight is cells.rows else np.bincount(key, cells.weight, size).astype(np.float64)
        filled = np.flatnonzero(rows)
        example = np.empty(size, np.intp)
        example[key] = np.arange(len(key))
        columns = {name: values[example[filled]] for name, values in cells.columns.items()}
        return replace(cells, columns=columns, weight=weight[filled], rows=rows[filled])

    def _key(self) -> tuple[NDArray[np.intp], int]:
        """A number below the returned size for each entry, which orders entries as their columns do."""
        key, size = np.zeros(len(self), np.intp), 1
        for name, values in self.columns.items():
            on_grid = name == "score" and self.score_step and np.abs(values).max() < self.score_step * 2**52
            ranks, count = _ranks(np.rint(values / self.score_step).astype(np.int64) if on_grid else values)
            if size * count >= _MAX_KEY:
                key, size = _dense_ranks(key)
            key *= count
            key += ranks
            size *= count
        return (key, size) if size <= max(_SMALL_TABLE, 2 * len(key)) else _dense_ranks(key)

    def _spread(self, name: str) -> "Cells":
        """Share each entry out among the groups by its probabilities. What they leave over is of unknown group."""
        shares = np.nan_to_num(self[name])
        shares = np.column_stack([np.round(1 - shares.sum(axis=1), 9), shares])
        entry, position = np.nonzero(shares > 0)
        columns = {other: values[entry] for other, values in self.columns.items() if other != name}
        columns[name] = (position + UNKNOWN).astype(np.int16)
        return replace(
            self,
            columns={other: columns[other] for other in self.columns},
            weight=self.weight[entry] * shares[entry, position],
            rows=self.rows[entry],
        )


def _dense_ranks(values: NDArray[Any]) -> tuple[NDArray[np.intp], int]:
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks, len(distinct)


def _ranks(values: NDArray[Any]) -> tuple[NDArray[Any], int]:
    if values.dtype.kind == "i":
        low, high = int(values.min()), int(values.max())
        if high - low < max(_SMALL_TABLE, len(values)):
            return np.subtract(values, low, dtype=np.int64 if values.itemsize > 2 else np.int32), high - low + 1
    return _dense_ranks(values)


class Period(Protocol):
    """The rows of some span of time."""

    def cells(self, names: Sequence[str]) -> Cells:
        """The rows merged by these columns, which `Layout` names."""
        ...


def grid_for(spread: float) -> float:
    """The power of ten that cuts `spread` into 1,000 to 10,000 steps. Whole and decimal scores stay as they are."""
    return float(f"1e{int(np.floor(np.log10(spread / 1000) + 1e-9))}") if 1e-290 < spread < np.inf else 0.0


def central_spread(scores: NDArray[np.float64]) -> float:
    """The width of the middle 98% of the scores, so that one wild value does not make the grid coarse."""
    if not len(scores):
        return 0.0
    low, high = np.quantile(scores, [0.01, 0.99])
    return float(high - low or np.ptp(scores))
