"""The one definition of how a record becomes a cell.

Records hold scores and banded attributes as they were read, so a new threshold or new bands apply to stored rows too.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fairwatch.config.columns import Columns
from fairwatch.evaluate.cells import Cells, ones
from fairwatch.groups import UNKNOWN, band_of
from fairwatch.plugin import Field

Records: TypeAlias = Mapping[str, NDArray[Any]]
"""Equally long columns, named and typed as in `Layout.stored`."""


def group_column(attribute: str) -> str:
    return f"group:{attribute}"


def share_column(attribute: str, group: str) -> str:
    return f"share:{attribute!r}:{group}"


def segment_column(name: str) -> str:
    return f"segment:{name}"


def given_column(name: str) -> str:
    return f"given:{name}"


def feature_column(name: str) -> str:
    return f"feature:{name}"


class Layout:
    """The columns of a monitor's records and of its cells.

    Cells have the columns of `stored` but `weight` and the shares, and besides: `decision` wherever there is a
    threshold, `labelled`, and a group column for each attribute. Small integers use -1 for "missing".
    """

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.binary_label = columns.task == "classification"
        self._may_override = columns.decision is not None and columns.threshold is not None
        optional: dict[str, tuple[object, type[np.generic]]] = {
            "decision": (columns.decision, np.int8),
            "score": (columns.score, np.float64),
            "label": (columns.label, np.int8 if self.binary_label else np.float64),
            "weight": (columns.weight, np.float64),
            "counterfactual": (columns.counterfactual, np.int8 if columns.threshold is None else np.float64),
            "query": (columns.query, np.int64),
            "rank": (columns.rank, np.float64),
        }
        self.stored: dict[str, type[np.generic]] = {name: kind for name, (used, kind) in optional.items() if used}
        for attribute, settings in columns.protected.items():
            kind = np.float64 if settings.bands or settings.probabilities else np.int16
            self.stored.update(dict.fromkeys(self.stored_for([group_column(attribute)]), kind))
        self.stored.update(dict.fromkeys(map(given_column, columns.given), np.int16))
        self.stored.update(dict.fromkeys(map(segment_column, columns.segments), np.int16))
        self.stored.update(dict.fromkeys(map(feature_column, columns.features), np.float64))

    @property
    def names(self) -> list[str]:
        """Every column that cells can have."""
        derived = ["decision"] * self.columns.has_decisions + ["labelled"] * bool(self.columns.label)
        plain = [name for name in self.stored if name != "weight" and not name.startswith("share:")]
        return list(dict.fromkeys([*map(group_column, self.columns.protected), *derived, *plain]))

    def names_of(self, field: Field) -> list[str]:
        """The columns of cells that make up one field of a tally."""
        if field == "features":
            return [feature_column(name) for name in self.columns.features]
        return [given_column(name) for name in self.columns.given] if field == "stratum" else [field]

    def is_wide(self, names: Iterable[str]) -> bool:
        """Whether cells with these columns are about as many as the rows, so that a large window needs a sample."""
        return any(
            name == "query" or name.startswith("feature:") or (name == "label" and not self.binary_label)
            for name in names
        )

    def narrow_requests(self) -> list[tuple[str, ...]]:
        """Sets of columns that between them serve every tally that is not wide, each small enough to keep whole."""
        outcomes = [
            name for name in ("decision", "label", "labelled") if name in self.names and not self.is_wide([name])
        ]
        extras = [["score"], self.names_of("stratum"), ["counterfactual"], ["rank"]]
        present = [extra for extra in extras if extra and set(extra) <= set(self.names)] or [[]]
        groups = [list(map(group_column, parts)) for parts in self.columns.attributes.values()]
        return [(*parts, *outcomes, *extra) for parts in groups for extra in present]

    def stored_for(self, names: Iterable[str]) -> list[str]:
        """The columns of records that these columns of cells are made from."""
        needed: list[str] = []
        for name in names:
            kind, _, attribute = name.partition(":")
            if kind == "group" and (groups := self.columns.protected[attribute].probabilities):
                needed += [share_column(attribute, group) for group in sorted(groups)]
            elif name == "decision" and not self.columns.decision:
                needed.append("score")
            elif name == "counterfactual" and self._may_override:
                needed += [name, "score", "decision"]
            else:
                needed.append("label" if name == "labelled" else name)
        return list(dict.fromkeys(needed))

    def missing_value(self, stored: str) -> float:
        return np.nan if self.stored[stored] is np.float64 else UNKNOWN

    def no_records(self) -> dict[str, NDArray[Any]]:
        return {name: np.empty(0, kind) for name, kind in self.stored.items()}

    def cells(self, records: Records, names: Sequence[str]) -> Cells:
        """One entry for each record. A name that the layout does not know, such as `time`, is passed through."""
        rows = ones(len(next(iter(records.values()))))
        return Cells({name: self._column(records, name) for name in names}, records.get("weight", rows), rows)

    def _column(self, records: Records, name: str) -> NDArray[Any]:
        kind, _, attribute = name.partition(":")
        threshold = self.columns.threshold
        if kind == "group":
            settings = self.columns.protected[attribute]
            if settings.probabilities:
                return np.column_stack([records[share] for share in self.stored_for([name])])
            if settings.bands:
                return band_of(records[name], settings.bands)
        elif name == "decision" and not self.columns.decision and threshold is not None:
            return (records["score"] >= threshold).astype(np.int8)
        elif name == "counterfactual" and threshold is not None:
            untested = np.isnan(records[name])
            if self._may_override:
                # Where the threshold did not make the decision, another score cannot say what it would have been.
                untested |= (records["score"] >= threshold) != records["decision"]
            return np.where(untested, UNKNOWN, records[name] >= threshold).astype(np.int8)
        elif name == "labelled":
            return (records["label"] >= 0 if self.binary_label else ~np.isnan(records["label"])).astype(np.int8)
        return records[name]
