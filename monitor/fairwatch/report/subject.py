"""All that a report says about one model in one period."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from fairwatch.evaluate.results import Evaluation, Finding
from fairwatch.evaluate.tallies import Tallies
from fairwatch.history.database import Alert, Configuration
from fairwatch.page import words
from fairwatch.page.charts import Plot
from fairwatch.page.distributions import Histograms, histograms
from fairwatch.plugin import InputError
from fairwatch.report.tables import TableOptions, Tables, impact_tables


@dataclass(frozen=True, kw_only=True)
class Past:
    """What the daemon's history has of the period."""

    alerts: Sequence[Alert]
    firing_before: Sequence[Alert]
    configurations: Sequence[Configuration]
    chart: Plot | None
    window: str


@dataclass(kw_only=True)
class Subject:
    name: str
    period: str
    source: str
    tallies: Tallies
    evaluation: Evaluation
    options: TableOptions
    rows_read: int
    set_aside: Sequence[tuple[str, int, str]]
    """The reason, the number of rows, and the place of one."""
    caveats: list[str] = field(default_factory=list)
    """What a reader must know before trusting the figures."""
    past: Past | None = None

    @cached_property
    def tables(self) -> Tables:
        return impact_tables(self.tallies, self.options)

    @cached_property
    def limited(self) -> list[Finding]:
        """The findings that have a limit, the worst first."""
        return sorted((each for each in self.evaluation.findings if each.reading.limit), key=words.severity)

    def by_metric(self, attribute: str) -> dict[str, list[Finding]]:
        """The attribute's main findings that have a limit."""
        found: dict[str, list[Finding]] = {}
        for finding in self.limited:
            if finding.attribute == attribute and finding.reading.subject is None:
                found.setdefault(finding.metric, []).append(finding)
        return found

    def others(self, attribute: str) -> list[Finding]:
        return [
            finding
            for finding in self.evaluation.findings
            if finding.attribute == attribute and (finding.reading.subject or not finding.reading.limit)
        ]

    @cached_property
    def histograms(self) -> dict[str, Histograms | None]:
        drawn = {}
        for attribute in self.tallies.columns.protected:
            # Where the daily cells lack scores, the readings about scores say so.
            with suppress(InputError):
                drawn[attribute] = histograms(self.tallies, attribute, 0)
        return drawn

    def gather(self) -> None:
        """Take all that the report needs from the rows, so that their store can be let go."""
        _ = self.tables, self.histograms

    @property
    def score_step(self) -> float:
        return max((table.score_step for table in self.tables.local_law), default=0)
