"""Attention in ranked lists, where rank r gets 1/log2(1 + r) (Singh and Joachims, 2018)."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import expi, ndtr

from fairwatch.stats.intervals import Floats
from fairwatch.stats.means import margin

FEWEST_QUERIES = 3
_TABLE_LENGTH = 1 << 20
_MOST_PLACEMENTS = 200_000
_MOST_DRAWN = 200
_DRAWS = 1999


def exposure_at(rank: Floats) -> Floats:
    """A candidate who was not shown has the rank NaN, and no exposure."""
    return np.where(np.isnan(rank), 0.0, 1 / np.log2(1 + rank))


def _exposure_of_top(places: Floats) -> Floats:
    length = int(min(np.ceil(places.max(initial=0)), _TABLE_LENGTH))
    ranks = np.arange(length + 1.0)
    total = np.interp(places, ranks, np.concatenate([[0.0], np.cumsum(exposure_at(ranks[1:]))]))
    # This far down a list the sum equals its integral.
    far = places > length
    total[far] += math.log(2) * (expi(np.log(places[far] + 1.5)) - expi(math.log(length + 1.5)))
    return np.asarray(total)


def shared_exposure(before: Floats, tied: Floats) -> Floats:
    """Of one of `tied` candidates who share the places after the first `before` equally."""
    return (_exposure_of_top(before + tied) - _exposure_of_top(before)) / tied


def ratio_interval(
    own: Sequence[Floats], reference: Sequence[Floats], alpha: float, *, cautious: bool = False
) -> tuple[float, float] | None:
    """For (Σ own[0]/Σ own[1]) / (Σ reference[0]/Σ reference[1]), where each array has one entry for each query.

    Candidates in one list compete, so whole queries are the independent units. This is the variance that resampling
    them converges to, on the log scale, with Student's quantile. None where too few queries hold either group.
    """
    holding = int(min(np.count_nonzero(own[1]), np.count_nonzero(reference[1])))
    totals = [float(sums.sum()) for sums in (*own, *reference)]
    if holding < FEWEST_QUERIES or min(totals) <= 0:
        return None
    influence = own[0] / totals[0] - own[1] / totals[1] - reference[0] / totals[2] + reference[1] / totals[3]
    error = math.sqrt(float(np.square(influence).sum()) * holding / (holding - 1))
    # A few short lists can be alike by luck. Allow for one unseen list that is half as large again.
    error = max(error, 0.5 / holding)
    largest = float(np.abs(influence).max()) if cautious else None
    factor = math.exp(min(margin(error, holding - 1, alpha, largest_term=largest), 700))
    ratio = totals[0] / totals[1] / (totals[2] / totals[3])
    return ratio / factor, ratio * factor


def _subset_sums(values: Floats, size: int) -> Floats:
    """The sum of every subset of this size."""
    sums, last = values, np.arange(len(values))
    for _ in range(size - 1):
        followers = len(values) - 1 - last
        first_follower = np.cumsum(followers) - followers
        last = np.repeat(last + 1 - first_follower, followers) + np.arange(followers.sum())
        sums = np.repeat(sums, followers) + values[last]
    return sums


def placement_p_value(own: Floats, reference: Floats) -> float:
    """In one list: the share of all ways to deal out these places that give the group no more exposure than it has.

    Exact for short lists; for longer ones a seeded sample of placements, or the normal limit.
    """
    # Deal to the smaller group. Less exposure for one group is more for the other.
    few, many = (own, reference) if len(own) <= len(reference) else (-reference, -own)
    places, seen, count = np.concatenate([few, many]), float(few.sum()) + 1e-11, len(few)
    if count <= 10 and math.comb(len(places), count) <= _MOST_PLACEMENTS:
        return float(np.mean(_subset_sums(places, count) <= seen))
    rng = np.random.default_rng(0)
    if len(places) <= _MOST_DRAWN:
        sums = rng.permuted(np.tile(places, (_DRAWS, 1)), axis=1)[:, :count].sum(axis=1)
    else:
        shrink, expected = math.sqrt((len(places) - count) / (len(places) - 1)), count * float(places.mean())
        if count > _MOST_DRAWN:
            error = shrink * math.sqrt(count) * float(places.std())
            return float(ndtr((seen - expected) / error)) if error > 1e-12 else 1.0
        # Drawn with replacement, then shrunk to the variance that drawing without it has.
        sums = expected + shrink * (rng.choice(places, (_DRAWS, count)).sum(axis=1) - expected)
    return float((1 + np.count_nonzero(sums <= seen)) / (1 + _DRAWS))
