"""The report as one HTML file that needs no other."""

import base64
import time
from collections.abc import Sequence

import yaml

from fairwatch.auditing.reading import Audited
from fairwatch.evaluate.results import Evaluation
from fairwatch.page.rendering import render
from fairwatch.plugin import Json, Limit
from fairwatch.report.spreadsheet import tables_csv
from fairwatch.report.subject import Subject
from fairwatch.report.tables import TableOptions


def report_html(subjects: Sequence[Subject]) -> str:
    def indented(settings: Json) -> str:
        return yaml.safe_dump(settings, default_flow_style=None, sort_keys=False, allow_unicode=True)

    return render(
        "report.html",
        subjects=subjects,
        now=time.time(),
        four_fifths=Limit(min=0.8),
        indented=indented,
        csv=base64.b64encode(tables_csv(subjects).encode("utf-8-sig")).decode(),
    )


def audit_html(audited: Audited, evaluation: Evaluation, options: TableOptions | None = None) -> str:
    """The report on whole files."""
    subject = Subject(
        name=audited.origin,
        period="all rows",
        source=audited.origin,
        tallies=audited.tallies,
        evaluation=evaluation,
        options=options or TableOptions(),
        rows_read=audited.rows_read,
        set_aside=[(reason, entry.count, entry.where) for reason, entry in audited.set_aside.entries.items()],
    )
    return report_html([subject])
