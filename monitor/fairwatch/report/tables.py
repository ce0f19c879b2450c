"""The four-fifths table (29 CFR 1607.4(D)) and the tables of New York City's Local Law 144 (6 RCNY 5-301)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, TypeAlias

import numpy as np

from fairwatch.config.columns import Columns, Text
from fairwatch.evaluate.cells import Cells
from fairwatch.evaluate.tallies import Tallies
from fairwatch.evaluate.vocabulary import list_values
from fairwatch.groups import INTERSECTION_JOINER, UNKNOWN
from fairwatch.plugin import InputError, Options
from fairwatch.stats.intervals import mover_ratio
from fairwatch.stats.transport import Distribution

Rule: TypeAlias = Literal["four_fifths", "local_law_144"]
Measure: TypeAlias = Literal["selection_rate", "scoring_rate"]

_FOUR_FIFTHS = Fraction(4, 5)
_SMALL_SHARE = Fraction(2, 100)
_USUAL_NAMES = {"sex": {"sex", "gender"}, "race": {"race", "ethnicity", "ethnic"}}


class TableOptions(Options):
    sex: Text | None = None
    race: Text | None = None
    exclude_small: Text | None = None
    """The auditor's justification for leaving categories under 2% out of the ratios."""

    def attribute(self, role: str, columns: Columns) -> str | None:
        """The protected attribute that is the law's `sex` or `race`: the chosen one, or the only one so named."""
        if chosen := getattr(self, role):
            found = [name for name in columns.protected if name.casefold() == chosen.strip().casefold()]
            if not found:
                known = list_values(list(columns.protected))
                raise InputError(f"--{role} names {chosen!r}, which is not a protected attribute; there are {known}")
        else:
            found = [name for name in columns.protected if _USUAL_NAMES[role] & set(re.split(r"[\W_]+", name.lower()))]
            found = [name for name in found if name.lower() == role] or found
        return found[0] if len(found) == 1 else None


@dataclass(frozen=True)
class Category:
    name: str
    people: float
    selected: float
    rate: float
    share: float
    ratio: float | None
    low: float | None
    high: float | None
    below_four_fifths: bool | None
    note: str


@dataclass(frozen=True)
class ImpactTable:
    rule: Rule
    measure: Measure
    attribute: str
    categories: tuple[Category, ...]
    reference: str | None
    unknown: float
    median: float | None
    proxy: bool
    score_step: float
    """The grid that the scores behind a scoring rate were rounded to, or 0."""


@dataclass(frozen=True)
class Tables:
    four_fifths: list[ImpactTable]
    local_law: list[ImpactTable]
    missing: list[str]
    """Why a table that one would expect is not there."""


def impact_tables(tallies: Tallies, options: TableOptions) -> Tables:
    columns = tallies.columns
    roles = {role: options.attribute(role, columns) for role in _USUAL_NAMES}
    missing = [
        f"Local Law 144's tables by {role} need one protected attribute for it, and no single one has such a name; "
        f"`fairwatch report --{role}` chooses it."
        for role, name in roles.items()
        if name is None
    ]
    lawful = [name for name in dict.fromkeys(roles.values()) if name]
    crossed = columns.model_copy(update={"intersections": (tuple(lawful),) if len(lawful) == 2 else ()})
    by_law = dict.fromkeys(lawful, tallies)
    if crossed.intersections:
        by_law[INTERSECTION_JOINER.join(lawful)] = Tallies(crossed, tallies.vocabulary, tallies.period)

    measures: list[Measure] = []
    if problem := tallies.unusable_fields.get("decision"):
        missing.append(f"There are no selection rates, because {problem}.")
    elif columns.has_decisions:
        measures.append("selection_rate")
    if columns.score:
        measures.append("scoring_rate")

    def tables(rule: Rule, sources: dict[str, Tallies], wanted: Sequence[Measure]) -> list[ImpactTable]:
        made = []
        for measure in wanted:
            for name, source in sources.items():
                try:
                    made.append(_table(rule, measure, source, name, excluding=options.exclude_small is not None))
                except InputError as error:
                    missing.append(f"There is no table of {measure.replace('_', ' ')}s by {name}: {error}.")
        return made

    selection = [measure for measure in measures if measure == "selection_rate"]
    four_fifths = tables("four_fifths", dict.fromkeys(columns.attributes, tallies), selection)
    return Tables(four_fifths, tables("local_law_144", by_law, measures), list(dict.fromkeys(missing)))


def _median(cells: Cells) -> float:
    """Of the whole sample, people of unknown category included."""
    scores = Distribution.of(cells["score"], cells.weight)
    lower, upper = scores.quantile([0.5 - 1e-12, 0.5 + 1e-12]).tolist()
    return float(lower + (upper - lower) / 2)


def _exact(people: float) -> Fraction:
    # Twelve digits leave behind the rounding errors in a sum of fractional weights.
    return Fraction(f"{people:.12g}")


def _table(rule: Rule, measure: Measure, tallies: Tallies, attribute: str, *, excluding: bool) -> ImpactTable:
    if problem := tallies.too_many_groups(attribute):
        raise InputError(problem)
    columns, groups = tallies.columns, tallies.groups(attribute)
    cells = tallies.cells(attribute, ["score"] if measure == "scoring_rate" else [])
    if cells.sampled < 1:
        raise InputError("there are too many rows to count it unasked; list it as an intersection")
    if not groups.names:
        raise InputError("no row has a known category")
    median = None
    if measure == "scoring_rate":
        median = _median(cells)
        selected = cells["score"] < median if columns.adverse else cells["score"] > median
    else:
        selected = cells["decision"] != columns.adverse
    index, count = groups.index(cells) - UNKNOWN, len(groups.names) + 1
    unknown, *people = np.bincount(index, cells.weight, count).tolist()
    hits = np.bincount(index, cells.weight * selected, count)[1:].tolist()
    rates = [_exact(hit) / _exact(total) for hit, total in zip(hits, people, strict=True)]
    shares = [_exact(total) / _exact(sum(people)) for total in people]

    everyone = range(len(people))
    few = {at for at in everyone if people[at] < columns.min_rows}
    excluded = {at for at in everyone if shares[at] < _SMALL_SHARE and excluding and rule == "local_law_144"}
    # The Uniform Guidelines discount small numbers. The city's rule knows no exception but its 2%.
    candidates = set(everyone) - excluded if rule == "local_law_144" else set(everyone) - few or set(everyone)
    best = max(sorted(candidates), key=lambda at: (rates[at], people[at]), default=None)
    lacking = ""
    if len(people) - len(excluded) < 2:
        best, lacking = None, "no other category to compare with"
    elif best is None or not rates[best]:
        best, lacking = None, "the highest rate is 0"

    def category(at: int) -> Category:
        ratio = low = high = None
        note = "under 2%, left out of the ratios" if at in excluded else lacking
        if best is not None and not note:
            ratio = rates[at] / rates[best]
            if at != best:
                low, high = map(float, mover_ratio(hits[at], people[at], hits[best], people[best]))
            notes = ["highest rate"] * (at == best) + [f"fewer than {columns.min_rows} people"] * (at in few)
            note = "; ".join(notes)
        return Category(
            groups.names[at],
            people[at],
            hits[at],
            float(rates[at]),
            float(shares[at]),
            None if ratio is None else float(ratio),
            low,
            high,
            None if ratio is None else ratio < _FOUR_FIFTHS,
            note,
        )

    reference = None if best is None else groups.names[best]
    categories, proxy = tuple(map(category, everyone)), tallies.is_proxy(attribute)
    return ImpactTable(rule, measure, attribute, categories, reference, unknown, median, proxy, cells.score_step)
