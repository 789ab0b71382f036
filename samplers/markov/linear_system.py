"""Stationary weights from the balance equations, with one weight pinned.

The solvers subtract, and a small residual proves nothing where links are weak. The error is the
residual times the mean time to reach the pinned state, so that time is found as well.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from samplers.arrays import Vector

LARGEST_ERROR = 1e-8  # summed over the states
MOST_ITERATIONS = 2000


@np.errstate(all="ignore")
def by_linear_system(rates: Any, guess: Vector, factorise: bool) -> Vector | None:
    """None unless its error is shown to be small."""
    exits, pinned = rates.sum(axis=1), int(guess.argmax())
    others = np.delete(np.arange(len(exits)), pinned)
    generator = (sparse.diags_array(exits) - rates).tocsr()
    system, ones = generator[others][:, others], np.ones(len(others))
    inflow = rates[[pinned]].toarray().ravel()[others]
    if factorise:
        try:
            factors = linalg.splu(system.T)
        except RuntimeError:  # singular, as far as floats can tell
            return None
    times = factors.solve(ones, "T") if factorise else _iterated(system, ones, 1e-4)
    # The system's inverse has no negative entry, so this proves that no time is twice as long.
    rounding = np.finfo(float).eps
    if not np.all(system @ times - rounding * (abs(system) @ abs(times)) > 0.5):
        return None
    solved = factors.solve(inflow) if factorise else _refined(system.T.tocsr(), inflow)
    weights = np.insert(np.maximum(solved, 0), pinned, 1.0)
    weights /= weights.sum()
    residuals = np.abs(weights @ generator) + rounding * weights * exits
    return weights if 2 * residuals[others] @ times < LARGEST_ERROR else None


def _iterated(system: Any, right: Vector, tolerance: float) -> Vector:
    scaling = sparse.diags_array(1 / system.diagonal())
    # The method breaks down if its first residual is as sparse as the right side.
    start = np.random.default_rng(0).random(len(right)) * np.abs(right).mean()
    found = linalg.bicgstab(
        system, right, start, rtol=tolerance, maxiter=MOST_ITERATIONS, M=scaling
    )
    return np.asarray(found[0])


def _refined(system: Any, right: Vector) -> Vector:
    """The residual that the method tracks drifts from the true one, so it is started twice."""
    first = _iterated(system, right, 1e-8)
    residual = right - system @ first
    scale = np.abs(residual).max() or 1.0
    return np.asarray(first + scale * _iterated(system, residual / scale, 1e-7))
