"""Random repair: x becomes T(x) with probability λ, which leaves at most 1 − λ of the total variation."""

from fairwatch.plugin import Repair, hookimpl
from fairwatch_plugins.repairs._barycenter import BarycenterRepair


class Random(BarycenterRepair):
    name = "random"
    summary = "Moves a random share of people all the way to the groups' common distribution"
    mixing = "random"


@hookimpl
def fairwatch_repairs() -> list[type[Repair]]:
    return [Random]
