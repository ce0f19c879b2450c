"""Geometric repair: x becomes (1 − λ)·x + λ·T(x), where T maps its group to the barycenter."""

from fairwatch.plugin import Repair, hookimpl
from fairwatch_plugins.repairs._barycenter import BarycenterRepair


class Geometric(BarycenterRepair):
    name = "geometric"
    summary = "Moves everyone's score or features part of the way to the groups' common distribution"
    mixing = "geometric"


@hookimpl
def fairwatch_repairs() -> list[type[Repair]]:
    return [Geometric]
