"""The stages of a cycle, in the order in which they run."""

from fairwatch.alerts.stage import AlertStage
from fairwatch.history.stage import HistoryStage
from fairwatch.repair.stage import RepairStage
from fairwatch.stages import Stage

STAGES: tuple[type[Stage], ...] = (AlertStage, RepairStage, HistoryStage)
