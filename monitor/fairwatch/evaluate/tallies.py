"""One period's tallies, each made once and shared by the plugins that ask for it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairwatch.config.columns import Columns
from fairwatch.evaluate.cells import Cells, HeldRows, Period
from fairwatch.evaluate.layout import Layout, group_column
from fairwatch.evaluate.vocabulary import Vocabulary, list_values
from fairwatch.groups import MAX_GROUPS, UNKNOWN, group_key, intersection_name
from fairwatch.plugin import Context, Field, Tally

MAX_INTERSECTION_GROUPS = 2000

# The score comes first because cells are sorted by it.
_FIELD_ORDER: tuple[Field, ...] = (
    "score",
    "decision",
    "label",
    "stratum",
    "counterfactual",
    "query",
    "rank",
    "features",
)


@dataclass(frozen=True)
class Groups:
    """The groups of one attribute that a period has people in, in the order in which they are shown."""

    names: tuple[str, ...]
    parts: tuple[str, ...]
    """The columns of cells that the attribute is made of."""
    codes: NDArray[np.int16]
    """For each group, its code in each of the parts."""

    def index(self, cells: Cells, kind: type[np.signedinteger[Any]] = np.intp) -> NDArray[Any]:
        """The group of each cell, or UNKNOWN."""
        if not self.names:
            return np.full(len(cells), UNKNOWN, kind)
        shape = (self.codes.max(axis=0).astype(np.intp) + 3).tolist()
        if math.prod(shape) <= len(cells):
            # A table of all combinations. Each axis ends in a place for any higher code, and one for UNKNOWN.
            table = np.full(shape, UNKNOWN, kind)
            table[tuple(self.codes.T)] = np.arange(len(self.names))
            places = (cells[part].clip(max=size - 2) for part, size in zip(self.parts, shape, strict=True))
            return np.asarray(table[tuple(places)])
        known, asked = _packed(self.codes.T), _packed([cells[part] for part in self.parts])
        order = np.argsort(known)
        nearest = order[np.searchsorted(known, asked, sorter=order).clip(max=len(order) - 1)]
        return np.where(known[nearest] == asked, nearest, UNKNOWN).astype(kind, copy=False)


def _packed(columns: Iterable[NDArray[np.int16]]) -> NDArray[np.uint64]:
    """Up to four 16-bit codes as one number."""
    shifted = [codes.astype(np.uint16).astype(np.uint64) << np.uint64(16 * at) for at, codes in enumerate(columns)]
    return np.asarray(np.bitwise_or.reduce(shifted))


class Tallies:
    def __init__(self, columns: Columns, vocabulary: Vocabulary, period: Period) -> None:
        self.columns = columns
        self.vocabulary = vocabulary
        self.period = period
        self.layout = Layout(columns)
        self.unusable_fields = vocabulary.unmatched_positives(columns)
        """Why a field must not be measured, if it must not."""
        self._cells: dict[tuple[str, ...], Cells] = {}
        self._groups: dict[str, Groups] = {}
        self._tallies: dict[tuple[str, frozenset[Field]], Tally] = {}
        self._contexts: dict[str, Context] = {}

    def cells(self, attribute: str, names: Sequence[str] = ()) -> Cells:
        """Cells with at least the attribute's columns and these, people of unknown group included.

        Requests are widened to a few common ones, since each distinct request costs a pass over the rows.
        """
        parts = self.columns.attributes[attribute]
        outcomes = ["decision"] * self.columns.has_decisions
        if self.columns.label:
            outcomes.append("label" if self.layout.binary_label else "labelled")
        if set(names) <= set(outcomes) and not self.is_proxy(attribute):
            wider = [each for name, each in self.columns.attributes.items() if not self.is_proxy(name)]
            parts = max((each for each in wider if set(parts) <= set(each)), key=len)
        request = tuple(dict.fromkeys([*map(group_column, parts), *outcomes, *sorted(names)]))
        if request not in self._cells:
            self._cells[request] = self.period.cells(request)
        return self._cells[request]

    def is_proxy(self, attribute: str) -> bool:
        """Whether membership is known only as probabilities."""
        return any(self.columns.protected[part].probabilities for part in self.columns.attributes[attribute])

    def groups(self, attribute: str) -> Groups:
        if attribute not in self._groups:
            self._groups[attribute] = self._find_groups(attribute)
        return self._groups[attribute]

    def _find_groups(self, attribute: str) -> Groups:
        parts = self.columns.attributes[attribute]
        columns = tuple(map(group_column, parts))
        present = self.cells(attribute).merged(columns)
        codes = np.column_stack([present[column] for column in columns])
        codes = codes[(codes != UNKNOWN).all(axis=1) & (present.weight > 0)]
        names = [self.vocabulary.names(self.columns, column) for column in columns]
        banded = [bool(self.columns.protected[part].bands) for part in parts]

        def order(group: list[int]) -> list[tuple[int, str]]:
            return [(code, "") if banded[at] else _name_order(names[at][code]) for at, code in enumerate(group)]

        ordered = sorted(codes.tolist(), key=order)
        return Groups(
            tuple(intersection_name([names[at][code] for at, code in enumerate(group)]) for group in ordered),
            columns,
            np.array(ordered, np.int16).reshape(-1, len(columns)),
        )

    def too_many_groups(self, attribute: str) -> str | None:
        count = len(self.groups(attribute).names)
        limit = MAX_GROUPS if len(self.columns.attributes[attribute]) == 1 else MAX_INTERSECTION_GROUPS
        if count <= limit:
            return None
        return f"{attribute!r} has {count:,} groups and the limit is {limit:,}; group numbers with `bands`"

    def tally(self, attribute: str, fields: Iterable[Field] = ()) -> Tally:
        key = attribute, frozenset(fields)
        if key not in self._tallies:
            self._tallies[key] = self._make_tally(attribute, [field for field in _FIELD_ORDER if field in key[1]])
        return self._tallies[key]

    def _make_tally(self, attribute: str, fields: Sequence[Field]) -> Tally:
        groups = self.groups(attribute)
        names = [name for field in fields for name in self.layout.names_of(field)]
        if "score" in names and isinstance(self.period, HeldRows) and not self.is_proxy(attribute):
            cells = self.period.entries([*groups.parts, *names])
        else:
            cells = self.cells(attribute, names)
        index = groups.index(cells, np.int16 if len(groups.names) < 2**15 else np.intp)  # Less to move in the sort.
        cells = replace(cells, columns={"group": index, **{name: cells[name] for name in names}})
        counted = cells.weight > 0
        if not (self.columns.task == "ranking" and "score" in fields):
            counted &= index != UNKNOWN
        cells = (cells if counted.all() else cells.take(counted)).merged(["group", *names])
        group, weight = cells["group"].astype(np.intp), np.ascontiguousarray(cells.weight)
        arrays = {field: self._field(cells, field) for field in fields}
        for shared in (group, weight, *arrays.values()):
            shared.flags.writeable = False

        def part(names: tuple[str, ...], group: NDArray[np.intp], which: slice, unknown: Tally | None = None) -> Tally:
            chosen = {field: values[which] for field, values in arrays.items()}
            return Tally(names, group, weight[which], chosen, cells.score_step, cells.sampled, unknown)

        first = int(group.searchsorted(0))  # UNKNOWN sorts before every group.
        unknown = part(("unknown",), np.broadcast_to(np.intp(0), first), slice(first)) if first else None
        return part(groups.names, group[first:], slice(first, None), unknown)

    def _field(self, cells: Cells, field: Field) -> NDArray[Any]:
        if field in ("features", "stratum"):
            values = np.column_stack([cells[name] for name in self.layout.names_of(field)])
            return values if field == "features" else np.unique(values, axis=0, return_inverse=True)[1].ravel()
        values = cells[field]
        if field == "query":
            return np.unique(values, return_inverse=True)[1]
        if field == "decision":
            return values.astype(np.bool_)
        if values.dtype.kind != "i":
            return values
        numbers = values.astype(np.float64)
        numbers[values == UNKNOWN] = np.nan
        return numbers

    def context(self, attribute: str) -> Context:
        if attribute not in self._contexts:
            named = self.columns.has_named_reference(attribute)
            names = self.groups(attribute).names
            problem = self.unmatched_reference(attribute) or ""
            if not problem and len(names) < 2:
                problem = "only one group is present, so there is nothing to compare it with"
            choose = self._named_reference if named else self._chosen_reference
            self._contexts[attribute] = Context(
                model=self.columns.model(attribute),
                attribute=attribute,
                reference=None if problem else choose(attribute),
                no_reference=problem,
                named_reference=named,
            )
        return self._contexts[attribute]

    def unmatched_reference(self, attribute: str) -> str | None:
        """A message if the user named a reference and the period has nobody in it."""
        if not self.columns.has_named_reference(attribute) or self._named_reference(attribute) is not None:
            return None
        wanted = intersection_name(
            [str(self.columns.protected[p].reference) for p in self.columns.attributes[attribute]]
        )
        seen = list_values(self.groups(attribute).names)
        return f"the reference {wanted!r} of {attribute!r} matches no row; groups seen: {seen}"

    def _named_reference(self, attribute: str) -> int | None:
        groups = self.groups(attribute)
        matches = np.ones(len(groups.names), np.bool_)
        for at, part in enumerate(self.columns.attributes[attribute]):
            names = self.vocabulary.names(self.columns, group_column(part))
            wanted = group_key(self.columns.protected[part].reference)
            matches &= np.array([group_key(names[code]) == wanted for code in groups.codes[:, at]], np.bool_)
        return int(matches.argmax()) if matches.any() else None

    def _chosen_reference(self, attribute: str) -> int:
        """The group with the highest favourable rate, as in the four-fifths rule; of equals, the largest."""
        if not self.columns.has_decisions or "decision" in self.unusable_fields:
            return self._largest_group(attribute)
        hits, totals = self.tally(attribute, ["decision"]).favourable_rates(adverse=self.columns.adverse)
        large = totals >= self.columns.min_rows
        candidates = np.flatnonzero(large) if large.any() else np.arange(len(totals))
        return int(max(candidates, key=lambda group: (hits[group] / totals[group], totals[group])))

    def _largest_group(self, attribute: str) -> int:
        """Of equals in a ranking, the one with the most exposure, so that the groups' names decide nothing."""
        sizes = self.tally(attribute).sizes()
        largest = np.flatnonzero(sizes == sizes.max())
        if len(largest) == 1 or self.columns.task != "ranking":
            return int(largest[0])
        from fairwatch.stats.exposure import exposure_at, shared_exposure  # SciPy is slow to load.

        if self.columns.rank:
            tally = self.tally(attribute, ["rank"])
            exposure = exposure_at(np.maximum(tally.rank, 1))
        else:
            tally = self.tally(attribute, ["score", "query"] if self.columns.query else ["score"])
            exposure = shared_exposure(*tally.places_by_score())
        return int(largest[np.bincount(tally.group, exposure * tally.weight, len(sizes))[largest].argmax()])


def _name_order(name: str) -> tuple[int, str]:
    """Codes in the order of their numbers, then words in the order of the alphabet."""
    return (int(name), "") if name.isdecimal() and len(name) < 18 else (10**18, name.casefold())
