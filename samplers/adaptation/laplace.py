"""The normal approximation at a peak, from differences."""

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.climb import FLAT, Climber
from samplers.adaptation.mixture import triangular
from samplers.adaptation.peaks import Peak
from samplers.arrays import Matrix, Vector


def _curvature(climber: Climber, peak: Peak, factor: Matrix) -> Matrix:
    """Minus the Hessian along the factor's columns, by differences over a part of a sd."""
    size, position, step = len(factor), peak.position, 0.3
    shifts = step * factor.T
    if climber.exact:
        rows = []
        for shift in shifts:
            sides = [climber.moved(position, sign * shift) for sign in (-1, 1)]
            slopes = [
                climber.slope(side, 0, factor) if climber.height(side) > -np.inf else np.nan * shift
                for side in sides
            ]
            rows.append((slopes[0] - slopes[1]) / (2 * step))
        return np.asarray(np.add(rows, np.transpose(rows)) / 2)

    def drop(shift: Vector) -> float:
        sides = (climber.height(climber.moved(position, sign * shift)) for sign in (-1, 1))
        return (2 * peak.log_density - sum(sides)) / step**2

    matrix = np.diag([drop(shift) for shift in shifts])
    for i, j in zip(*np.tril_indices(size, -1), strict=True):
        matrix[i, j] = (drop(shifts[i] + shifts[j]) - matrix[i, i] - matrix[j, j]) / 2
    return np.asarray(matrix + np.tril(matrix, -1).T)


def measured(climber: Climber, peak: Peak, rng: np.random.Generator) -> Peak:
    """The peak with its normal approximation, and how well that fits."""
    for _ in range(4):
        peak = _normal_at(climber, peak, rng)
        # On a curved ridge BFGS stops early; with the true curvature it goes on.
        higher = climber.climb(peak.position, flat=FLAT / 10, factor=peak.factor)[0]
        if not higher.log_density > peak.log_density + 2 * FLAT:
            break
        peak = higher
    return replace(peak, is_measured=True)


def _normal_at(climber: Climber, peak: Peak, rng: np.random.Generator) -> Peak:
    factor = peak.factor
    for _ in range(8):
        curvature = _curvature(climber, peak, factor)
        if not np.all(np.isfinite(curvature)):
            factor = factor / 8
            continue
        values, vectors = np.linalg.eigh(curvature)
        factor = triangular(factor @ vectors / np.sqrt(np.clip(np.abs(values), 1e-4, None)))
        if values[0] > 0.1 and values[-1] < 10:
            noise = rng.standard_normal((15, len(factor)))
            heights = [climber.height(climber.moved(peak.position, factor @ z)) for z in noise]
            errors = heights + 0.5 * np.sum(noise**2, axis=1) - peak.log_density
            misfit = float(np.median(np.abs(errors)))
            return replace(peak, factor=factor, misfit=misfit)
    return peak
