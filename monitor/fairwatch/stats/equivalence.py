"""How far apart two populations can be, given a sample of each: bounds on W_p, and the test of H0: W_p ≥ Δ0.

The normal approximation is del Barrio, Gordaliza and Loubes's (2019). The finite-sample bounds follow from McDiarmid's
inequality and from the Dvoretzky-Kiefer-Wolfowitz (DKW) bands.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import ndtr, ndtri

from fairwatch.stats.intervals import Floats
from fairwatch.stats.transport import Distribution, in_common_unit, transport, weighted_sum

Method: TypeAlias = Literal["normal", "mcdiarmid", "dkw", "none"]
RangeSource: TypeAlias = Literal["declared", "observed", "exceeded"]

# The standard error cannot see rare values that the sample missed. Values that alone would carry W_p past Δ0 must be
# expected this many times in the smaller sample.
_EXPECTED_RARE_VALUES = 50


@dataclass(frozen=True)
class Estimate:
    """W_p of two samples. Variances and the standard error are those of W_p^p, with values counted in `unit`."""

    p: float
    unit: float
    cost: float
    first_variance: float
    second_variance: float
    first_size: float
    second_size: float

    @property
    def distance(self) -> float:
        return float(self.unit * self.cost ** (1 / self.p))

    @property
    def variance(self) -> float:
        """σ², the variance in the limit theorem."""
        n, m = self.first_size, self.second_size
        return (m * self.first_variance + n * self.second_variance) / (n + m)

    @property
    def cost_error(self) -> float:
        return math.sqrt(self.first_variance / self.first_size + self.second_variance / self.second_size)

    @property
    def degenerate(self) -> bool:
        """True where the normal approximation says nothing, as for equal or constant samples."""
        return not (self.cost > 0 and 1e-12 * self.cost < self.cost_error < math.inf)

    @property
    def standard_error(self) -> float:
        """Of the distance itself. A test on this scale is never more liberal than one on W_p^p."""
        return self.distance * self.cost_error / (self.p * self.cost)

    def upper_bound(self, alpha: float) -> float:
        return self.distance - float(ndtri(alpha)) * self.standard_error

    def p_value(self, limit: float) -> float:
        """Of H0: W_p ≥ limit."""
        return float(ndtr((self.distance - limit) / self.standard_error))


def estimate(first: Distribution, second: Distribution, p: float) -> Estimate:
    """W_p with the variances of the two Kantorovich potentials."""
    first, second, unit = in_common_unit(first, second, p)
    with np.errstate(over="ignore", invalid="ignore"):
        cost, first_potential, second_potential = transport(first, second, p)
        variances = first.variance_of(first_potential), second.variance_of(second_potential)
    return Estimate(p, unit, cost, *variances, first.size, second.size)


def band_width(size: float, alpha: float) -> float:
    """Half the width of one of two DKW bands that hold together with probability 1 − alpha."""
    return math.sqrt(math.log(4 / alpha) / (2 * size))


def _steps(end: float, *cuts: Floats) -> tuple[Floats, Floats]:
    """The middles and widths of the pieces into which these cuts divide (0, end)."""
    edges = np.sort(np.clip(np.concatenate([[0.0, end], *cuts]), 0, end))
    widths = np.diff(edges)
    real = widths > 0
    return (edges[:-1] + widths / 2)[real], widths[real]


def _norm(gaps: Floats, widths: Floats, p: float) -> float:
    largest = float(gaps.max(initial=0))
    return float(largest * weighted_sum(widths, (gaps / largest) ** p) ** (1 / p)) if largest > 0 else 0.0


def dkw_lower(first: Distribution, second: Distribution, p: float, alpha: float) -> float:
    """A lower bound on W_p for any distributions and sizes: the distance between the two bands."""
    shift = band_width(first.size, alpha) + band_width(second.size, alpha)
    gaps, widths = [], []
    for above, below in ((first, second), (second, first)):
        # Where one band is clear of the other at all, it is so at the start of one of its own steps.
        starts = np.concatenate([[0.0], above.levels[:-1]])
        if shift < 1 and (above.values > below.quantile(starts + shift)).any():
            middles, pieces = _steps(1 - shift, above.levels, below.levels - shift)
            gaps.append(np.maximum(above.quantile(middles) - below.quantile(middles + shift), 0))
            widths.append(pieces)
    return _norm(np.concatenate(gaps), np.concatenate(widths), p) if gaps else 0.0


def dkw_upper(first: Distribution, second: Distribution, p: float, span: tuple[float, float], alpha: float) -> float:
    """An upper bound on W_p for any distributions within `span`, which must be known without the data."""
    samples = [(sample, band_width(sample.size, alpha)) for sample in (first, second)]
    cuts = [np.append(sample.levels, 0) + side * width for sample, width in samples for side in (-1, 1)]
    middles, widths = _steps(1, *cuts)
    lowest = [np.where(middles > width, sample.quantile(middles - width), span[0]) for sample, width in samples]
    highest = [np.where(middles + width <= 1, sample.quantile(middles + width), span[1]) for sample, width in samples]
    return _norm(np.maximum(highest[0] - lowest[1], highest[1] - lowest[0]), widths, p)


def mcdiarmid_upper(found: Estimate, span: tuple[float, float], alpha: float) -> float:
    """An upper bound on W_p for any distributions within `span`. Prefer it to `dkw_upper` only where p is 1."""
    extent = span[1] - span[0]
    slack = math.sqrt(math.log(1 / alpha) * (1 / found.first_size + 1 / found.second_size) / 2)
    return float(extent * min((found.distance / extent) ** found.p + slack, 1) ** (1 / found.p))


@dataclass(frozen=True)
class Certificate:
    """W_p is shown to be within a limit if `high` is, and beyond it if `low` is. Each end has the level 1 − alpha."""

    estimate: Estimate
    low: float
    high: float
    method: Method
    """Where `high` comes from. `low` always comes from the DKW bands."""
    range: RangeSource
    """`exceeded` where a value lies outside the declared range, which then gives way to the observed one."""
    smallest_limit: float
    """The smallest Δ0 that these samples certify; infinite if there is none."""
    p_value: float | None
    """Of H0: W_p ≥ limit, where there is a limit and the normal approximation is safe at it."""

    @property
    def asymptotic(self) -> bool:
        """False where `high` holds at any sample size."""
        return self.method == "normal" or self.range != "declared"


def certify(
    first: Distribution,
    second: Distribution,
    *,
    p: float,
    limit: float | None = None,
    span: tuple[float, float] | None = None,
    alpha: float = 0.05,
    step: float = 0.0,
    finite_sample: bool = False,
) -> Certificate:
    """Bound W_p by the normal approximation where min(n, m)·(limit/range)^p ≥ 50, and else by a finite-sample bound.

    Without a declared `span` no finite-sample bound holds: the range is read from the data, and limits too small for
    the approximation cannot be certified. Values rounded to a grid of `step` widen both ends by it.
    `finite_sample` rules the approximation out, for an alpha far in the tail.
    """
    found = estimate(first, second, p)
    seen = float(min(first.values[0], second.values[0])), float(max(first.values[-1], second.values[-1]))
    declared = span is not None and span[0] - step <= seen[0] and seen[1] <= span[1] + step
    reach = (min(span[0], seen[0]), max(span[1], seen[1])) if span and declared else seen
    source: RangeSource = "declared" if declared else "exceeded" if span else "observed"
    extent = reach[1] - reach[0]
    rare_share = _EXPECTED_RARE_VALUES / min(first.size, second.size)
    # Lowered by a hair so that a limit which meets the requirement exactly on paper meets it here.
    safe_from = extent * rare_share ** (1 / p) * (1 - 1e-12)
    low = max(dkw_lower(first, second, p, alpha) - step, 0.0)

    def finite_bound() -> tuple[float, Method]:
        if p == 1:
            return mcdiarmid_upper(found, reach, alpha) + step, "mcdiarmid"
        return dkw_upper(first, second, p, reach, alpha) + step, "dkw"

    if found.degenerate and not declared:
        return Certificate(found, low, math.inf, "none", source, math.inf, None)
    if found.degenerate or finite_sample:
        high, method = finite_bound()
        high = high if declared else max(high, safe_from)
        return Certificate(found, low, high, method, source, high, None)

    normal = min(found.upper_bound(alpha), extent if declared else math.inf) + step
    smallest = max(normal, safe_from)
    safe_at_limit = limit is not None and limit >= safe_from
    if declared and (normal < safe_from or (limit is not None and not safe_at_limit)):
        high, method = finite_bound()
        if high < safe_from:
            smallest = high
        if not safe_at_limit and (limit is not None or high < safe_from):
            return Certificate(found, low, high, method, source, smallest, None)
    if limit is not None and safe_at_limit:
        return Certificate(found, low, normal, "normal", source, smallest, found.p_value(limit - step))
    return Certificate(found, low, smallest, "normal", source, smallest, None)
