"""The little linear algebra that kernels need, without allocation."""

import math

import numpy as np

from samplers.arrays import Matrix, Vector
from samplers.native.build import compiled, vectorised

ROUNDING = 1.5 * 2**52  # floats of this size are the integers
EXPONENTIAL_SERIES = tuple(1 / math.factorial(n) for n in range(11, -1, -1))


@compiled
def copy(source: Vector, destination: Vector) -> None:
    for i in range(source.size):
        destination[i] = source[i]


@vectorised
def dot(first: Vector, second: Vector) -> float:
    """Over the length of `first`."""
    total = 0.0
    for i in range(first.size):
        total += first[i] * second[i]
    return total


@vectorised
def multiply(matrix: Matrix, vector: Vector, product: Vector) -> None:
    """product = matrix vector. Four rows at a time share the loads, as below."""
    whole = len(matrix) & -4
    for k in range(0, whole, 4):
        one = two = three = four = 0.0
        for i in range(matrix.shape[1]):
            one += matrix[k, i] * vector[i]
            two += matrix[k + 1, i] * vector[i]
            three += matrix[k + 2, i] * vector[i]
            four += matrix[k + 3, i] * vector[i]
        product[k], product[k + 1], product[k + 2], product[k + 3] = one, two, three, four
    for k in range(whole, len(matrix)):
        product[k] = dot(matrix[k], vector)


@vectorised
def add_rows(weights: Vector, matrix: Matrix, total: Vector) -> None:
    """total += weights matrix."""
    whole = len(matrix) & -4
    for k in range(0, whole, 4):
        one, two, three, four = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(matrix.shape[1]):
            pair = one * matrix[k, i] + two * matrix[k + 1, i]
            total[i] += pair + three * matrix[k + 2, i] + four * matrix[k + 3, i]
    for k in range(whole, len(matrix)):
        weight = weights[k]
        for i in range(matrix.shape[1]):
            total[i] += weight * matrix[k, i]


@compiled
def clear(vector: Vector) -> None:
    for i in range(vector.size):
        vector[i] = 0.0


@compiled
def exponentiate(vector: Vector) -> None:
    """In place, to 13 digits, with powers cut off at ±700. Unlike libm's, it vectorises."""
    for i in range(vector.size):
        value = -700.0 if vector[i] < -700 else 700.0 if vector[i] > 700 else vector[i]
        shifted = value * (1 / math.log(2)) + ROUNDING  # its last bits are the power of 2
        rest, series = value - (shifted - ROUNDING) * math.log(2), 0.0
        for coefficient in EXPONENTIAL_SERIES:
            series = series * rest + coefficient
        power = np.int64(np.float64(shifted).view(np.int64) + 1023 << 52)
        vector[i] = series * power.view(np.float64)


@compiled
def log_product(factors: Vector) -> float:
    """With few logarithms. No factor is beyond what `exponentiate` gives."""
    total, product = 0.0, 1.0
    for factor in factors:
        if 1e-300 < product * factor < 1e300:
            product *= factor
        else:
            total, product = total + math.log(product), factor
    return total + math.log(product)


@compiled
def log_add(first: float, second: float) -> float:
    return (first if first > second else second) + math.log1p(math.exp(-abs(first - second)))
