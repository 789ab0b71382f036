"""The inner loops of the diagnostics of a long column, whose draws are rounded to bins."""

from numpy import uint64 as unsigned  # spares the test for a negative index

from samplers.arrays import Bins, IndexRows, Indices, Matrix, Vector
from samplers.native import Struct, entry
from samplers.native.linear import dot

STRETCH = 1024  # draws at a time, which stay in the fastest cache


class Binning(Struct):
    draws: Matrix  # chain by draw
    edges: Vector  # the top of each bin; their number is a power of two, and the last is inf
    bins: Bins
    counts: IndexRows  # chain by bin
    places: Indices  # room for a stretch


class Lagging(Struct):
    bins: Bins
    scores: Matrix  # chain by bin, centred
    first_lag: int
    products: Vector  # by lag from the first, summed over draws and chains
    stretch: Vector  # room for a stretch and the longest lag


@entry
def fill_bins(binning: Binning) -> float:
    """Binary searches that advance together, so that none waits for its own last comparison."""
    edges, places = binning.edges, binning.places
    for chain in range(len(binning.draws)):
        bins, counts = binning.bins[chain], binning.counts[chain]
        for start in range(0, bins.size, STRETCH):
            draws, step = binning.draws[chain, start : start + STRETCH], edges.size // 2
            for i in range(draws.size):
                places[i] = 0
            while step:
                tops = edges[step - 1 :]
                for i in range(draws.size):
                    places[i] += step * (tops[unsigned(places[i])] < draws[i])
                step //= 2
            for i in range(draws.size):
                bins[start + i] = places[i]
                counts[places[i]] += 1
    return 0.0


@entry
def sum_lagged_products(lagging: Lagging) -> float:
    stretch, products = lagging.stretch, lagging.products
    for chain in range(len(lagging.bins)):
        scores = lagging.scores[chain]
        for start in range(0, lagging.bins.shape[1], STRETCH):
            bins = lagging.bins[chain, start : start + stretch.size]
            for i in range(bins.size):
                stretch[i] = scores[bins[i]]
            for i in range(bins.size, stretch.size):
                stretch[i] = 0.0
            for lag in range(products.size):
                products[lag] += dot(stretch[:STRETCH], stretch[lagging.first_lag + lag :])
    return 0.0
