"""Guess the group from several features at once, fitting on half of the people and measuring on the rest.

The guess is Fisher's discriminant on the features, their ranks, deciles and pairwise products. A stronger learner may
do better, which is why the result is a lower bound.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fairwatch.stats.intervals import Floats
from fairwatch.stats.splitting import halves, thinned
from fairwatch.stats.total_variation import HeldOut, Separation, held_out
from fairwatch.stats.transport import Distribution, group_slices

_RICH_UP_TO_FEATURES = 12
# People times columns. Larger groups are sampled down to their share of it.
_BUDGET = 2_000_000
_FEWEST_PEOPLE = 200


def _columns(features: Floats, weight: Floats) -> Iterator[Floats]:
    rich = features.shape[1] <= _RICH_UP_TO_FEATURES
    ranks: list[Floats] = []
    for values in features.T:
        known = ~np.isnan(values)
        if not known.all():
            yield known.astype(np.float64)
        if not known.any():
            continue
        distinct, position = np.unique(values[known], return_inverse=True)
        spread = Distribution.of(distinct, np.bincount(position, weight[known]))
        rank = np.zeros(len(values))
        rank[known] = (spread.levels - spread.weights / (2 * spread.size) - 0.5)[position]
        low, middle, high = spread.quantile([0.001, 0.5, 0.999])
        filled = np.where(known, values, middle)
        yield (np.clip(filled, low, high) - middle) / (high - low or 1)
        yield rank
        yield rank * rank
        if rich:
            for edge in np.unique(spread.quantile(np.arange(1, 10) / 10)):
                yield (filled > edge).astype(np.float64)
            yield from (rank * other for other in ranks)
            ranks.append(rank)


def _directions(design: Floats, weight: Floats, slices: list[slice], reference: int) -> Floats:
    """One row for each group: the direction that parts it from the reference, under the covariance of everyone."""
    means = np.array([weight[part] @ design[part] / max(weight[part].sum(), 1e-300) for part in slices])
    held = np.flatnonzero(weight)
    share = weight[held] / weight.sum()
    centred = (design[held] - share @ design[held]) * np.sqrt(share)[:, None]
    covariance = centred.T @ centred
    # The ridge makes collinear and constant columns harmless, and steadies small samples.
    ridge = (0.3 * len(covariance) / weight.sum() + 1e-6) * np.diag(covariance) + 1e-12
    return np.asarray(np.linalg.solve(covariance + np.diag(ridge), (means - means[reference]).T).T)


def joint_separation(
    features: Floats, group: NDArray[np.intp], weight: Floats, *, groups: int, reference: int, alpha: float
) -> dict[int, Separation]:
    """For each group with people in both halves, how well it can be told from the reference. Cells sort by group."""
    alike = _alike(features, weight, group_slices(group, groups), reference)
    rng, count = np.random.default_rng(0), features.shape[1]
    width = count * (12 + count // 2 if count <= _RICH_UP_TO_FEATURES else 3)
    allowance = max(_BUDGET / width / groups, _FEWEST_PEOPLE)
    sizes, cells = np.bincount(group, weight, groups), np.bincount(group, minlength=groups)
    weight = thinned(weight, np.where(cells > allowance, allowance / np.maximum(sizes, allowance), 1)[group], rng)
    kept = np.flatnonzero(weight)
    features, weight, slices = features[kept], weight[kept], group_slices(group[kept], groups)
    parts = halves(weight, rng)
    usable = [index for index in range(groups) if all(part[slices[index]].any() for part in parts)]
    if reference not in usable:
        return {}

    design = np.array(list(_columns(features, weight))).T
    folds: dict[int, list[HeldOut]] = {index: [] for index in usable if index != reference}
    for fitted, measured in (parts, parts[::-1]):
        directions = _directions(design, fitted, slices, reference)
        for index, found in folds.items():
            pair = [(design[slices[each]] @ directions[index], slices[each]) for each in (index, reference)]
            chosen_on, measured_on = (
                [Distribution.of(guess, half[part]) for guess, part in pair] for half in (fitted, measured)
            )
            found.append(held_out(chosen_on, measured_on))
    return {
        index: Separation(0.0, 0.0) if alike[index] else Separation.cross_fitted(found, found[0].lower_bound(alpha))
        for index, found in folds.items()
    }


def _alike(features: Floats, weight: Floats, slices: list[slice], reference: int) -> list[bool]:
    """Samples equal to the reference's have no difference to find, whatever the luck of the split."""
    theirs = slices[reference]
    return [
        np.array_equal(features[own], features[theirs], equal_nan=True)
        and np.allclose(weight[own] * weight[theirs].sum(), weight[theirs] * weight[own].sum(), rtol=1e-12, atol=0)
        for own in slices
    ]
