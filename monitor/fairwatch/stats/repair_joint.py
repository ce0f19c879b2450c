"""Maps that move several groups' feature vectors to one common distribution."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from fairwatch.stats.intervals import Floats

_NEGLIGIBLE_VARIANCE = 1e-10
_MAX_STEPS = 500
_SWEEPS = 3


class FlatGroup(Exception):
    """A group does not vary in a direction in which others do, so no map can spread it out."""

    def __init__(self, group: int) -> None:
        self.group = group


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.maximum(values, np.finfo(float).eps ** 2) ** exponent @ vectors.T)


def _normal_map(source: Floats, target: Floats) -> Floats:
    """Σ0^(−½) (Σ0^½ Σ1 Σ0^½)^½ Σ0^(−½), with the middle root from an SVD, which does not square small variances."""
    _, singular, right = np.linalg.svd(_power(target, 0.5) @ _power(source, 0.5))
    inverse_root = _power(source, -0.5)
    return np.asarray(inverse_root @ (right.T * singular @ right) @ inverse_root)


def normal_maps(covariances: Sequence[Floats], shares: Floats) -> list[Floats]:
    """For each group, the matrix of the optimal map from its normal law to the barycenter of them all.

    The barycenter is the fixed point of Álvarez-Esteban, del Barrio, Cuesta-Albertos and Matrán's iteration. The maps
    leave alone the directions in which no group varies, as with a full set of indicator columns.
    """
    values, vectors = np.linalg.eigh(np.tensordot(shares, covariances, 1))
    basis = vectors[:, values > _NEGLIGIBLE_VARIANCE]
    rest = np.eye(len(values)) - basis @ basis.T
    if not basis.size:
        return [rest] * len(shares)
    reduced = [basis.T @ covariance @ basis for covariance in covariances]
    for group, covariance in enumerate(reduced):
        if np.linalg.eigvalsh(covariance)[0] <= _NEGLIGIBLE_VARIANCE:
            raise FlatGroup(group)
    center = reduced[0]
    for _ in range(_MAX_STEPS):
        step = np.tensordot(shares, [_normal_map(center, covariance) for covariance in reduced], 1)
        center = step @ center @ step
        if np.abs(step - np.eye(len(step))).max() < 1e-9:
            break
    # Whether or not the last step was small, every map ends at the same law, so the groups do match.
    return [basis @ _normal_map(covariance, center) @ basis.T + rest for covariance in reduced]


def equal_sample(weight: Floats, size: int, generator: np.random.Generator) -> NDArray[np.intp]:
    """`size` cells, each about as often as its weight asks, and exactly so where whole weights add up to it."""
    order = generator.permutation(len(weight))
    cumulative = np.cumsum(weight[order])
    return np.asarray(order[cumulative.searchsorted((np.arange(size) + 0.5) * cumulative[-1] / size)])


def matched_clouds(
    clouds: Sequence[Floats], shares: Floats, match: Callable[[Floats, Floats], NDArray[np.intp]]
) -> list[Floats]:
    """Reorder clouds of one size so that the weighted mean of their i-th points is a point of their barycenter.

    `match(a, b)` gives the order of `b` that is closest to `a` in squared distance. The result is optimal for two
    clouds. For more, each in turn is matched to the mean of the others, which only lowers the cost.
    """
    ordered = [clouds[0], *(cloud[match(clouds[0], cloud)] for cloud in clouds[1:])]
    for _ in range(_SWEEPS if len(clouds) > 2 else 0):
        for group, share in enumerate(shares):
            others = (np.tensordot(shares, ordered, 1) - share * ordered[group]) / (1 - share)
            ordered[group] = ordered[group][match(others, ordered[group])]
    return ordered
