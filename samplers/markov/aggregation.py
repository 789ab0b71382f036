"""Stationary weights of clusters that mix fast and seldom exchange: iterative aggregation.

Steps of the chain settle the weights inside each cluster, and the chain between the clusters
settles their shares (Takahashi, 1975). Neither subtracts.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from samplers.arrays import Indices, Vector
from samplers.markov.elimination import by_elimination, without_diagonal

LAZINESS = 0.2  # damps a cluster that is nearly periodic
STEPS = 100  # in each cycle
CYCLES = 60
AGREEMENT = 1e-10  # relative, in every state
FEW_CLUSTERS = 2000  # which are eliminated in under a second, however they are linked


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def by_aggregation(rates: Any) -> Vector | None:
    """None unless two random starts come to rest on the same weights.

    Clusters that were wrongly merged keep the shares that each start gave them, so they show.
    """
    size, exits, rng = rates.shape[0], rates.sum(axis=1), np.random.default_rng(0)
    jumps = sparse.diags_array((1 - LAZINESS) / exits) @ rates + LAZINESS * sparse.eye_array(size)
    clusters = _clusters(jumps, rng)
    if clusters.max() > size / 2:
        return None
    backward, entries = jumps.T.tocsr(), jumps.tocoo()
    pair, gaps = rng.exponential(size=(2, size)), list[float]()
    for cycle in range(CYCLES):
        before = pair.copy()
        for flows in pair:
            for _ in range(STEPS):
                flows[:] = backward @ flows
            flows /= np.bincount(clusters, flows)[clusters]
            shares = _shares(entries, flows, clusters)
            if shares is None:
                return None
            flows *= shares[clusters]
        gaps.append(np.abs(np.log([pair[0] / pair[1], pair[0] / before[0]])).max())
        if gaps[-1] < AGREEMENT:
            weights = pair[0] / exits
            return np.asarray(weights / weights.sum())
        if cycle > 4 and not gaps[-1] * (gaps[-1] / gaps[-3]) ** (CYCLES - cycle) < AGREEMENT:
            break
    return None


def _clusters(jumps: Any, rng: np.random.Generator) -> Indices:
    """Neighbours belong together if a random function has the same mean some way ahead of both.

    Unlike a threshold on the rates, this also finds a barrier that is made of many likely steps.
    """
    size = jumps.shape[0]
    means = rng.standard_normal((size, 4))
    for _ in range(3 * STEPS):
        means = jumps @ means
    starts, ends = jumps.nonzero()
    # The means of two clusters differ by about one over the root of their size.
    alike = np.abs(means[starts] - means[ends]).max(axis=1) < 0.02 / np.sqrt(size)
    links = sparse.csr_array((np.ones(alike.sum()), (starts[alike], ends[alike])), jumps.shape)
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def _shares(entries: Any, within: Vector, clusters: Indices) -> Vector | None:
    count, places = clusters.max() + 1, (clusters[entries.row], clusters[entries.col])
    rates = without_diagonal(
        sparse.coo_array((within[entries.row] * entries.data, places), (count, count))
    )
    shares = by_aggregation(rates) if count > FEW_CLUSTERS else None
    return by_elimination(rates) if shares is None else shares
