"""The little linear algebra that kernels need, without allocation."""

from samplers.arrays import Vector
from samplers.native.build import vectorised


@vectorised
def dot(first: Vector, second: Vector) -> float:
    """Over the length of `first`."""
    total = 0.0
    for i in range(first.size):
        total += first[i] * second[i]
    return total
