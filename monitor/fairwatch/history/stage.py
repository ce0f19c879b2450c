"""Writes each cycle to the history."""

from datetime import timedelta

import fairwatch
from fairwatch.history.database import Alert, History
from fairwatch.history.days import copy_days
from fairwatch.history.readings import alerts_of, points_of
from fairwatch.ingest.wall_clock import HOUR, MINUTE, micros
from fairwatch.stages import Cycle, Section, Setup, Stage


def keeps_daily_cells(keep_for: timedelta | None) -> bool:
    """With a retention under a day, the store never holds a whole one."""
    return keep_for is None or keep_for >= timedelta(days=1)


class HistoryStage(Stage):
    name = "history"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._history = History(setup.folder)
        self._configuration: int | None = None
        self._written: tuple[int, list[Alert]] | None = None
        self._hour: int | None = None
        self._behind = False
        self._since = 0.0

    def run(self, cycle: Cycle) -> Section:
        if self._configuration is None:
            self._configuration = self._history.configure(cycle.now, fairwatch.__version__, self.setup.settings)
            self._since = self._history.configurations()[0].since / 1e6
        section = cycle.sections.get("alerts")
        alerts = alerts_of(section.data, self._configuration) if section and section.data else []
        news = cycle.now // MINUTE, alerts
        if news != self._written or any(view.changed for view in cycle.views):
            points = [p for view in cycle.views for p in points_of(view.evaluation, cycle.now, self._configuration)]
            self._history.record(points, alerts)
            self._written = news

        # An hour's first cycle comes before retention can reach the day that has just ended. Rows that arrive
        # already past retention can go at the end of this very cycle, so they cannot wait.
        new_hour = cycle.now // HOUR != self._hour
        if new_hour or (self._behind and cycle.caught_up) or self._has_expired_rows(cycle):
            if keeps_daily_cells(self.setup.monitor.keep_for):
                copy_days(self._history, cycle.store, cycle.now, self._configuration)
            if new_hour:
                self._history.thin(cycle.now)
            self._hour = cycle.now // HOUR
        self._behind = not cycle.caught_up
        return Section(data={"since": self._since})

    def _has_expired_rows(self, cycle: Cycle) -> bool:
        span, keep_for = cycle.store.span(), self.setup.monitor.keep_for
        return bool(span and keep_for and span[0] < cycle.now - micros(keep_for) - 2 * HOUR)
