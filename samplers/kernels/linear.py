"""The little linear algebra that kernels need, without allocation."""

from numba.extending import register_jitable

from samplers.arrays import Vector


@register_jitable(fastmath={"reassoc", "contract"}, _nrt=False)  # sums vectorise; NaN survives
def dot(first: Vector, second: Vector) -> float:
    """Over the length of `first`."""
    total = 0.0
    for i in range(first.size):
        total += first[i] * second[i]
    return total
