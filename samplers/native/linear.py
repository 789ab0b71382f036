"""The little linear algebra that kernels need, without allocation."""

import math

from samplers.arrays import Vector
from samplers.native.build import compiled, vectorised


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


@compiled
def log_add(first: float, second: float) -> float:
    return (first if first > second else second) + math.log1p(math.exp(-abs(first - second)))
