"""A power transform of each skewed or heavy-tailed coordinate toward normality.

It is Yeo and Johnson's (2000) with a free power on each side. A mixture of ellipsoids can only
widen a tail in every direction at once, which in ten dimensions wastes nearly all its proposals.
"""

import msgspec
import numpy as np

from samplers.arrays import Array, Matrix, Vector

POWERS = np.array([0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.15, 1.3])
SIGNIFICANT = 4.0  # the gain in log-likelihood that a coordinate's transform must show


class PowerTransform(msgspec.Struct, frozen=True):
    centre: np.ndarray
    scale: np.ndarray
    powers: np.ndarray  # coordinate by side, the lower first; 1 leaves a side as it is

    @classmethod
    def identity(cls, dimension: int) -> "PowerTransform":
        return cls(np.zeros(dimension), np.ones(dimension), np.ones((dimension, 2)))

    def _sides(self, points: Array) -> tuple[Array, Array, Array]:
        offsets = (points - self.centre) / self.scale
        powers = np.where(offsets < 0, self.powers[:, 0], self.powers[:, 1])
        return np.sign(offsets) * self.scale, np.abs(offsets), powers

    def apply(self, points: Array) -> Array:
        unit, size, powers = self._sides(points)
        transformed = self.centre + unit * np.expm1(powers * np.log1p(size)) / powers
        return np.where(powers == 1, points, transformed)

    def undo(self, points: Array) -> Array:
        unit, size, powers = self._sides(points)
        plain = self.centre + unit * np.expm1(np.log1p(powers * size) / powers)
        return np.where(powers == 1, points, plain)

    def log_slopes(self, points: Array) -> Array:
        _, size, powers = self._sides(points)
        return np.asarray((powers - 1) * np.log1p(size))


def fit_transform(draws: Matrix, ess: float) -> PowerTransform:
    """By maximum likelihood over a grid, one coordinate at a time."""
    low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    scale: Vector = np.where(high > low, (high - low) / 2, 1.0)
    offsets = (draws - centre) / scale
    logs = np.log1p(np.abs(offsets))
    # Each is side by power by coordinate.
    means, squares, slopes = np.zeros((3, 2, POWERS.size, draws.shape[1]))
    for number, power in enumerate(POWERS):
        transformed = np.sign(offsets) * np.expm1(power * logs) / power
        for side, on_it in enumerate([offsets < 0, offsets > 0]):
            means[side, number] = (transformed * on_it).mean(axis=0)
            squares[side, number] = (transformed**2 * on_it).mean(axis=0)
            slopes[side, number] = (power - 1) * (logs * on_it).mean(axis=0)
    mean, square, slope = (sums[0][:, None] + sums[1] for sums in (means, squares, slopes))
    scores = np.nan_to_num(slope - 0.5 * np.log(square - mean**2), posinf=0)
    plain = scores[POWERS == 1, POWERS == 1][0]
    scores = scores.reshape(-1, draws.shape[1])
    powers = POWERS[np.transpose(np.divmod(scores.argmax(axis=0), POWERS.size))]
    powers[ess * (scores.max(axis=0) - plain) < SIGNIFICANT + np.log(len(powers))] = 1.0
    return PowerTransform(centre, scale, powers)
