"""The Lagrange multipliers (θ0, θ1) of the fair classifier for two groups.

The Lagrangian is risk + θ1·(TPR1 − TPR0) − θ0·(FPR1 − FPR0). They describe the optimum but do not define the rule,
which may have to randomise; take that from `fairwatch.stats.roc`.
"""

from collections.abc import Sequence

import numpy as np

from fairwatch.stats.roc import FairRule, Hull

_TOLERANCE = 1e-8


def multipliers(hulls: Sequence[Hull], rule: FairRule, *, equal_fpr: bool) -> tuple[float, float] | None:
    """The θ nearest to 0 under which neither group's rule can be bettered; None if rounding hides it.

    `hulls` holds the monitored group and then the reference. Without `equal_fpr`, θ0 is 0.
    """
    people = sum(hull.positives + hull.negatives for hull in hulls)
    normals, bounds = ([], []) if equal_fpr else ([[1.0, 0.0], [-1.0, 0.0]], [0.0, 0.0])
    for sign, hull, chosen in zip((1, -1), hulls, rule.groups, strict=True):
        start = hull.edge_at(chosen.fpr)
        for vertex in {0, len(hull.fpr) - 1, *range(max(start - 2, 0), min(start + 3, len(hull.fpr)))}:
            run, rise = hull.fpr[vertex] - chosen.fpr, hull.tpr[vertex] - chosen.tpr
            if (length := float(np.hypot(run, rise))) > 1e-10:
                # Moving to this vertex must not lower the group's part of the Lagrangian.
                normals.append([-sign * run / length, sign * rise / length])
                bounds.append((hull.negatives * run - hull.positives * rise) / (people * length))
    sides, limits = np.array(normals), np.array(bounds)

    # The nearest point of a polygon is the origin, the foot of a perpendicular to a side, or a corner.
    pairs = np.column_stack(np.triu_indices(len(sides), 1))
    pairs = pairs[np.abs(np.linalg.det(sides[pairs])) > 1e-12]
    corners = np.linalg.solve(sides[pairs], limits[pairs][..., None])[..., 0]
    candidates = np.concatenate([[[0.0, 0.0]], sides * limits[:, None], corners])
    allowed = candidates[(candidates @ sides.T <= limits + _TOLERANCE).all(axis=1)]
    if not len(allowed):
        return None
    theta0, theta1 = allowed[np.hypot(*allowed.T).argmin()].tolist()
    return (theta0 + 0.0 if equal_fpr else 0.0), theta1 + 0.0
