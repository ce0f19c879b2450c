"""Three ways to move features to the groups' barycenter. Each gives NaN where it cannot."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fairwatch.plugin import InputError, Options, Rows, Tally
from fairwatch.stats.intervals import Floats
from fairwatch.stats.repair_joint import FlatGroup, equal_sample, matched_clouds, normal_maps
from fairwatch.stats.transport import Distribution, group_slices
from fairwatch_plugins.repairs._quantiles import QuantileMap

Matrix = tuple[tuple[float, ...], ...]

FIRST_RANK_DRAW = 1
MOST_POINTS = 2000
FEWEST_POINTS = 200
NUMBERS_IN_A_PLAN = 90_000
_POINT_DECIMALS = 6


class ColumnMaps(Options):
    kind: Literal["columns"] = "columns"
    maps: tuple[QuantileMap, ...]

    @classmethod
    def fit(cls, tally: Tally, names: tuple[str, ...]) -> Self:
        maps = []
        for name, column in zip(names, tally.features.T, strict=True):
            groups = []
            for group, cells in zip(tally.groups, group_slices(tally.group, len(tally.groups)), strict=True):
                known = ~np.isnan(column[cells])
                if not known.any():
                    raise InputError(f"the feature {name!r} is empty for everyone in the group {group!r}")
                groups.append(Distribution.of(column[cells][known], tally.weight[cells][known]))
            maps.append(QuantileMap.fit(groups, columns=len(names)))
        return cls(maps=tuple(maps))

    def move(self, rows: Rows) -> Floats:
        moved = [
            each.move(rows, rows.features[:, column], FIRST_RANK_DRAW + column) for column, each in enumerate(self.maps)
        ]
        return np.column_stack(moved)

    def describe(self) -> str:
        return "Columns are repaired one at a time, so the way in which they go together can still reveal the group."


def _complete_rows(tally: Tally) -> tuple[list[tuple[Floats, Floats]], Floats, Floats, Floats]:
    """Each group's complete rows in pooled standard units with their weights; the groups' shares; those units."""
    whole = tally.where(np.isfinite(tally.features.sum(axis=1)))
    sizes = whole.sizes()
    if not sizes.all():
        raise InputError(f"joint repair needs rows with every feature, and {tally.groups[sizes.argmin()]!r} has none")
    origin = whole.features[0] + np.average(whole.features - whole.features[0], axis=0, weights=whole.weight)
    spread = np.sqrt(np.average(np.square(whole.features - origin), axis=0, weights=whole.weight))
    unit = np.where(spread > 0, spread, 1.0)
    points = (whole.features - origin) / unit
    groups = [(points[cells], whole.weight[cells]) for cells in group_slices(whole.group, len(sizes))]
    return groups, sizes / sizes.sum(), origin, unit


class NormalMap(Options):
    """x goes to `center + matrices[group] @ (x - means[group])`."""

    kind: Literal["normal"] = "normal"
    center: tuple[float, ...]
    means: Matrix
    matrices: tuple[Matrix, ...]

    @classmethod
    def fit(cls, tally: Tally, names: tuple[str, ...]) -> Self:
        groups, shares, origin, unit = _complete_rows(tally)
        means = np.array([np.average(points, axis=0, weights=weight) for points, weight in groups])
        covariances = [np.atleast_2d(np.cov(points.T, aweights=weight, ddof=0)) for points, weight in groups]
        try:
            matrices = normal_maps(covariances, shares)
        except FlatGroup as flat:
            constant = [name for name, v in zip(names, covariances[flat.group].diagonal(), strict=True) if v < 1e-10]
            cause = f"{constant[0]!r} is constant" if constant else "the features are collinear or the rows too few"
            raise InputError(
                f"the normal map cannot spread out the group {tally.groups[flat.group]!r}, in which {cause}; "
                "drop a feature, or repair by columns or with the discrete plan"
            ) from None
        return cls(
            center=origin.tolist(),
            means=(origin + unit * means).tolist(),
            matrices=tuple((unit[:, None] * matrix / unit).tolist() for matrix in matrices),
        )

    @cached_property
    def _arrays(self) -> tuple[Floats, Floats, Floats]:
        return np.array(self.center), np.array(self.means), np.array(self.matrices)

    def move(self, rows: Rows) -> Floats:
        center, means, matrices = self._arrays
        # BLAS would round one row differently alone and in a batch.
        return np.asarray(center + np.einsum("ij,kj->ik", rows.features - means[rows.group], matrices[rows.group]))

    def describe(self) -> str:
        return "They move together by a linear map, which matches the groups' means and covariances and nothing more."


def _match(first: Floats, second: Floats) -> NDArray[np.intp]:
    try:
        import ot
    except ImportError:
        raise InputError("the discrete plan needs POT: pip install 'fairwatch[transport]'") from None
    ones = np.ones(len(first))
    plan, log = ot.emd(ones, ones, ot.dist(first, second), numItermax=100_000_000, log=True)
    if log["warning"]:
        raise InputError(f"no discrete plan was found ({log['warning']}); try the normal map")
    return np.asarray(plan.argmax(axis=1))


class DiscreteMap(Options):
    """Point i of every group's cloud goes to the weighted mean of them all. Clouds are in standard units."""

    kind: Literal["discrete"] = "discrete"
    origin: tuple[float, ...]
    unit: tuple[float, ...]
    shares: tuple[float, ...]
    clouds: tuple[Matrix, ...]

    @classmethod
    def fit(cls, tally: Tally, names: tuple[str, ...]) -> Self:
        columns = len(names) * len(tally.groups)
        if columns * FEWEST_POINTS > NUMBERS_IN_A_PLAN:
            raise InputError(
                f"the discrete plan takes at most {NUMBERS_IN_A_PLAN // FEWEST_POINTS} features times groups, and this "
                f"is {len(names)} times {len(tally.groups)}; use the normal map"
            )
        groups, shares, origin, unit = _complete_rows(tally)
        largest = max(max(len(weight), round(weight.sum())) for _, weight in groups)
        # Two groups take one matching, and more take about four each.
        most = MOST_POINTS if len(groups) == 2 else MOST_POINTS // 2
        size, generator = min(most, NUMBERS_IN_A_PLAN // columns, largest), np.random.default_rng(0)
        samples = [points[equal_sample(weight, size, generator)].round(_POINT_DECIMALS) for points, weight in groups]
        clouds = tuple(cloud.tolist() for cloud in matched_clouds(samples, shares, _match))
        return cls(origin=origin.tolist(), unit=unit.tolist(), shares=shares.tolist(), clouds=clouds)

    @cached_property
    def _lookups(self) -> list[tuple[Any, NDArray[np.intp], NDArray[np.intp], Floats]]:
        """For each group: a tree of its distinct points, where their copies start, how many, and each copy's move."""
        from scipy.spatial import KDTree

        clouds = np.array(self.clouds)
        center, lookups = np.tensordot(self.shares, clouds, 1), []
        for cloud in clouds:
            points, point_of, copies = np.unique(cloud, axis=0, return_inverse=True, return_counts=True)
            moves = ((center - cloud) * self.unit)[np.argsort(point_of, kind="stable")]
            lookups.append((KDTree(points), np.cumsum(copies) - copies, copies, moves))
        return lookups

    def move(self, rows: Rows) -> Floats:
        tree, first, copies, moves = self._lookups[rows.group]
        whole = ~np.isnan(rows.features).any(axis=1, keepdims=True)
        _, nearest = tree.query(np.clip(np.where(whole, (rows.features - self.origin) / self.unit, 0), -1e100, 1e100))
        chosen = first[nearest] + (rows.draw(FIRST_RANK_DRAW) * copies[nearest]).astype(np.intp)
        return np.where(whole, rows.features + moves[chosen], np.nan)

    def describe(self) -> str:
        return (
            f"They move together: {len(self.clouds[0]):,} rows of each group were matched by optimal transport, and a "
            "new row moves as the nearest of them did. The plan holds those rows' features."
        )
