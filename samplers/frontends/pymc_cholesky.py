"""A covariance's Cholesky factor, moved by its log sds and its partial correlations.

PyMC moves the factor's own elements, which form a funnel wherever an sd may be small.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovPacked

from samplers.arrays import Indices, Vector


def packed_factors(model: Any) -> list[Any]:
    """The model's value variables that hold one, row by row, with the diagonal in logarithms."""
    return [
        value
        for value in model.value_vars
        if isinstance(model.rvs_to_transforms[model.values_to_rvs[value]], CholeskyCovPacked)
    ]


def _indices(size: int) -> tuple[Indices, Indices]:
    """For each element, where its row begins and ends."""
    rows, _ = np.tril_indices(int(np.sqrt(2 * size)))
    begins = rows * (rows + 1) // 2
    return begins, begins + rows


def to_packed(free: Any, size: int) -> tuple[Any, Any]:
    """Also the log Jacobian. A row is the arctanh of each partial correlation, then the log sd."""
    begins, ends = _indices(size)
    is_diagonal = ends == np.arange(size)
    shrinkage = pt.switch(is_diagonal, 0.0, np.log(2) + free - pt.softplus(2 * free))  # log sech
    before = pt.cumsum(shrinkage) - shrinkage
    log_lengths = free[ends] + before - before[begins]  # of the rest of the row
    packed = pt.switch(is_diagonal, log_lengths, pt.tanh(free) * pt.exp(log_lengths))
    return packed, pt.switch(is_diagonal, 0.0, log_lengths).sum()


def from_packed(packed: Vector) -> Vector:
    free = np.empty(packed.size)
    for begin, end in set(zip(*_indices(packed.size), strict=True)):
        row = np.append(packed[begin:end], np.exp(packed[end]))
        lengths = np.hypot.accumulate(row[::-1])[::-1]
        free[begin:end], free[end] = np.arcsinh(row[:-1] / lengths[1:]), np.log(lengths[0])
    return free
