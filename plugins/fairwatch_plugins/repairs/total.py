"""Total repair: every group is mapped to the Wasserstein barycenter of them all."""

from pydantic import field_validator

from fairwatch.plugin import Repair, hookimpl
from fairwatch_plugins.repairs._barycenter import BarycenterOptions, BarycenterRepair


class TotalOptions(BarycenterOptions):
    """Total repair takes a target only to check that it is met."""

    @field_validator("level")
    @classmethod
    def _all_the_way(cls, level: float | None) -> float | None:
        if level not in (None, 1):
            raise ValueError("total repair is level 1; for less, use the method geometric or random")
        return level


class Total(BarycenterRepair):
    name = "total"
    summary = "Gives every group the same distribution of scores or features, with the least squared change"
    options_type = TotalOptions
    mixing = "geometric"

    def aim(self) -> tuple[float, float | None]:
        return 1.0, self.options.target


@hookimpl
def fairwatch_repairs() -> list[type[Repair]]:
    return [Total]
