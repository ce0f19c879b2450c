"""The gaps that can be explained, and the counts behind one in each segment."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairwatch.config.columns import Columns
from fairwatch.evaluate.cells import Cells
from fairwatch.evaluate.layout import segment_column
from fairwatch.evaluate.tallies import Groups, Tallies
from fairwatch.stats.decomposition import Strata
from fairwatch.stats.intervals import Floats


@dataclass(frozen=True)
class Gap:
    """A comparison of two groups' means: of a decision or, without `of_decisions`, of the score."""

    title: str
    ratio: bool = False
    label: int | None = None
    of_decisions: bool = True

    def applies(self, columns: Columns) -> bool:
        if not self.of_decisions:
            return columns.score is not None
        labelled = columns.label is not None and columns.task == "classification"
        return columns.has_decisions and (self.label is None or labelled)

    @property
    def cell_columns(self) -> list[str]:
        return ["decision", *["label"] * (self.label is not None)] if self.of_decisions else ["score"]

    def strata(self, sums: Floats) -> Strata:
        """From `segment_sums` of both periods, stacked."""
        people, first, second = np.moveaxis(sums, 1, 0)
        return Strata.of_rates(first, people) if self.of_decisions else Strata.of_sums(people, first, second)


GAPS = {
    "disparate_impact": Gap("disparate impact", ratio=True),
    "parity_gap": Gap("the parity gap"),
    "tpr_gap": Gap("the gap in true positive rates", label=1),
    "fpr_gap": Gap("the gap in false positive rates", label=0),
    "mean_score_gap": Gap("the gap in mean scores", of_decisions=False),
}


def segment_sums(tallies: Tallies, gap: Gap, attribute: str, pair: tuple[str, str], segment: str | None) -> Floats:
    """People, the sum of their values and of the squares; by group, and by segment from the empty value onwards."""
    columns, column = tallies.columns, segment_column(segment) if segment else None
    cells = tallies.cells(attribute, [*["score"] * (not gap.of_decisions), *([column] if column else [])])
    codes = cells[column].astype(np.intp) + 1 if column else np.zeros(len(cells), np.intp)
    count = len(tallies.vocabulary.names(columns, column)) + 1 if column else 1
    return sums_by(codes, count, cells, columns, gap, tallies.groups(attribute), pair)


def sums_by(
    codes: NDArray[np.intp], count: int, cells: Cells, columns: Columns, gap: Gap, groups: Groups, pair: tuple[str, str]
) -> Floats:
    """People, the sum of their values and of the squares; by group, and by the code of each cell."""
    index, weight = groups.index(cells), cells.weight
    if not gap.of_decisions:
        values = cells["score"]
    elif gap.label is None:
        values = cells["decision"] != columns.adverse
    else:
        values, weight = cells["decision"], weight * (cells["label"] == gap.label)
    members = [index == groups.names.index(name) if name in groups.names else False for name in pair]
    powers = [weight * values.astype(np.float64) ** power for power in range(3)]
    return np.array([[np.bincount(codes, each * member, count) for member in members] for each in powers], np.float64)
