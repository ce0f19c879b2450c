"""The ratio of two rates among people who are otherwise alike (Mantel and Haenszel, 1959)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fairwatch.stats.intervals import Floats, mover_ratio

_FEWEST_FOR_LOG_SCALE = 10


@dataclass(frozen=True)
class StratifiedRatio:
    ratio: float | None
    """None where the reference has no hit in the strata that hold both groups."""
    low: float
    high: float
    method: str
    strata: int
    """How many strata hold both groups. The others say nothing."""
    rows: float
    """How many of the monitored group are in those."""


def mantel_haenszel(
    k0: Floats, n0: Floats, k1: Floats, n1: Floats, alpha: float = 0.05, *, cautious: bool = False
) -> StratifiedRatio | None:
    """Σ k0·n1/N over Σ k1·n0/N, with one entry for each stratum; None where no stratum holds both groups.

    The interval is Greenland and Robins's (1985). It collapses where hits or misses are few, so there the ratio is
    read as one of two standardised rates, with MOVER's interval at their effective sizes. `cautious` spans both.
    """
    shared = (n0 > 0) & (n1 > 0)
    if not shared.any():
        return None
    k0, n0, k1, n1 = k0[shared], n0[shared], k1[shared], n1[shared]
    everyone = n0 + n1
    above, below = float((k0 * n1 / everyone).sum()), float((k1 * n0 / everyone).sum())
    weights = n0 * n1 / everyone
    sizes = np.array([weights.sum() ** 2 / (weights**2 / size).sum() for size in (n0, n1)])
    hits = sizes * np.minimum(np.array([above, below]) / weights.sum(), 1)
    low, high = map(float, mover_ratio(hits[0], sizes[0], hits[1], sizes[1], alpha, cautious=cautious))
    method = "mover"
    spread = float(((n0 * n1 * (k0 + k1) - k0 * k1 * everyone) / everyone**2).sum())
    # Where the strata all but settle the decision, the counts look ample and the variance still rests on a handful.
    if min(hits.min(), (sizes - hits).min()) >= _FEWEST_FOR_LOG_SCALE and spread >= _FEWEST_FOR_LOG_SCALE / 4:
        factor = math.exp(-ndtri(alpha / 2) * math.sqrt(spread / (above * below)))
        ends = above / below / factor, above / below * factor
        low, high = (min(low, ends[0]), max(high, ends[1])) if cautious else ends
        method = "mover_and_greenland_robins" if cautious else "greenland_robins"
    # Twelve digits leave rounding errors behind, so a ratio that is 0.8 on paper is not beyond that limit.
    ratio = float(f"{above / below:.12g}") if below > 0 else None
    if ratio is not None:
        low, high = min(low, ratio), max(high, ratio)
    return StratifiedRatio(ratio, low, high, method, int(shared.sum()), float(n0.sum()))
