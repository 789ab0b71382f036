"""The stationary distribution of an irreducible chain, by the method that suits it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph
from scipy.special import logsumexp

from samplers.arrays import Vector
from samplers.errors import RunError
from samplers.markov.aggregation import by_aggregation
from samplers.markov.elimination import FEW, MOST_DENSE, by_elimination, without_diagonal
from samplers.markov.linear_system import by_linear_system

WEAK = 1e-8  # a link that an iterative solver is unlikely to resolve; it only orders the methods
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
    weights = next((found for found in _attempts(matrix) if found is not None), None)
    if weights is None:
        raise RunError(
            "The stationary distribution cannot be found reliably: parts of this chain exchange "
            "too seldom to iterate, and it is too tangled to eliminate, or its links are too weak "
            "for a float. Merge states, or analyse each part by itself."
        )
    return Equilibrium(np.log(weights / weights.sum()), False)


def _attempts(matrix: Any) -> Iterator[Vector | None]:
    """The cheapest first. Each method gives None unless it can vouch for its result."""
    size = matrix.shape[0]
    if size <= FEW:
        yield by_elimination(without_diagonal(matrix))
        return
    guess, has_met = _iterated(matrix)
    if has_met:
        yield guess
    # A chain that mixes fast fills a factorisation in; one that mixes slowly seldom does.
    rates, thin = without_diagonal(matrix), is_thin(matrix)
    methods = [lambda rates: by_linear_system(rates, guess, factorise=thin), by_aggregation]
    if not thin and rates.data.min() < WEAK:
        methods.reverse()
    methods.insert(1 if size <= MOST_DENSE else 2, by_elimination)
    yield from (method(rates) for method in methods)


def _by_detailed_balance(matrix: Any) -> Vector | None:
    """Log weights along a spanning tree, if they balance every other edge too."""
    edges = matrix.tocoo()
    starts, ends = edges.coords
    log_ratios = np.log(edges.data) - np.log(matrix[ends, starts])
    if not np.isfinite(log_ratios).all():
        return None
    _, ancestors = csgraph.breadth_first_order(matrix, 0)
    ancestors[0], logs, in_tree = 0, np.zeros(len(ancestors)), ancestors[ends] == starts
    logs[ends[in_tree]] = log_ratios[in_tree]
    # Summed in pairs: along a path of many states, rounding would pass for an imbalance.
    while ancestors.any():
        logs, ancestors = logs + logs[ancestors], ancestors[ancestors]
    return logs if np.allclose(logs[ends] - logs[starts], log_ratios, rtol=0, atol=1e-9) else None


def is_thin(matrix: Any) -> bool:
    """Whether its graph has narrow cuts, without which a factorisation fills in."""
    depths = csgraph.dijkstra(matrix, directed=False, indices=0, unweighted=True)
    return bool(np.bincount(depths.astype(int)).max() <= WIDEST_CUT)


def _iterated(matrix: Any) -> tuple[Vector, bool]:
    """The distribution after many steps, and whether it is the stationary one."""
    size, backward = matrix.shape[0], matrix.T.tocsr()
    # Two starts must meet: one alone also stands still between parts that barely communicate.
    pair = np.random.default_rng(0).dirichlet(np.ones(size), 2).T.copy()
    gap = 2.0
    for done in range(100, ITERATIONS, 100):
        for _ in range(100):
            pair = 0.9 * (backward @ pair) + 0.1 * pair
        previous, gap = gap, np.abs(pair[:, 0] - pair[:, 1]).sum()
        if gap < 1e-14:
            return pair[:, 0], True
        if gap * (gap / previous) ** ((ITERATIONS - done) / 100) > 1e-14:
            break
    return pair[:, 0], False
