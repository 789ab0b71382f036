"""The normal that matches the log-density at some points. Their values tell far more than draws do.

Everything is in whitened coordinates, where the present guess is the standard normal.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from samplers.arrays import Matrix, Vector

ITERATIONS = 60  # random points are nearly orthogonal, so this reaches several digits


def unknowns(dimension: int) -> int:
    return (dimension + 1) * (dimension + 2) // 2


def from_log_densities(
    points: Matrix, log_densities: Vector, weights: Vector
) -> tuple[Vector, Matrix]:
    """The slope at 0 and the precision. With too few points, those nearest to the guess."""
    size, roots = points.shape[1], np.sqrt(weights / weights.sum())
    squares = np.sum(points**2, axis=1)

    # In Hermite polynomials, which are orthonormal under the guess.
    def predicted(terms: Vector) -> Vector:
        bend = terms[size + 1 :].reshape(size, size) / np.sqrt(2)
        curved = np.sum(points @ bend * points, axis=1) - np.trace(bend)
        return np.asarray(roots * (terms[0] + points @ terms[1 : size + 1] + curved))

    def transposed(errors: Vector) -> Vector:
        errors = roots * errors
        bend = (points.T * errors) @ points - errors.sum() * np.eye(size)
        return np.concatenate([[errors.sum()], errors @ points, bend.ravel() / np.sqrt(2)])

    excess = log_densities + squares / 2
    design = LinearOperator((len(points), 1 + size + size**2), predicted, transposed, dtype=float)
    wanted = roots * (excess - roots**2 @ excess)
    terms = lsqr(design, wanted, atol=1e-5, btol=1e-5, iter_lim=ITERATIONS)[0]
    return terms[1 : size + 1], np.eye(size) - np.sqrt(2) * terms[size + 1 :].reshape(size, size)


def from_gradients(points: Matrix, gradients: Matrix, weights: Vector) -> tuple[Vector, Matrix]:
    design = np.column_stack([np.ones(len(points)), points])
    weighted = design.T * weights / weights.sum()
    ridge = 1e-9 * np.eye(design.shape[1])
    terms = np.linalg.solve(weighted @ design + ridge, weighted @ (gradients + points))
    return terms[0], np.eye(points.shape[1]) - (terms[1:] + terms[1:].T) / 2
