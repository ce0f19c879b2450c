"""The outcome of an audit."""

from typing import Any

from fairwatch.auditing.reading import Audited
from fairwatch.evaluate.evaluator import Evaluator
from fairwatch.evaluate.results import Evaluation
from fairwatch.export.documents import audit_document
from fairwatch.export.snapshot import FeedStatus
from fairwatch.export.table import audit_table

METRIC_TIMEOUT_SECONDS = 300


def evaluate(audited: Audited, evaluator: Evaluator) -> Evaluation:
    return evaluator.evaluate(audited.tallies, monitor="audit", window="all", origin=audited.origin)


class AuditResult(dict[str, Any]):
    """The document that `fairwatch audit --format json` prints. `str()` gives the table."""

    def __init__(self, audited: Audited, evaluation: Evaluation, source: str) -> None:
        set_aside = {reason: (entry.count, entry.where) for reason, entry in audited.set_aside.entries.items()}
        self._feed = FeedStatus(feed="predictions", source=source, rows_read=audited.rows_read, set_aside=set_aside)
        self._columns = audited.tallies.columns
        self._evaluation = evaluation
        super().__init__(audit_document(self._columns, evaluation, self._feed))

    @property
    def readings(self) -> list[dict[str, Any]]:
        readings: list[dict[str, Any]] = self["readings"]
        return readings

    def __str__(self) -> str:
        return audit_table(self._columns, self._evaluation, self._feed)
