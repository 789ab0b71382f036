"""The bounds behind a library's own transform, read from what it makes of a few numbers."""

import numpy as np

from samplers.arrays import Array

TRIALS = (0.0, 1.0, -2.5)  # two to solve for the bounds, and one to confirm them


@np.errstate(all="ignore")
def bounds_from(at_trials: Array) -> tuple[Array, Array]:
    """From the values at each trial. Infinite where the map is not one of `Transformed`'s."""
    zero, one, other = at_trials
    width = (one - zero) / (_expit(TRIALS[1]) - 0.5)
    is_above, is_below = (np.isclose(other - zero, side * np.expm1(TRIALS[2])) for side in (1, -1))
    is_between = (width > 0) & np.isclose(other - zero, width * (_expit(TRIALS[2]) - 0.5), atol=0)
    low = np.select([is_above, is_between], [zero - 1, zero - width / 2], -np.inf)
    high = np.select([is_below, is_between], [zero + 1, zero + width / 2], np.inf)
    # A bound of 0 must come out as just that, since floats are so much closer together there.
    rounding = 1e-12 * np.abs(zero)
    return np.where(np.abs(low) < rounding, 0, low), np.where(np.abs(high) < rounding, 0, high)


def _expit(odds: float) -> float:
    return float(1 / (1 + np.exp(-odds)))
