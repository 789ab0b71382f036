"""R-hat and the effective sample size of draws as they are given: column by chain by draw."""

import numpy as np

from samplers.arrays import Array, Matrix, Vector
from samplers.diagnostics.series import Series, autocorrelation_times


def halves(columns: Array) -> Array:
    """Each chain as two neighbouring ones. An odd chain loses its middle draw."""
    count, chains, draws = columns.shape
    if draws % 2:
        columns = np.delete(columns, draws // 2, axis=2)
    return columns.reshape(count, 2 * chains, draws // 2)


def effective_size(columns: Array) -> Vector:
    means, draws = columns.mean(axis=2), columns.shape[2]
    centred = columns - means[..., None]
    sizes = size_from(means, draws, centred=centred)
    for slow in np.flatnonzero(np.isnan(sizes)):
        power = np.abs(np.fft.rfft(centred[slow], 1 << (2 * draws - 1).bit_length())) ** 2
        covariances = np.fft.irfft(power.mean(axis=0))[None, :draws] / draws
        sizes[slow] = size_from(means[slow, None], draws, covariances=covariances)[0]
    return sizes


def size_from(
    means: Matrix, draws: int, *, centred: Array | None = None, covariances: Matrix | None = None
) -> Vector:
    """From the centred draws or their autocovariances. NaN where those give too few lags."""
    count, chains = means.shape
    series = Series(
        draws=draws,
        centred=np.zeros((0, 0, 0)) if centred is None else centred,
        between=means.var(axis=1, ddof=1) if chains > 1 else np.zeros(count),
        covariances=np.zeros((0, 0)) if covariances is None else covariances,
        times=np.zeros(count),
    )
    autocorrelation_times(series)
    return np.asarray(chains * draws / np.maximum(series.times, 1 / np.log10(chains * draws)))


def standard_error(columns: Array) -> Vector:
    """The Monte Carlo error of each mean."""
    return np.asarray(columns.std(axis=(1, 2), ddof=1) / np.sqrt(effective_size(halves(columns))))


def scale_reduction(columns: Array, groups: int | None = None) -> Vector:
    """R-hat of half chains. The halves of a single chain are halved again."""
    if columns.shape[1] == 2:
        columns = halves(columns)
    squares = np.vecdot(columns, columns)
    return reduction_from(columns.mean(axis=2), squares, columns.shape[2], groups)


@np.errstate(all="ignore")
def reduction_from(means: Matrix, squares: Matrix, draws: int, groups: int | None) -> Vector:
    """From each half chain's mean and sum of squares.

    With `groups` it is nested (Margossian et al. 2024): chain i is in group i modulo `groups`.
    """
    variances = (squares - draws * means**2) / (draws - 1)
    if not groups:
        ratio = means.var(axis=1, ddof=1) / np.maximum(variances.mean(axis=1), 0)
        return np.asarray(np.sqrt(ratio + 1 - 1 / draws))
    members = [np.arange(means.shape[1]) // 2 % groups == group for group in range(groups)]
    within = [variances[:, m].mean(axis=1) + means[:, m].var(axis=1, ddof=1) for m in members]
    between = np.var([means[:, m].mean(axis=1) for m in members], axis=0, ddof=1)
    return np.asarray(np.sqrt(1 + between / np.mean(within, axis=0)))
