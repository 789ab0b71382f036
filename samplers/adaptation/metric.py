"""A metric fitted to draws and gradients together, by the Fisher divergence from a unit normal.

The scales are (var x / var gradient)^(1/4). The low-rank part is the geometric mean of the draws'
covariance and the gradients' inverse covariance, kept as far as held-out draws support it.
"""

import msgspec
import numpy as np

from samplers.arrays import Array, Matrix, Vector

MOST_DRAWS = 1200
MOST_RANK = 200
CUTOFFS = (np.inf, 4.0, 2.0, 1.0)  # eigenvalues within this factor of 1 are left at 1


class Metric(msgspec.Struct, frozen=True):
    scale: np.ndarray
    basis: np.ndarray  # orthonormal rows
    variances: np.ndarray  # along them, after scaling

    @classmethod
    def diagonal(cls, scale: Vector) -> "Metric":
        return cls(scale, np.zeros((0, scale.size)), np.zeros(0))

    @classmethod
    def from_factor(cls, factor: Matrix) -> "Metric":
        scale = np.linalg.norm(factor, axis=1)
        vectors, deviations, _ = np.linalg.svd(factor / scale[:, None])
        return cls(scale, vectors.T, deviations**2)

    def _stretched(self, rows: Matrix, power: float) -> Matrix:
        return np.asarray(rows + (rows @ self.basis.T * (self.variances**power - 1)) @ self.basis)

    def whiten(self, draws: Matrix) -> Matrix:
        return self._stretched(draws / self.scale, -0.5)

    def misfit(self, draws: Matrix, gradients: Matrix) -> float:
        residual = self.whiten(draws) + self._stretched(gradients * self.scale, 0.5)
        return float(residual.var(axis=0).sum())

    def cut(self, cutoff: float) -> "Metric":
        size = np.abs(np.log(self.variances))
        kept = [k for k in np.argsort(-size)[:MOST_RANK] if size[k] > np.log(cutoff)]
        return Metric(self.scale, self.basis[kept], self.variances[kept])


def _power(matrix: Matrix, exponent: float) -> Matrix:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.maximum(values, 1e-300) ** exponent @ vectors.T)


def _full(draws: Matrix, gradients: Matrix, fallback: Vector) -> Metric:
    from scipy import linalg  # here, since actors load this module and never fit

    scale = np.sqrt(draws.std(axis=0) / gradients.std(axis=0))
    scale = np.where((scale > 0) & np.isfinite(scale), scale, fallback)
    both = np.vstack([draws, gradients])  # changed in place, as it may be most of our memory
    for rows, power in zip(np.split(both, 2), (-1, 1), strict=True):
        rows -= rows.mean(axis=0)
        rows *= scale**power
    span, loadings = linalg.qr(both.T, overwrite_a=True, mode="economic", check_finite=False)
    # A ridge keeps directions that few draws have seen near the diagonal metric.
    ridge = np.eye(span.shape[1]) * (1e-5 if len(draws) > 4 * scale.size else 1.0)
    spread, steepness = (part @ part.T + ridge for part in np.split(loadings, 2, axis=1))
    root, inverse_root = _power(steepness, 0.5), _power(steepness, -0.5)
    mean = inverse_root @ _power(root @ spread @ root, 0.5) @ inverse_root
    variances, vectors = np.linalg.eigh(mean)
    return Metric(scale, (span @ vectors).T, np.clip(variances, 1e-12, 1e12))


def fit_metric(present: Metric, draws: Array, gradients: Array) -> Metric:
    """Both arrays are chain by draw by coordinate. Each chain is centred on its own mean."""
    dimension = draws.shape[-1]
    most = MOST_DRAWS if dimension < 600 else MOST_DRAWS // 4
    stride = -(-draws[..., 0].size // most)
    draws, gradients = (
        (rows - rows.mean(axis=1, keepdims=True)).reshape(-1, dimension)[::stride]
        for rows in (draws, gradients)
    )
    held_out = np.arange(len(draws)) * 8 // len(draws) % 4 == 1
    trial = _full(draws[~held_out], gradients[~held_out], present.scale)
    misfits = [trial.cut(c).misfit(draws[held_out], gradients[held_out]) for c in CUTOFFS]
    del trial
    best = next(i for i, misfit in enumerate(misfits) if not misfit > 1.05 * min(misfits))
    if present.misfit(draws[held_out], gradients[held_out]) < misfits[best] and np.any(draws):
        return present
    return _full(draws, gradients, present.scale).cut(CUTOFFS[best])


def widest_deviation(metric: Metric, draws: Array) -> float:
    """The largest standard deviation left after whitening, which sets HMC's integration time."""
    white = metric.whiten(draws.reshape(-1, draws.shape[-1])[:: -(-draws[..., 0].size // 2000)])
    white -= white.mean(axis=0)
    # The direction comes from one half and its width from the other, or noise would inflate it.
    first, second = np.array_split(white, 2)
    axis = first[np.argmax(np.linalg.norm(first, axis=1))]
    for _ in range(20):
        axis = first.T @ (first @ axis)
        axis /= np.linalg.norm(axis) + 1e-300
    return float(max((second @ axis).std(), np.quantile(white.std(axis=0), 0.9), 0.5))
