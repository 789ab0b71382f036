"""Peaks that hard bounds cut off, or that are far from normal. A short chain measures them."""

import numpy as np
from msgspec.structs import replace

from samplers.arrays import Matrix, Vector
from samplers.kernels.slice import slice_sweep
from samplers.tuning.climb import Climber
from samplers.tuning.families import Slicing
from samplers.tuning.mixture import triangular
from samplers.tuning.peaks import Peak

MOST_DIMENSIONS = 40
NEIGHBOURS = 3
VALLEY = 1.5  # in log-density
ROUGHNESS = 0.6  # of the log-density from sweep to sweep: 2 if independent, near 0 in a neck


def _are_joined(climber: Climber, first: Peak, second: Peak) -> bool:
    """Whether the line between them crosses no valley."""
    if np.any(np.delete(first.position - second.position, climber.moving)):
        return False
    floor = min(climber.height(first.position), climber.height(second.position)) - VALLEY
    line = np.linspace(first.position, second.position, 9)[1:-1]
    return all(climber.height(point) > floor for point in line)


def is_part_of(climber: Climber, peak: Peak, others: list[Peak]) -> bool:
    """A rough peak has many tops, along a wall or a ridge."""
    suspects = [other for other in others if other.is_rough or peak.is_rough]
    suspects.sort(key=lambda other: float(np.linalg.norm(other.position - peak.position)))
    return any(_are_joined(climber, peak, other) for other in suspects[:NEIGHBOURS])


def apart(climber: Climber, peaks: list[Peak]) -> list[Peak]:
    """Without those that are part of an earlier one."""
    kept: list[Peak] = []
    for peak in peaks:
        if not is_part_of(climber, peak, kept):
            kept.append(peak)
    return kept


def _sweeps(climber: Climber, factor: Matrix, count: int) -> tuple[Matrix, Vector]:
    """Slices along the factor and, since walls may block all of those, along the axes in turn."""
    density, positions, heights = climber.density, [], []
    scale, point = np.linalg.norm(factor, axis=1), density.target.current
    turns = [
        Slicing(coordinates=climber.moving, scale=scale, factor=each).directions()
        for each in (np.zeros((0, 0)), factor)
    ]
    for sweep in range(count):
        slice_sweep(density.target, turns[sweep % 2], 4.0)
        density.raise_fault()
        positions.append(point.position.copy())
        heights.append(point.log_prior + point.log_likelihood + point.log_jacobian)
    return np.array(positions), np.array(heights)


def measured(climber: Climber, peak: Peak) -> Peak:
    """The normal with the mean, covariance and mass that the chain shows."""
    moving, size = climber.moving, climber.moving.size
    unsound = replace(peak, is_measured=True, is_rough=True)
    if size > MOST_DIMENSIONS:
        return unsound
    climber.density.at(peak.position)
    factor, count = triangular(peak.factor), size + 5
    for length in (count, count, 2 * count):
        positions, heights = _sweeps(climber, factor, length)
        offsets = (positions - positions.mean(axis=0))[:, moving]
        # Some of the last guess, at the new scales, keeps a few draws from flattening it.
        guess = factor * (offsets.std(axis=0) / np.linalg.norm(factor, axis=1))[:, None]
        factor = triangular(np.hstack([offsets.T, 2 * guess]) / np.sqrt(length + 4))
        if not np.all(np.diag(factor) > 0):
            return unsound
    if heights.std() > 2 and np.diff(heights).var() < ROUGHNESS * heights.var():
        return unsound
    centre = positions.mean(axis=0)
    if climber.height(centre) < heights.min():  # the middle of a curved ridge lies off it
        centre = positions[heights.argmax()]
    tops = heights + 0.5 * np.sum(np.linalg.solve(factor, offsets.T) ** 2, axis=0)
    height, misfit = float(tops.mean()), float(tops.std()) + 1
    return Peak(centre, height, factor, True, misfit, is_measured=True, is_rough=True)
