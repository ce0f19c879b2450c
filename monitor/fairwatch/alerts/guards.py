"""Which two rates are compared to guard a limit."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fairwatch.alerts.counts import EVERYONE
from fairwatch.plugin import RateClaim, Rates
from fairwatch.stats.intervals import Floats

Indices: TypeAlias = NDArray[np.intp]
Pair: TypeAlias = tuple[Floats, Floats, Floats, Floats]


class Guard(NamedTuple):
    """A claim about favourable rates in one layer of the counts."""

    layer: int
    ratio: float
    tolerance: float
    swapped: bool

    @classmethod
    def of(cls, claim: RateClaim, *, adverse: bool) -> "Guard":
        if claim.label is None:
            return cls(EVERYONE, claim.ratio, claim.tolerance, claim.swapped)
        if not adverse:
            return cls(1 + claim.label, claim.ratio, claim.tolerance, claim.swapped)
        # The claim is about positive rates, and each favourable rate is 1 less that.
        tolerance = (1 - claim.ratio + claim.tolerance) / claim.ratio
        return cls(1 + claim.label, 1 / claim.ratio, tolerance, not claim.swapped)

    @property
    def is_testable(self) -> bool:
        """Whether some rates break it and others keep it."""
        return -0.99 < self.tolerance < 0.99 * self.ratio


class Guards:
    """A limit's claims. Arrays about them run by guard and then by group.

    Each group is compared with one rival at a time, so the cost grows with the groups and not with their pairs.
    """

    def __init__(self, claims: Sequence[RateClaim], *, adverse: bool, reference: str | None) -> None:
        stated = [Guard.of(claim, adverse=adverse) for claim in claims if claim.ratio > 0]
        stated = [guard for guard in dict.fromkeys(stated) if guard.is_testable]
        # Without a named reference, a limit that cuts both ways is guarded from the loser's side alone.
        self._from_loser = [
            reference is None and (guard.layer == EVERYONE or guard._replace(swapped=not guard.swapped) in stated)
            for guard in stated
        ]
        kept = [index for index, guard in enumerate(stated) if not (guard.swapped and self._from_loser[index])]
        self.each = [stated[index] for index in kept]
        self._from_loser = [self._from_loser[index] for index in kept]
        self.reference = reference
        self.used_layers = sorted({guard.layer for guard in self.each})
        self.layers = 3 if any(self.used_layers) else 1
        self.layer = np.array([guard.layer for guard in self.each], np.intp)[:, None]
        self.ratio = np.array([guard.ratio for guard in self.each])[:, None]
        self.tolerance = np.array([guard.tolerance for guard in self.each])[:, None]
        self._swapped = np.array([guard.swapped for guard in self.each], bool)[:, None]

    def rivals(self, merit: Floats, groups: tuple[str, ...]) -> Indices:
        """Whom each group is compared with, given how well each fares by time, layer and group.

        That is the reference or, for the group that leads, the best of the rest. A group with no rival gets itself.
        """
        shape = (len(merit), len(self.each), len(groups))
        if self.reference is not None:
            return np.full(shape, groups.index(self.reference))
        leader = merit[:, EVERYONE].argmax(axis=-1)
        rivals = np.broadcast_to(leader[:, None, None], shape).copy()
        leads = np.arange(len(groups)) == leader[:, None]
        for index, guard in enumerate(self.each):
            if self._from_loser[index]:
                rivals[:, index][leads] = np.where(leads, -np.inf, merit[:, guard.layer]).argmax(axis=-1)
        return rivals

    def pair(self, rates: Rates, members: Indices, rivals: Indices) -> Pair:
        """The counts (k0, n0, k1, n1) of each claim, by time, guard and member. With no rival they are 0."""
        time = np.arange(len(rates.hits))[:, None, None]
        first, second = np.where(self._swapped, rivals, members), np.where(self._swapped, members, rivals)
        k0, n0, k1, n1 = (
            column[time, self.layer, side] * (rivals != members) for side in (first, second) for column in rates
        )
        return k0, n0, k1, n1

    def shortfall(self, pair: Pair) -> Floats:
        """How far the estimates alone break the claim, times both sizes."""
        k0, n0, k1, n1 = pair
        return np.asarray((self.ratio * k1 - self.tolerance * n1) * n0 - k0 * n1)
