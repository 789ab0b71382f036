"""The same diagnostics for a long column, with no sort: its draws are rounded to fine bins first.

A bin's draws tie in rank. That hardly moves R-hat or the bulk ESS, and takes a tenth of the time.
"""

import numpy as np

from samplers.arrays import Array, Matrix, Vector
from samplers.diagnostics import binning
from samplers.diagnostics.estimators import effective_size, halves, reduction_from, size_from
from samplers.diagnostics.ranks import TAILS, normal_score
from samplers.diagnostics.series import DIRECT_LAGS

BINS = 2048
GUIDES = 1 << 16  # evenly spaced draws, whose quantiles are the bins' edges
FIRST_LAGS = 12


def _edges(draws: Matrix) -> Vector:
    """Evenly spaced in normal score. A value that many draws share ends a bin."""
    from scipy.special import ndtr

    guides = np.sort(draws.ravel()[:: draws.size // GUIDES | 1])
    places = ndtr(np.linspace(-4.2, 4.2, BINS - 2)) * guides.size
    # Just under the lowest guide, so that rare draws below a common value don't tie with it.
    return np.hstack([np.nextafter(guides[0], -np.inf), guides[places.astype(int)], np.inf])


def _tied_scores(keys: Vector, counts: Vector) -> Vector:
    _, groups = np.unique(keys, return_inverse=True)
    sizes = np.bincount(groups, counts)
    return normal_score(np.cumsum(sizes) - (sizes - 1) / 2, counts.sum())[groups]


def _size(bins: Array, counts: Matrix, scores: Vector) -> float:
    draws, products = bins.shape[1], np.zeros(0)
    means = counts @ scores / draws
    while products.size < min(DIRECT_LAGS, draws):
        more = max(products.size, FIRST_LAGS)
        lagging = binning.Lagging(
            bins=bins,
            scores=scores - means[:, None],
            first_lag=products.size,
            products=np.zeros(more),
            stretch=np.zeros(binning.STRETCH + products.size + more),
        )
        binning.sum_lagged_products(lagging)
        products = np.r_[products, lagging.products]
        size = size_from(means[None], draws, covariances=products[None] / bins.size)[0]
        if not np.isnan(size):
            return float(size)
    return float(effective_size(scores.take(bins)[None])[0])


def _size_below(draws: Matrix, level: float) -> float:
    below = draws <= level
    counts = np.array([np.count_nonzero(chain) for chain in below])
    return _size(below, np.c_[draws.shape[1] - counts, counts], np.arange(2.0))


def _quantile(filled: binning.Binning, probability: float) -> float:
    """Exact: the draw at or below it, looked for in its own bin."""
    ends = np.cumsum(filled.counts.sum(axis=0))
    place = int(probability * (ends[-1] - 1))
    at = np.searchsorted(ends, place, side="right")
    within = int(place - ends[at])  # from the bin's end
    return float(np.partition(filled.draws[filled.bins == int(at)], within)[within])


def measure(column: Matrix, groups: int | None) -> tuple[float, float, float]:
    """R-hat, bulk ESS and tail ESS, of at least two chains."""
    draws = halves(column[None])[0]
    filled = binning.Binning(
        draws=draws,
        edges=_edges(column),
        bins=np.empty(draws.shape, np.uint16),
        counts=np.zeros((len(draws), BINS)),
        places=np.zeros(binning.STRETCH),
    )
    binning.fill_bins(filled)
    edges, counts, totals = filled.edges, filled.counts.astype(float), filled.counts.sum(axis=0)
    median = _quantile(filled, 0.5)
    scores = np.array([_tied_scores(keys, totals) for keys in (edges, np.abs(edges - median))])
    means = scores @ counts.T / draws.shape[1]
    rhat = np.fmax(*reduction_from(means, scores**2 @ counts.T, draws.shape[1], groups))
    tail = min(_size_below(draws, _quantile(filled, probability)) for probability in TAILS)
    return rhat, _size(filled.bins, counts, scores[0]), tail
