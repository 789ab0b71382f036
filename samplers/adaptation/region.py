"""Where some draws lie, in enough detail to say whether others lie there too, or matter as much."""

from typing import Self

import msgspec
import numpy as np

from samplers.arrays import Matrix, Vector

STRANDED = 12.0  # in log mass: a share of six in a million
STILL_RISING = 20.0  # half windows that a chain would need to close the gap, at its present pace
CORE = (0.1, 0.9)  # quantiles, so that a brief visit to another mode does not count as covering it
MARGIN = 1.5  # of the range between them, on either side: 5 sd of a normal
THINNEST = 1e-3  # a conditional sd over the marginal, as assumed where nothing shows it
MOST_FACTORED = 1000  # dimensions


def _spread(positions: Matrix) -> Vector:
    """Standard deviations, less their bias: its logarithm is about one over the effective draws.

    Over hundreds of coordinates that would hide the volume of a wide mode.
    """
    variances = positions.var(axis=0)
    roughness = np.mean(np.diff(positions, axis=0) ** 2, axis=0) / variances  # 2 if independent
    effective = len(positions) * np.fmin(roughness / np.abs(4 - roughness), 1)
    return np.asarray(np.sqrt(variances) * np.exp(1 / np.maximum(effective, 1)))


def _thinness(positions: Matrix, spread: Vector, gradients: Matrix | None) -> float:
    """The log of the volume over that of its bounding box, or less: 0 with no correlation.

    A sample's determinant errs low, and a gradient's spread bounds a conditional one (Stam 1959).
    """
    moving = spread > 0
    size = int(moving.sum())
    bounds = [size * np.log(THINNEST)]
    if 0 < size < min(len(positions), MOST_FACTORED):
        sign, log_size = np.linalg.slogdet(np.atleast_2d(np.corrcoef(positions[:, moving].T)))
        bounds.append(log_size / 2 if sign > 0 else -np.inf)
    if gradients is not None:
        bounds.append(-np.log(np.maximum(gradients.std(axis=0) * spread, 1)).sum())
    return float(np.nanmax(bounds))


class Region(msgspec.Struct, frozen=True, rename={"log_density": "height"}):
    low: np.ndarray  # of the core of each coordinate, and last of the log-density
    high: np.ndarray
    spread: np.ndarray  # of each coordinate
    log_density: float  # its mean
    floor: float  # the lowest
    thinness: float = 0.0

    @classmethod
    def of(cls, positions: Matrix, log_densities: Vector, gradients: Matrix | None = None) -> Self:
        low, high = np.quantile(np.column_stack([positions, log_densities]), CORE, axis=0)
        spread = _spread(positions)
        thinness = _thinness(positions, spread, gradients)
        return cls(
            low, high, spread, float(log_densities.mean()), float(log_densities.min()), thinness
        )

    def _beyond(self, positions: Matrix, log_densities: Vector) -> Matrix:
        """How far each value lies outside, as a share of its column's core."""
        columns = np.column_stack([positions, log_densities])
        ranges = self.high - self.low + 1e-9 * (1 + np.abs(self.high))
        return np.asarray(np.maximum(self.low - columns, columns - self.high) / ranges)

    def distances(self, positions: Matrix, log_densities: Vector) -> Vector:
        return np.asarray(self._beyond(positions, log_densities).max(axis=1))

    def is_reached_by(self, positions: Matrix, log_densities: Vector) -> bool:
        """Column by column: among thousands, every draw has some value that is rare."""
        return bool(np.all(self._beyond(positions, log_densities).min(axis=0) < MARGIN))

    def log_mass_of(self, positions: Matrix, log_densities: Vector) -> float:
        """That around these draws over ours, at most: their volume errs high and ours low."""
        spread = _spread(positions)
        moving = (spread > 0) & (self.spread > 0)
        log_volume = np.log(spread[moving] / self.spread[moving]).sum() - self.thinness
        return float(log_densities.mean() - self.log_density + log_volume + np.sqrt(moving.sum()))

    def has_stranded(self, positions: Matrix, log_densities: Vector) -> bool:
        """Whether these draws all lie lower, where the mass is negligible beside ours.

        A chain that is still rising may be on its way to another mode, and is not stranded.
        """
        earlier, later = (half.mean() for half in np.array_split(log_densities, 2))
        has_stopped = self.floor - log_densities.max() > STILL_RISING * abs(later - earlier)
        return bool(has_stopped) and self.log_mass_of(positions, log_densities) < -STRANDED
