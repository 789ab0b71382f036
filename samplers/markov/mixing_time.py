"""The mixing time: exact for a small chain, a spectral bound for a large one."""

import contextlib
import math
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from samplers.arrays import Matrix, Vector
from samplers.markov.stationary import is_thin

MOST_EXACT = 1000  # states
MOST_DOUBLINGS = 62
TOLERANCE = 1e-4


class MixingTime(NamedTuple):
    steps: int | None
    kind: Literal["exact", "upper bound", "never", "unknown"]


def product(first: Matrix, second: Matrix) -> Matrix:
    """Rescaled, or rounding in the row sums would double with each squaring."""
    both = first @ second
    both[both < 1e-150] = 0  # denormal numbers slow the next product a hundredfold
    return np.asarray(both / both.sum(axis=1, keepdims=True))


def exact(matrix: Matrix, stationary: Vector, distance: float) -> MixingTime:
    def is_far(power: Matrix) -> bool:
        return bool(np.abs(power - stationary).sum(axis=1).max() / 2 > distance + 1e-12)

    steps, reached, powers = 0, np.eye(len(matrix)), [matrix]
    if not is_far(reached):
        return MixingTime(0, "exact")
    while is_far(powers[-1]):
        if len(powers) > MOST_DOUBLINGS:
            return MixingTime(None, "unknown")
        powers.append(product(powers[-1], powers[-1]))
    for exponent in reversed(range(len(powers) - 1)):
        if is_far(further := product(reached, powers[exponent])):
            steps, reached = steps + 2**exponent, further
    return MixingTime(steps + 1, "exact")


def bound(matrix: Any, log_weights: Vector, distance: float) -> MixingTime:
    """Fill (1991): the distance after t steps is at most s^t / (2 sqrt(smallest weight)).

    s is the second singular value of the matrix scaled by the roots of the weights.
    """
    if not np.isfinite(log_weights).all():
        return MixingTime(None, "unknown")
    edges, root = matrix.tocoo(), np.exp(log_weights / 2)
    scaling = np.exp((log_weights[edges.row] - log_weights[edges.col]) / 2)
    scaled = sparse.csr_array((edges.data * scaling, edges.coords), shape=edges.shape)
    gap = _gap(scaled, root)
    if not gap > 1e-13:
        return MixingTime(None, "unknown")
    rate = -math.log1p(-min(gap, 1 - 1e-16)) / 2
    return MixingTime(
        math.ceil((-log_weights.min() / 2 - math.log(2 * distance)) / rate), "upper bound"
    )


def _gap(scaled: Any, root: Vector) -> float:
    """One minus s squared, less the error of finding it."""
    size, transposed = len(root), scaled.T.tocsr()

    def largest(apply: Any, restarts: int | None) -> float:
        def deflated(vector: Vector) -> Vector:
            result = apply(vector - root * (root @ vector))
            return np.asarray(result - root * (root @ result))

        operator = linalg.LinearOperator((size, size), deflated, dtype=float)
        start = np.random.default_rng(0).standard_normal(size)
        found = linalg.eigsh(operator, 1, which="LA", tol=TOLERANCE, v0=start, maxiter=restarts)
        return float(found[0][0] * (1 + TOLERANCE))

    if np.any(scaled.data > 1 - 1e-12):
        return 0.0  # a certain step forgets nothing
    thin, gap = is_thin(scaled), 0.0
    with contextlib.suppress(linalg.ArpackError):
        gap = 1 - largest(lambda vector: transposed @ (scaled @ vector), 5 if thin else 300)
    if gap > 10 * TOLERANCE or not thin:
        return gap
    shift = 1e-13
    factors = linalg.splu(((1 + shift) * sparse.eye_array(size) - transposed @ scaled).tocsc())
    return 1 / largest(factors.solve, None) - shift
