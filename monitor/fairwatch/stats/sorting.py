"""A quicker argsort for scores."""

import numpy as np
from numpy.typing import NDArray

_FEW = 1000


def rising(values: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """An order that sorts the values, and the values in that order.

    NumPy sorts floats several times faster than it finds their order, so each carries its place in its lowest bits.
    """
    if len(values) < _FEW or values.dtype != np.float64 or not np.isfinite(values).all():
        order = values.argsort()
        return order, values[order]
    places = (1 << len(values).bit_length()) - 1
    order = values.view(np.int64) & ~places
    order |= np.arange(len(values))
    order.view(np.float64).sort()
    order &= places
    ordered = values.take(order)
    if (ordered[1:] < ordered[:-1]).any():  # Some differ only in those bits. This sort is quick on what is nearly done.
        rest = ordered.argsort(kind="stable")
        return order[rest], ordered[rest]
    return order, ordered
