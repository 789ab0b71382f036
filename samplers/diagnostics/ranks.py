"""Diagnostics of the draws' exact ranks (Vehtari et al. 2021), equal to ArviZ's."""

import functools

import numpy as np

from samplers.arrays import Array, Vector
from samplers.diagnostics.estimators import effective_size, halves, scale_reduction, standard_error
from samplers.diagnostics.series import Ranking, score_ranks

TAILS = (0.05, 0.95)


def normal_score(ranks: Vector, size: int) -> Vector:
    """Blom's, of ranks from 1."""
    from scipy.special import ndtri  # chains import this module and never need it

    return np.asarray(ndtri((ranks - 3 / 8) / (size + 1 / 4)))


@functools.lru_cache(maxsize=1)
def _scores(size: int) -> Vector:
    return normal_score(np.arange(2 * size) / 2 + 1, size)


def normal_scores(columns: Array) -> tuple[Array, Array]:
    """The normal scores of the draws' ranks, and of their distances from the median."""
    values = columns.reshape(len(columns), -1)
    size = values.shape[1]
    ranking = Ranking(
        values=values,
        order=np.argsort(values, axis=1),
        scores=_scores(size),
        bulk=np.empty(values.shape),
        folded=np.empty(values.shape),
        keys=np.empty(size),
        distances=np.empty(size),
        outward=np.empty(size, dtype=np.int64),
    )
    score_ranks(ranking)
    return ranking.bulk.reshape(columns.shape), ranking.folded.reshape(columns.shape)


def independent_share(columns: Array) -> Vector:
    """The part of the ESS that is left when chains move together, as an ensemble's walkers do."""
    scores = normal_scores(halves(columns))[0].reshape(*columns.shape[:2], -1)
    together = standard_error(scores.mean(axis=1, keepdims=True))
    return np.asarray(np.fmin((standard_error(scores) / together) ** 2, 1))


def measure(columns: Array, groups: int | None) -> tuple[Vector, Vector, Vector]:
    """R-hat, bulk ESS and tail ESS."""
    ordered = np.sort(columns.reshape(len(columns), -1), axis=1)  # quicker than a partition
    fractions, places = np.modf(np.multiply(TAILS, ordered.shape[1] - 1))
    below, above = ordered[:, places.astype(int)], ordered[:, places.astype(int) + 1]
    low, high = (
        effective_size(halves(columns <= levels[:, None, None]).astype(float))
        for levels in (below + fractions * (above - below)).T
    )
    bulk, folded = normal_scores(halves(columns))
    rhat = np.fmax(scale_reduction(bulk, groups), scale_reduction(folded, groups))
    return rhat, effective_size(bulk), np.minimum(low, high)
