"""A mixture of multivariate Student-t."""

import math

import msgspec
import numpy as np

from samplers.arrays import Array, Matrix, Vector

OVERLAP = 2.0  # standard deviations
_log_gamma = np.vectorize(math.lgamma, otypes=[float])


class Mixture(msgspec.Struct, frozen=True):
    weights: np.ndarray
    means: np.ndarray
    factors: np.ndarray  # Cholesky factors of the scale matrices
    freedoms: np.ndarray

    @classmethod
    def of(cls, weights: Array, means: Array, factors: Array, freedom: float) -> "Mixture":
        return cls(weights / weights.sum(), means, factors, np.full(len(weights), float(freedom)))

    @property
    def dimension(self) -> int:
        return int(self.means.shape[1])

    def log_constants(self) -> Vector:
        dimension, freedoms = self.dimension, self.freedoms
        volume = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        gammas = _log_gamma((freedoms + dimension) / 2) - _log_gamma(freedoms / 2)
        return np.asarray(
            np.log(self.weights) - volume + gammas - dimension / 2 * np.log(freedoms * np.pi)
        )

    def whitened(self, draws: Matrix) -> Array:
        """Component by draw by coordinate."""
        return np.asarray((draws - self.means[:, None]) @ np.linalg.inv(self.factors).mT)

    def log_terms(self, distances: Matrix) -> Matrix:
        freedoms = self.freedoms[:, None]
        tails = (freedoms + self.dimension) / 2 * np.log1p(distances / freedoms)
        return np.asarray(self.log_constants()[:, None] - tails)

    def log_density(self, draws: Matrix) -> Vector:
        return normalised(self.log_terms(squares(self.whitened(draws))))[1]

    def nearest(self, draws: Matrix) -> Array:
        return np.argmax(self.log_terms(squares(self.whitened(draws))), axis=0)

    def groups(self, points: Matrix) -> Array:
        """A label for each point, the same for those that overlapping components connect."""
        from scipy.sparse.csgraph import connected_components

        # Two overlap if some point between their means is in the bulk of both.
        gaps = np.sqrt(squares(self.whitened(self.means)))
        reach = 1 / (1 / gaps + 1 / gaps.T)
        labels = connected_components(reach < OVERLAP)[1]
        distances = squares(self.whitened(points))
        is_held = distances.min(axis=0) < 4 * self.dimension + 8
        return np.where(is_held, labels[distances.argmin(axis=0)], -1 - np.arange(len(points)))

    def moments(self) -> tuple[Vector, Matrix]:
        """The mean, and a factor of the covariance, with the components taken as normal."""
        mean = self.weights @ self.means
        columns = np.concatenate([self.factors, (self.means - mean)[:, :, None]], axis=2)
        return mean, triangular(np.hstack(list(columns * np.sqrt(self.weights)[:, None, None])))

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        return Mixture(
            np.concatenate([(1 - share) * self.weights, share * other.weights]),
            np.concatenate([self.means, other.means]),
            np.concatenate([self.factors, other.factors]),
            np.concatenate([self.freedoms, other.freedoms]),
        )


def triangular(columns: Matrix) -> Matrix:
    """The Cholesky factor of `columns @ columns.T`, without squaring its condition number."""
    upper = np.linalg.qr(columns.T, mode="r")
    return np.asarray(upper.T * np.where(np.diag(upper) < 0, -1, 1))


def lightest_tails(dimension: int) -> float:
    """Degrees of freedom at which a normal posterior still accepts about four proposals in five."""
    return 12.0 + 6 * dimension


def squares(whitened: Array) -> Matrix:
    return np.asarray(np.einsum("knd,knd->kn", whitened, whitened))


def normalised(log_terms: Matrix) -> tuple[Matrix, Vector]:
    highest = log_terms.max(axis=0)
    terms = np.exp(log_terms - highest)
    total = terms.sum(axis=0)
    return terms / total, highest + np.log(total)
