"""The inner loops of the convergence diagnostics (Vehtari et al. 2021)."""

import math

from samplers.arrays import IndexRows, Indices, Matrices, Matrix, Vector
from samplers.native import Struct, compiled, entry
from samplers.native.linear import dot

DIRECT_LAGS = 400  # beyond this a Fourier transform is cheaper


class Series(Struct):
    draws: int  # of a chain
    centred: Matrices  # column by chain by draw; only read where `covariances` is empty
    between: Vector  # the variance of each column's chain means
    covariances: Matrix  # column by lag, averaged over chains; empty to compute them as needed
    times: Vector  # the result; NaN where more lags are needed than are given or affordable


class Ranking(Struct):
    values: Matrix  # column by draw
    order: IndexRows
    scores: Vector  # the normal score of a tied group, by the sum of its first and last places
    bulk: Matrix
    folded: Matrix  # the same for distances from the median
    keys: Vector
    distances: Vector
    outward: Indices


@compiled
def _covariance(series: Series, column: int, lag: int) -> float:
    if series.covariances.size:
        return float(series.covariances[column, lag])
    chains, total = series.centred[column], 0.0
    for chain in range(len(chains)):
        total += dot(chains[chain, lag:], chains[chain])
    return float(total / chains.size)


@compiled
def _time(series: Series, column: int) -> float:
    """Geyer's initial monotone sequence."""
    draws, variance = series.draws, _covariance(series, column, 0)
    lags = series.covariances.shape[1] if series.covariances.size else DIRECT_LAGS
    within, pooled = variance * draws / (draws - 1), variance + series.between[column]
    if not pooled > 0:
        return 1.0
    even, odd = 1.0, 1 - (within - _covariance(series, column, 1)) / pooled
    lag, total, smallest = 1, 0.0, math.inf
    while lag < draws - 3 and even + odd > 0:
        if lag + 2 >= lags:
            return math.nan
        smallest = even + odd if even + odd < smallest else smallest
        total += smallest
        even = 1 - (within - _covariance(series, column, lag + 1)) / pooled
        odd = 1 - (within - _covariance(series, column, lag + 2)) / pooled
        lag += 2
    return 2 * total - 1 + (even if even > 0 or even + odd >= 0 else 0.0)


@entry
def autocorrelation_times(series: Series) -> float:
    for column in range(series.times.size):
        series.times[column] = _time(series, column)
    return 0.0


@compiled
def _score(keys: Vector, order: Indices, scores: Vector, out: Vector) -> None:
    first = 0
    while first < keys.size:
        last = first
        while last + 1 < keys.size and keys[last + 1] == keys[first]:
            last += 1
        for place in range(first, last + 1):
            out[order[place]] = scores[first + last]
        first = last + 1


@entry
def score_ranks(ranking: Ranking) -> float:
    """One sort serves both rankings: distances are merged outward from the median."""
    keys, size = ranking.keys, ranking.keys.size
    for column in range(len(ranking.values)):
        order = ranking.order[column]
        for place in range(size):
            keys[place] = ranking.values[column, order[place]]
        _score(keys, order, ranking.scores, ranking.bulk[column])
        below, above = size // 2 - 1, size // 2
        median = (keys[below] + keys[above]) / 2
        for place in range(size):
            down = above == size or (below >= 0 and median - keys[below] < keys[above] - median)
            at = below if down else above
            ranking.distances[place], ranking.outward[place] = abs(keys[at] - median), order[at]
            below, above = below - down, above + (not down)
        _score(ranking.distances, ranking.outward, ranking.scores, ranking.folded[column])
    return 0.0
