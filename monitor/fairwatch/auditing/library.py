"""`fairwatch.audit`: the audit of a table in memory."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairwatch.auditing.counterfactual import add_counterfactual
from fairwatch.auditing.reading import read_table
from fairwatch.auditing.result import METRIC_TIMEOUT_SECONDS, AuditResult, evaluate
from fairwatch.auditing.settings import columns_for
from fairwatch.config.columns import Columns
from fairwatch.evaluate.evaluator import Evaluator
from fairwatch.groups import spelling
from fairwatch.host.registry import Registry
from fairwatch.ingest.recorder import Recorder
from fairwatch.plugin import InputError, Task


def audit(
    frame: Any,
    protected: str | Sequence[str] | Mapping[str, Any] = (),
    *,
    decision: str | Mapping[str, Any] | None = None,
    label: str | Mapping[str, Any] | None = None,
    score: str | Mapping[str, Any] | None = None,
    threshold: float | None = None,
    adverse: bool = False,
    reference: Mapping[str, Any] | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    intersect: Sequence[Sequence[str]] = (),
    weight: str | None = None,
    given: str | Sequence[str] = (),
    features: str | Sequence[str] = (),
    counterfactual: str | Mapping[str, Any] | Callable[[Any], Any] | None = None,
    task: Task = "classification",
    query: str | None = None,
    rank: str | None = None,
    min_rows: int | None = None,
    metrics: Sequence[str] | Mapping[str, Any] | None = None,
) -> AuditResult:
    """Measure a pandas, Polars or Arrow table, as `fairwatch audit` does a file. Raises InputError for bad input.

    The arguments name columns, as the flags do; each may also be the mapping that a configuration would hold, such
    as `decision={"column": "outcome", "positive": ["approved"]}`. `counterfactual` may be the model itself: a
    function from a table like `frame` to scores or decisions; among several attributes, give
    `{"function": model, "attribute": "sex"}`.
    """
    arguments = {name: value for name, value in locals().items() if name != "frame"}
    flip: Mapping[str, Any] = counterfactual if isinstance(counterfactual, Mapping) else {"function": counterfactual}
    if callable(predict := flip.get("function")):
        del arguments["counterfactual"]
    columns = columns_for(arguments, Columns)
    table = _as_arrow(frame, Recorder(columns).wanted)
    if callable(predict):
        table, columns = add_counterfactual(frame, table, columns, predict, flip.get("attribute"))
    evaluator = Evaluator(columns, _registry(_places_of_packages()), METRIC_TIMEOUT_SECONDS)
    audited = read_table(table, columns)
    return AuditResult(audited, evaluate(audited, evaluator), "table")


def _places_of_packages() -> tuple[tuple[Path, int], ...]:
    """Installing or removing a package changes its folder's time."""
    return tuple((place, place.stat().st_mtime_ns) for place in map(Path, sys.path) if place.is_dir())


@lru_cache(maxsize=1)
def _registry(places: tuple[tuple[Path, int], ...]) -> Registry:
    """Finding the plugins takes longer than the audit of a small table."""
    return Registry.discover()


def _as_arrow(frame: Any, wanted: Sequence[str]) -> pa.Table:
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        return _from_pandas(frame, wanted)
    try:
        return frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"audit takes a pandas, Polars or Arrow table, and this is none: {error}") from None


def _from_pandas(frame: Any, wanted: Sequence[str]) -> pa.Table:
    """Only the wanted columns are converted: the others may be large, or hold what Arrow cannot."""
    paths = [name.strip().casefold() for name in wanted]
    names, arrays = [str(name) for name in frame.columns], []
    for position, name in enumerate(names):
        folded = name.strip().casefold()
        if not any(path == folded or path.startswith((f"{folded}.", f"{folded}[")) for path in paths):
            arrays.append(pa.nulls(len(frame)))
            continue
        values = frame.iloc[:, position]
        # Arrow holds the intervals of `pandas.cut` as pairs and periods as counts, which would name the groups.
        if getattr(values.dtype, "categories", values).dtype.name.startswith(("interval", "period")):
            values = values.map(str, na_action="ignore")
        try:
            arrays.append(pa.array(values, from_pandas=True))
        except (pa.ArrowException, OverflowError):  # Such as 1 and "1" in one column.
            arrays.append(pa.array([spelling(value) for value in values], pa.string(), mask=values.isna().to_numpy()))
    return pa.table(arrays, names)
