"""R-hat and effective sample sizes, equal to ArviZ's and fast enough to run beside compiled chains.

Every array of draws here is column by chain by draw.
"""

import functools
from typing import NamedTuple

import numpy as np

from samplers.arrays import Array, Vector
from samplers.kernels import diagnostics

FEWEST_DRAWS = 8
ROUNDING = 1e-14


class Mixing(NamedTuple):
    rhat: Vector
    ess_bulk: Vector
    ess_tail: Vector


@np.errstate(invalid="ignore")
def is_constant(lowest: Vector, highest: Vector) -> Array:
    """To rounding, as the sum of a simplex is."""
    return np.asarray(np.isfinite(highest) & (highest - lowest <= ROUNDING * np.abs(highest)))


def halves(columns: Array) -> Array:
    """Each chain as two neighbouring ones. An odd chain loses its middle draw."""
    count, chains, draws = columns.shape
    if draws % 2:
        columns = np.delete(columns, draws // 2, axis=2)
    return columns.reshape(count, 2 * chains, draws // 2)


def effective_size(columns: Array) -> Vector:
    count, chains, draws = columns.shape
    means = columns.mean(axis=2, keepdims=True)
    centred = columns - means
    between = means[..., 0].var(axis=1, ddof=1) if chains > 1 else np.zeros(count)
    times = _times(centred, between, np.zeros((0, 0)))
    for slow in np.flatnonzero(np.isnan(times)):
        power = np.abs(np.fft.rfft(centred[slow], 1 << (2 * draws - 1).bit_length())) ** 2
        covariances = np.fft.irfft(power.mean(axis=0))[None, :draws] / draws
        times[slow] = _times(centred[slow, None], between[slow, None], covariances)[0]
    size = chains * draws
    return np.asarray(size / np.maximum(times, 1 / np.log10(size)))


def _times(centred: Array, between: Vector, covariances: Array) -> Vector:
    series = diagnostics.Series(
        centred=centred, between=between, covariances=covariances, times=np.zeros(len(centred))
    )
    diagnostics.autocorrelation_times(series)
    return series.times


def standard_error(columns: Array) -> Vector:
    """The Monte Carlo error of each mean."""
    return np.asarray(columns.std(axis=(1, 2), ddof=1) / np.sqrt(effective_size(halves(columns))))


@np.errstate(all="ignore")
def scale_reduction(columns: Array, groups: int | None = None) -> Vector:
    """R-hat of half chains. With `groups`, nested R-hat (Margossian et al. 2024).

    Chain i belongs to group i modulo `groups`. The halves of a single chain are halved again.
    """
    if columns.shape[1] == 2:
        columns = halves(columns)
    count, _, draws = columns.shape
    means = columns.mean(axis=2)
    variances = (np.vecdot(columns, columns) - draws * means**2) / (draws - 1)
    if not groups:
        ratio = means.var(axis=1, ddof=1) / np.maximum(variances.mean(axis=1), 0)
        return np.asarray(np.sqrt(ratio + 1 - 1 / draws))
    members = [np.arange(means.shape[1]) // 2 % groups == group for group in range(groups)]
    within = [variances[:, m].mean(axis=1) + means[:, m].var(axis=1, ddof=1) for m in members]
    between = np.var([means[:, m].mean(axis=1) for m in members], axis=0, ddof=1)
    return np.asarray(np.sqrt(1 + between / np.mean(within, axis=0)).reshape(count))


@functools.lru_cache(maxsize=1)
def _scores(size: int) -> Vector:
    from scipy.special import ndtri  # chains import this module and never need it

    return np.asarray(ndtri((np.arange(2 * size) / 2 + 1 - 3 / 8) / (size + 1 / 4)))


def normal_scores(columns: Array) -> tuple[Array, Array]:
    """The normal scores of the draws' ranks, and of their distances from the median."""
    values = columns.reshape(len(columns), -1)
    size = values.shape[1]
    ranking = diagnostics.Ranking(
        values=values,
        order=np.argsort(values, axis=1),
        scores=_scores(size),
        bulk=np.empty(values.shape),
        folded=np.empty(values.shape),
        keys=np.empty(size),
        distances=np.empty(size),
        outward=np.empty(size, dtype=np.int64),
    )
    diagnostics.normal_scores(ranking)
    return ranking.bulk.reshape(columns.shape), ranking.folded.reshape(columns.shape)


def independent_share(columns: Array) -> Vector:
    """The part of the ESS that is left when chains move together, as an ensemble's walkers do."""
    scores = normal_scores(halves(columns))[0].reshape(*columns.shape[:2], -1)
    together = standard_error(scores.mean(axis=1, keepdims=True))
    return np.asarray(np.fmin((standard_error(scores) / together) ** 2, 1))


def tail_size(columns: Array, probability: float) -> Vector:
    return _size_below(columns, np.quantile(columns, probability, axis=(1, 2)))


def _size_below(columns: Array, levels: Vector) -> Vector:
    return effective_size(halves(columns <= levels[:, None, None]).astype(float))


def measure(columns: Array, groups: int | None = None) -> Mixing:
    """Rank-normalised. A column that is constant or not finite gets NaN throughout."""
    result = np.full((3, len(columns)), np.nan)
    if columns.shape[2] < FEWEST_DRAWS:
        return Mixing(*result)
    ordered = np.sort(columns.reshape(len(columns), -1), axis=1)
    lowest, highest = ordered[:, 0], ordered[:, -1]
    usable = np.isfinite(lowest) & np.isfinite(highest) & (lowest < highest)
    if usable.any():
        levels = _sorted_quantiles(ordered, np.array([0.05, 0.95]))[usable]
        del ordered
        columns = columns if usable.all() else columns[usable]
        bulk, folded = normal_scores(halves(columns))
        result[:, usable] = (
            np.fmax(scale_reduction(bulk, groups), scale_reduction(folded, groups)),
            effective_size(bulk),
            np.minimum(_size_below(columns, levels[:, 0]), _size_below(columns, levels[:, 1])),
        )
    return Mixing(*result)


@np.errstate(invalid="ignore")
def _sorted_quantiles(ordered: Array, probabilities: Vector) -> Array:
    fractions, places = np.modf(probabilities * (ordered.shape[1] - 1))
    below, above = ordered[:, places.astype(int)], ordered[:, places.astype(int) + 1]
    return np.asarray(below + fractions * (above - below))
