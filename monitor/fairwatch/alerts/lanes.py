"""What the watch over a rate limit remembers. A lane is one guard of one group."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairwatch.alerts.guards import Guards, Indices
from fairwatch.alerts.timing import BEGINNING, Times
from fairwatch.plugin import Json
from fairwatch.stats.intervals import Floats
from fairwatch.stats.sequential import BETS

MEMORIES = (0.99, 0.8, 1.0)
"""What each step keeps of the past counts: a slow memory to bet on, a fast one to spot a new leader, and a total."""
NO_CAPITAL = -1e4
"""Stands for the log of 0, which JSON cannot hold."""


@dataclass
class Lanes:
    """Every array runs by group along its second axis."""

    groups: tuple[str, ...]
    broken: NDArray[np.bool_]
    pooled_only: NDArray[np.bool_]
    """Broken in a window's pooled counts, although not bucket by bucket."""
    rival: Indices
    """Whom a broken lane lost against."""
    edge: Times
    """Where the data that caused the lane's last change ends. Only later data can cause the next."""
    capital: Floats
    """By guard, group and bet."""
    memory: Floats
    """By layer, group, kind of memory, and then hits and totals."""

    @classmethod
    def fresh(cls, groups: tuple[str, ...], guards: Guards) -> "Lanes":
        shape = (len(guards.each), len(groups))
        return cls(
            groups,
            broken=np.zeros(shape, bool),
            pooled_only=np.zeros(shape, bool),
            rival=np.zeros(shape, np.intp),
            edge=np.full(shape, BEGINNING),
            capital=np.full((*shape, BETS), NO_CAPITAL),
            memory=np.zeros((guards.layers, len(groups), len(MEMORIES), 2)),
        )

    @classmethod
    def from_json(cls, saved: Json, guards: Guards) -> "Lanes":
        lanes = cls.fresh(tuple(saved["groups"]), guards)
        for name, array in lanes._arrays().items():
            array[...] = np.reshape(saved[name], array.shape)
        return lanes

    def to_json(self) -> Json:
        return {"groups": list(self.groups), **{name: array.tolist() for name, array in self._arrays().items()}}

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    def widened(self, names: set[str], guards: Guards) -> "Lanes":
        """With fresh lanes for new groups. Names stay sorted, so that no tie depends on who came first."""
        if names <= set(self.groups):
            return self
        wider = Lanes.fresh(tuple(sorted({*self.groups, *names})), guards)
        numbers = {name: number for number, name in enumerate(wider.groups)}
        places = np.array([numbers[name] for name in self.groups], np.intp)
        for name, array in wider._arrays().items():
            array[:, places] = getattr(self, name)
        wider.rival[:, places] = places[self.rival]
        return wider
