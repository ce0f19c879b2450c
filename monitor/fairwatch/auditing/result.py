"""The outcome of an audit."""

from collections.abc import Iterator
from typing import Any

from fairwatch.auditing.reading import Audited
from fairwatch.evaluate.evaluator import Evaluator
from fairwatch.evaluate.results import Evaluation
from fairwatch.evaluate.tallies import Tallies
from fairwatch.evaluate.vocabulary import list_values
from fairwatch.export.documents import audit_document
from fairwatch.export.snapshot import FeedStatus
from fairwatch.export.table import audit_table
from fairwatch.ingest.coding import negatives

METRIC_TIMEOUT_SECONDS = 300


def evaluate(audited: Audited, evaluator: Evaluator) -> Evaluation:
    return evaluator.evaluate(audited.tallies, monitor="audit", window="all", origin=audited.origin)


def _several_negatives(tallies: Tallies) -> Iterator[str]:
    """A misspelt positive value, or a `pending`, would otherwise pass for a refusal unseen."""
    for role, settings in (("decision", tallies.columns.decision), ("label", tallies.columns.label)):
        notes = tallies.vocabulary.notes.get(role)
        if settings and notes and len(values := negatives(settings, notes.seen)) > 1:
            yield f"Among the {role}s that count as negative: {list_values(values)}."


class AuditResult(dict[str, Any]):
    """The document that `fairwatch audit --format json` prints. `str()` gives the table."""

    def __init__(self, audited: Audited, evaluation: Evaluation, source: str) -> None:
        set_aside = {reason: (entry.count, entry.where) for reason, entry in audited.set_aside.entries.items()}
        self._feed = FeedStatus(feed="predictions", source=source, rows_read=audited.rows_read, set_aside=set_aside)
        self._columns = audited.tallies.columns
        self._evaluation = evaluation
        self._remarks = list(_several_negatives(audited.tallies))
        super().__init__(audit_document(self._columns, evaluation, self._feed))

    @property
    def readings(self) -> list[dict[str, Any]]:
        readings: list[dict[str, Any]] = self["readings"]
        return readings

    def __str__(self) -> str:
        return audit_table(self._columns, self._evaluation, self._feed, self._remarks)
