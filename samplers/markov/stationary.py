"""The stationary distribution of an irreducible chain, by the method that suits it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg
from scipy.special import logsumexp

from samplers.arrays import Matrix, Vector
from samplers.errors import RunError

MOST_DENSE = 600
WIDEST_CUT = 2500  # states
ITERATIONS = 3000


class Equilibrium(NamedTuple):
    log_weights: Vector  # logarithms, since those of a drifting chain underflow
    is_reversible: bool


@np.errstate(divide="ignore")
def equilibrium(matrix: Any) -> Equilibrium:
    balanced = _by_detailed_balance(matrix)
    if balanced is not None:
        return Equilibrium(balanced - logsumexp(balanced), True)
    is_small = matrix.shape[0] <= MOST_DENSE
    weights = _by_elimination(matrix.toarray()) if is_small else _by_iteration(matrix)
    return Equilibrium(np.log(weights / weights.sum()), False)


def _by_detailed_balance(matrix: Any) -> Vector | None:
    """Log weights along a spanning tree, if they balance every other edge too."""
    edges = matrix.tocoo()
    starts, ends = edges.coords
    log_ratios = np.log(edges.data) - np.log(matrix[ends, starts])
    if not np.isfinite(log_ratios).all():
        return None
    order, parents = csgraph.breadth_first_order(matrix, 0)
    children, logs = order[1:], [0.0] * len(order)
    rises = np.log(matrix[parents[children], children] / matrix[children, parents[children]])
    for child, parent, rise in zip(
        children.tolist(), parents[children].tolist(), rises.tolist(), strict=True
    ):
        logs[child] = logs[parent] + rise
    weights = np.array(logs)
    return (
        weights
        if np.allclose(weights[ends] - weights[starts], log_ratios, rtol=0, atol=1e-9)
        else None
    )


def _by_elimination(matrix: Matrix) -> Vector:
    """Grassmann, Taksar and Heyman (1985). It never subtracts, so tiny rates stay exact."""
    size = len(matrix)
    for last in range(size - 1, 0, -1):
        matrix[:last, last] /= matrix[last, :last].sum()
        matrix[:last, :last] += np.outer(matrix[:last, last], matrix[last, :last])
    weights = np.ones(size)
    for state in range(1, size):
        weights[state] = weights[:state] @ matrix[:state, state]
        weights[: state + 1] /= weights[: state + 1].max()
    return weights


def is_thin(matrix: Any) -> bool:
    """Whether its graph has narrow cuts, without which a factorisation fills in."""
    depths = csgraph.dijkstra(matrix, directed=False, indices=0, unweighted=True)
    return bool(np.bincount(depths.astype(int)).max() <= WIDEST_CUT)


def _by_iteration(matrix: Any) -> Vector:
    """A chain that mixes fast fills a factorisation in; one that mixes slowly seldom does."""
    size, backward = matrix.shape[0], matrix.T.tocsr()
    # Two starts must meet: one alone also stands still between parts that barely communicate.
    pair = np.random.default_rng(0).dirichlet(np.ones(size), 2).T.copy()
    gap = 2.0
    for done in range(100, ITERATIONS, 100):
        for _ in range(100):
            pair = 0.9 * (backward @ pair) + 0.1 * pair
        previous, gap = gap, np.abs(pair[:, 0] - pair[:, 1]).sum()
        if gap < 1e-14:
            return np.asarray(pair[:, 0])
        if gap * (gap / previous) ** ((ITERATIONS - done) / 100) > 1e-14:
            break
    if not is_thin(matrix):
        try:
            vector = linalg.eigs(backward, 1, which="LR", v0=pair[:, 0], maxiter=500)[1][:, 0]
        except linalg.ArpackError:
            raise RunError(
                "This chain is too tangled to factorise and too slow to iterate."
            ) from None
        return np.asarray(np.abs(vector))
    pinned = int(pair[:, 0].argmax())
    others = np.delete(np.arange(size), pinned)
    leaving = backward - sparse.diags_array(backward.diagonal())
    system = (sparse.diags_array(leaving.sum(axis=0)) - leaving).tocsr()[others]
    solved = linalg.spsolve(system[:, others].tocsc(), -system[:, [pinned]].toarray().ravel())
    return np.asarray(np.insert(np.maximum(solved, 0), pinned, 1.0))
