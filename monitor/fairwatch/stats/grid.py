"""The grid that scores are rounded to. Tallies, engines and saved repair plans must all agree on it."""

import numpy as np
from numpy.typing import NDArray


def steps_per_unit(step: float) -> float:
    """Dividing by 1000 gives exactly 0.3 where multiplying by 0.001 may not."""
    return round(1 / step, 6) if step < 1 else 1 / step


def in_steps(values: NDArray[np.float64], step: float) -> NDArray[np.float64]:
    """As whole numbers of steps, with halves rounded upward. A step of 0 leaves them as they are."""
    return np.floor(values * steps_per_unit(step) + 0.5) if step else values
