"""Stationary weights by the elimination of Grassmann, Taksar and Heyman (1985).

It never subtracts, so each weight keeps its relative accuracy however weak a link is. `rates` is a
transition matrix without its diagonal.
"""

from typing import Any

import numpy as np
from scipy import sparse

from samplers.arrays import Indices, Matrix, Vector

FEW = 600  # states, which a dense matrix handles in a moment
MOST_DENSE = 6000  # states: 290 MB
DENSE_FROM = 0.02  # of the entries filled, where dense products overtake sparse ones
MOST_ENTRIES = 10**7  # at once
MOST_WORK = 5 * 10**8  # entries, summed over the rounds: about a minute
PANEL = 64  # states eliminated between two matrix products
# A rate that underflows shifts the weights by at most 1e-308 times the mean wait to leave a state.
LONGEST_WAIT = 1e280


def without_diagonal(matrix: Any) -> Any:
    entries = matrix.tocoo()
    moves = (entries.row != entries.col) & (entries.data > 0)
    places = entries.row[moves], entries.col[moves]
    return sparse.csr_array((entries.data[moves], places), shape=matrix.shape)


def by_elimination(rates: Any) -> Vector | None:
    """None if the matrix fills in, or if two parts exchange less than a float can hold."""
    rng, rounds, work = np.random.default_rng(0), [], 0
    times = np.ones(rates.shape[0])  # a step from each state takes, with those it stands for
    while (size := len(times)) > FEW and (size > MOST_DENSE or rates.nnz < DENSE_FROM * size**2):
        exits = rates.sum(axis=1)
        leaving = _independent(rates, exits * LONGEST_WAIT > times, rng)
        work += rates.nnz
        if rates.nnz > MOST_ENTRIES or work > MOST_WORK or not leaving.any():
            return None
        gone, kept = np.flatnonzero(leaving), np.flatnonzero(~leaving)
        staying = rates[kept]
        visits = staying[:, gone] @ sparse.diags_array(1 / exits[gone])
        rates = without_diagonal(staying[:, kept] + visits @ rates[gone][:, kept])
        times = times[kept] + visits @ times[gone]
        rounds.append((gone, kept, visits))
    weights = _dense(rates, times)
    if weights is None:
        return None
    for gone, kept, visits in reversed(rounds):
        known, weights = weights, np.empty(len(gone) + len(kept))
        weights[kept], weights[gone] = known, known @ visits
    return weights / weights.sum()


def _independent(rates: Any, allowed: Any, rng: np.random.Generator) -> Any:
    """States that are not neighbours, so can go at once, and that add the fewest entries."""
    starts, ends = rates.tocoo().coords
    fill = np.diff(rates.indptr) * np.bincount(ends, minlength=len(allowed))  # Markowitz's count
    fill = np.where(allowed, (fill + 1) * rng.uniform(1, 1.5, len(fill)), np.inf)
    chosen = allowed & (fill <= np.median(fill))
    chosen[np.where(fill[starts] > fill[ends], starts, ends)] = False
    return chosen


def _dense(rates: Any, times: Vector) -> Vector | None:
    order: Indices = np.arange(len(times))
    for _ in range(2):
        matrix = rates[order][:, order].toarray()
        if trap := _eliminate(matrix, times[order]):
            order[[0, trap]] = order[[trap, 0]]  # the state that is kept needs no way out
            continue
        weights = np.ones(len(order))
        for state in range(1, len(order)):
            weights[state] = weights[:state] @ matrix[:state, state]
        return np.asarray(weights[np.argsort(order)])
    return None


def _eliminate(matrix: Matrix, times: Vector) -> int:
    """In place, from the last state to the second. Stops at a state that is too slow to leave."""
    for end in range(len(matrix), 1, -PANEL):
        start = max(end - PANEL, 1)
        for last in range(end - 1, start - 1, -1):
            done = slice(last + 1, end)
            matrix[last, :last] += matrix[last, done] @ matrix[done, :last]
            matrix[:last, last] += matrix[:last, done] @ matrix[done, last]
            leaving = matrix[last, :last].sum()
            if not leaving * LONGEST_WAIT > times[last]:
                return last
            matrix[:last, last] /= leaving
            times[:last] += matrix[:last, last] * times[last]
        matrix[:start, :start] += matrix[:start, start:end] @ matrix[start:end, :start]
    return 0
