"""Rows that are merged into cells as they are read, so that a file larger than memory can be audited."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairwatch.evaluate.cells import Cells, central_spread, grid_for
from fairwatch.evaluate.layout import Layout, Records
from fairwatch.evaluate.sampling import sample_keys

MEMORY_BYTES = 384 * 2**20
"""The most that is held of rows. Past it, scores go on a grid and features are measured on a sample."""

_WIDE_SAMPLE_BYTES = 128 * 2**20


class MemoryPeriod:
    """Exact while the records fit `memory_bytes`."""

    def __init__(self, layout: Layout, memory_bytes: int = MEMORY_BYTES) -> None:
        self._layout = layout
        self._memory_bytes = memory_bytes
        self._parts: list[Records] = []
        self._held_bytes = 0
        self._summary: _Summary | None = None

    def add(self, records: Records) -> None:
        if not records:
            return
        self._parts.append(records)
        self._held_bytes += sum(values.nbytes for values in records.values())
        if self._summary is None and self._held_bytes > self._memory_bytes:
            self._summary = _Summary(self._layout, self._parts, min(_WIDE_SAMPLE_BYTES, self._memory_bytes // 3))
        while self._summary and self._parts:
            self._summary.add(self._parts.pop(0))

    def cells(self, names: Sequence[str]) -> Cells:
        if self._summary:
            return self._summary.cells(names)
        parts = [self._layout.cells(records, names).merged(names) for records in self._parts]
        if len(parts) == 1:
            return parts[0]
        return Cells.joined(parts or [self._layout.cells(self._layout.no_records(), names)]).merged(names)

    def entries(self, names: Sequence[str]) -> Cells:
        if self._summary or not self._parts:
            return self.cells(names)
        return Cells.joined([self._layout.cells(records, names) for records in self._parts])


class _Summary:
    """Exact counts with scores on a grid, for each attribute; and an even sample of whole rows for the rest."""

    def __init__(self, layout: Layout, first: Sequence[Records], sample_bytes: int) -> None:
        self._layout = layout
        self._sample_bytes = sample_bytes
        self._step = 0.0
        if score := layout.columns.score:
            scores = np.concatenate([records["score"][::16] for records in first])
            self._step = score.grid or grid_for(
                score.range[1] - score.range[0] if score.range else central_spread(scores)
            )
        self._counts: dict[tuple[str, ...], Cells | None] = dict.fromkeys(layout.narrow_requests())
        self._sample: list[Records] = []
        self._share = 1.0
        self._rows = 0

    def add(self, records: Records) -> None:
        for names, before in self._counts.items():
            cells = self._layout.cells(records, names).on_grid(self._step).merged(names)
            self._counts[names] = cells if before is None else Cells.joined([before, cells]).merged(names)
        count = len(next(iter(records.values())))
        keys = sample_keys(records.get("query", np.arange(self._rows, self._rows + count)))
        self._rows += count
        self._sample.append(_below({**records, "key": keys}, self._share))
        while sum(values.nbytes for part in self._sample for values in part.values()) > self._sample_bytes:
            self._share /= 2
            self._sample = [_below(part, self._share) for part in self._sample]

    def cells(self, names: Sequence[str]) -> Cells:
        covering = [cells for held, cells in self._counts.items() if cells is not None and set(names) <= set(held)]
        if covering:
            return min(covering, key=len).merged(names)
        sample = Cells.joined([self._layout.cells(part, names) for part in self._sample])
        return replace(sample.merged(names), sampled=self._share)


def _below(records: Records, share: float) -> Records:
    chosen = records["key"] < share
    return {name: values[chosen] for name, values in records.items()}
