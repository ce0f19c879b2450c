"""The best linear predictor that is uncorrelated with the protected attribute, given the outcome.

That is equalized odds where everything is jointly normal (Woodworth and others, 2017; del Barrio, Gordaliza and
Loubes, 2020). Otherwise, and so for any attribute with groups, it removes only the partial correlation.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairwatch.stats.intervals import Floats

# On the scale of correlations. Directions with less variance than this are collinear, up to rounding.
_COLLINEAR = 1e-11


@dataclass(frozen=True)
class FairLinear:
    """Predictions are `intercept + coefficients @ (inputs..., protected...)`."""

    coefficients: Floats
    intercept: float
    free_coefficients: Floats
    free_intercept: float
    """Those of ordinary least squares."""
    free_risk: float
    """The mean squared error of ordinary least squares."""
    price: float
    """The rise in mean squared error that the constraint causes."""
    rank: int
    """How many of the columns are not collinear with the others."""


def whitening(covariance: Floats) -> Floats:
    """A matrix B with Bᵀ·covariance·B = I. Constant and collinear directions are left out, whatever the units."""
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    variances, directions = np.linalg.eigh(covariance * scale * scale[:, None])
    kept = variances > _COLLINEAR
    return np.asarray(scale[:, None] * directions[:, kept] / np.sqrt(variances[kept]))


def fair_linear(covariance: ArrayLike, mean: ArrayLike | None = None, *, protected: int = 1) -> FairLinear:
    """Fit from the moments of (inputs..., protected..., outcome), in that order, with `protected` protected columns.

    The constraint is cᵀθ = 0 for c = Cov(w, S) − Cov(w, Y)·Cov(S, Y)/Var(Y), where w is (inputs, S). Collinear columns
    share their coefficient. Raises ValueError where the outcome is constant.
    """
    moments = np.asarray(covariance, np.float64)
    means = np.zeros(len(moments)) if mean is None else np.asarray(mean, np.float64)
    with_outcome, outcome_variance = moments[:-1, -1], moments[-1, -1]
    if not outcome_variance > 0:
        raise ValueError("the outcome is the same for everyone")
    attribute = slice(len(moments) - 1 - protected, len(moments) - 1)
    constraints = moments[:-1, attribute] - np.outer(with_outcome, with_outcome[attribute]) / outcome_variance

    # Between whitened columns least squares is a covariance, and the constraint is an orthogonal projection.
    basis = whitening(moments[:-1, :-1])
    free = basis.T @ with_outcome
    whitened = basis.T @ constraints @ whitening(moments[attribute, attribute])
    directions, strengths, _ = np.linalg.svd(whitened, full_matrices=False)
    forbidden = directions[:, strengths > _COLLINEAR]
    removed = forbidden @ (forbidden.T @ free)

    coefficients, free_coefficients = basis @ (free - removed), basis @ free
    price = float(removed @ removed)
    return FairLinear(
        coefficients=coefficients,
        intercept=float(means[-1] - coefficients @ means[:-1]),
        free_coefficients=free_coefficients,
        free_intercept=float(means[-1] - free_coefficients @ means[:-1]),
        free_risk=max(float(outcome_variance - free @ free), 0.0),
        price=price if price > 1e-20 * outcome_variance else 0.0,
        rank=basis.shape[1],
    )


def group_moments(
    inputs: Floats, group: NDArray[np.intp], outcome: Floats, weight: Floats, groups: int
) -> tuple[Floats, Floats]:
    """The covariance and mean of (inputs..., one indicator for each group..., outcome), for `fair_linear`.

    `inputs` has one row for each cell and no missing value. Pass `protected=groups` on.
    """
    share = weight / weight.sum()
    numbers = np.column_stack([inputs, outcome])
    # Shifting by a real row first makes a constant column exactly zero.
    origin = numbers[0].copy()
    numbers -= origin
    mean = share @ numbers
    numbers -= mean
    weighted = numbers * share[:, None]
    group_shares = np.bincount(group, weight, minlength=groups) / weight.sum()
    cross = np.array([np.bincount(group, column, minlength=groups) for column in weighted.T])
    covariance = np.block(
        [[weighted.T @ numbers, cross], [cross.T, np.diag(group_shares) - np.outer(group_shares, group_shares)]]
    )
    count = inputs.shape[1]
    order = np.concatenate([np.arange(count), count + 1 + np.arange(groups), [count]])
    return covariance[np.ix_(order, order)], np.concatenate([origin + mean, group_shares])[order]
