"""R-hat and effective sample sizes as ArviZ defines them, at the speed of compiled chains.

Every array of draws here is column by chain by draw.
"""

from typing import NamedTuple

import numpy as np

from samplers.arrays import Array, Vector
from samplers.diagnostics import binned, ranks
from samplers.diagnostics.estimators import effective_size, halves, scale_reduction, standard_error
from samplers.diagnostics.ranks import independent_share, normal_scores

__all__ = [
    "effective_size",
    "halves",
    "independent_share",
    "normal_scores",
    "scale_reduction",
    "standard_error",
]

FEWEST_DRAWS = 8
MOST_RANKED = 1 << 19  # draws of all chains; a longer column is binned
ROUNDING = 1e-14


class Mixing(NamedTuple):
    rhat: Vector
    ess_bulk: Vector
    ess_tail: Vector


@np.errstate(invalid="ignore")
def is_constant(lowest: Vector, highest: Vector) -> Array:
    """To rounding, as the sum of a simplex is."""
    return np.asarray(np.isfinite(highest) & (highest - lowest <= ROUNDING * np.abs(highest)))


def tail_size(columns: Array, probability: float) -> Vector:
    levels = np.quantile(columns, probability, axis=(1, 2), keepdims=True)
    return effective_size(halves(columns <= levels).astype(float))


def measure(columns: Array, groups: int | None = None) -> Mixing:
    """Rank-normalised. A column that is constant or not finite gets NaN throughout."""
    result, (_, chains, draws) = np.full((3, len(columns)), np.nan), columns.shape
    if draws < FEWEST_DRAWS:
        return Mixing(*result)
    lowest, highest = columns.min(axis=(1, 2)), columns.max(axis=(1, 2))
    usable = np.isfinite(lowest) & np.isfinite(highest) & (lowest < highest)
    if chains > 1 and chains * draws > MOST_RANKED and draws > 2 * binned.BINS:
        for at in np.flatnonzero(usable):
            result[:, at] = binned.measure(columns[at], groups)
    elif usable.any():
        result[:, usable] = ranks.measure(columns if usable.all() else columns[usable], groups)
    return Mixing(*result)
