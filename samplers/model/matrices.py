"""Covariance and correlation matrices, from partial correlations (Lewandowski et al. 2009).

The coordinates are the inverse tanh of those, row by row, and then any log standard deviations.
Each function has its own address, so only a model with such a matrix waits for it to compile.
"""

import math

import numpy as np

from samplers.arrays import Matrix, Vector
from samplers.native import Address, Struct, compiled, entry

TOLERANCE = 1e-8  # of symmetry, and of a correlation's diagonal


class Symmetric(Struct):
    constrain: Address
    unconstrain: Address
    pull_back: Address
    free: Vector
    natural: Vector
    derivatives: Vector  # by each element, as if they were all independent
    factor: Matrix  # Cholesky's, of the correlations
    scales: Vector
    has_scales: bool


def dimension_of(order: int, has_scales: bool) -> int:
    return order * (order - 1) // 2 + order * has_scales


def workspace(order: int, has_scales: bool) -> Symmetric:
    """An order of 0 stands for a parameter that is no matrix."""
    routines = (constrain, unconstrain, pull_back)
    return Symmetric(
        **{each.function.__name__: each.address if order else 0 for each in routines},
        free=np.zeros(dimension_of(order, has_scales)),
        natural=np.zeros(order**2),
        derivatives=np.zeros(order**2),
        factor=np.zeros((order, order)),
        scales=np.ones(order),
        has_scales=has_scales,
    )


@compiled
def _log_sech(x: float) -> float:
    return math.log(2) - abs(x) - math.log1p(math.exp(-2 * abs(x)))


@entry
def constrain(matrix: Symmetric) -> float:
    """Fill `natural`, and return the log Jacobian."""
    order, factor, scales = matrix.scales.size, matrix.factor, matrix.scales
    at, log_jacobian = 0, 0.0
    for i in range(order):
        log_length = 0.0  # of what is left of a unit row
        for j in range(i):
            factor[i, j] = math.tanh(matrix.free[at]) * math.exp(log_length)
            log_length += _log_sech(matrix.free[at])
            log_jacobian += (order - j) * _log_sech(matrix.free[at])
            at += 1
        factor[i, i] = math.exp(log_length)
    for i in range(order if matrix.has_scales else 0):
        scales[i] = math.exp(matrix.free[at + i])
        log_jacobian += math.log(2) + (order + 1) * matrix.free[at + i]
    for i in range(order):
        if not 0 < scales[i] ** 2 < math.inf:
            return -math.inf
        matrix.natural[i * order + i] = scales[i] ** 2
        for j in range(i):
            correlation = 0.0
            for k in range(j + 1):
                correlation += factor[i, k] * factor[j, k]
            value = correlation * scales[i] * scales[j]
            matrix.natural[i * order + j] = matrix.natural[j * order + i] = value
    return log_jacobian if log_jacobian > -math.inf else -math.inf


@entry
def unconstrain(matrix: Symmetric) -> float:
    """Fill `free`. Returns 0 if `natural` is no such matrix."""
    order, factor, scales, at = matrix.scales.size, matrix.factor, matrix.scales, 0
    for i in range(order):
        variance = matrix.natural[i * order + i]
        if not (0 < variance < math.inf and (matrix.has_scales or abs(variance - 1) < TOLERANCE)):
            return 0.0
        scales[i], left = math.sqrt(variance) if matrix.has_scales else 1.0, 1.0
        for j in range(i):
            rest = matrix.natural[i * order + j] / (scales[i] * scales[j])
            if not abs(rest - matrix.natural[j * order + i] / (scales[i] * scales[j])) < TOLERANCE:
                return 0.0
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = rest / factor[j, j]
            if not factor[i, j] ** 2 < left:
                return 0.0
            matrix.free[at] = math.atanh(factor[i, j] / math.sqrt(left))
            left, at = left - factor[i, j] ** 2, at + 1
        factor[i, i] = math.sqrt(left)
    for i in range(order if matrix.has_scales else 0):
        matrix.free[at + i] = math.log(scales[i])
    return 1.0


@compiled
def _by_factor(matrix: Symmetric, i: int, k: int) -> float:
    """The derivative by one element of the factor."""
    order, total = matrix.scales.size, 0.0
    for j in range(k, order):
        if j != i:
            both = matrix.derivatives[i * order + j] + matrix.derivatives[j * order + i]
            total += both * matrix.scales[i] * matrix.scales[j] * matrix.factor[j, k]
    return total


@entry
def pull_back(matrix: Symmetric, jacobian: float) -> float:
    """After `constrain`, replace `free` by the gradient."""
    order, factor = matrix.scales.size, matrix.factor
    for i in range(order):
        start, length = i * (i - 1) // 2, factor[i, i]
        later = _by_factor(matrix, i, i) * length
        for j in range(i - 1, -1, -1):
            free, own = matrix.free[start + j], _by_factor(matrix, i, j)
            shrinks = (later + jacobian * (order - j)) * math.tanh(free)
            matrix.free[start + j] = own * length * math.exp(_log_sech(free)) - shrinks
            later, length = later + own * factor[i, j], math.hypot(length, factor[i, j])
    for i in range(order if matrix.has_scales else 0):
        total = jacobian * (order + 1)
        for j in range(order):
            both = matrix.derivatives[i * order + j] + matrix.derivatives[j * order + i]
            total += both * matrix.natural[i * order + j]
        matrix.free[order * (order - 1) // 2 + i] = total
    return 0.0
