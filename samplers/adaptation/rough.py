"""Peaks that hard bounds cut off, or that are far from normal. A short chain measures them."""

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.climb import Climber
from samplers.adaptation.families import Slicing
from samplers.adaptation.mixture import triangular
from samplers.adaptation.peaks import Peak
from samplers.arrays import Matrix, Vector
from samplers.kernels.slice import slice_sweep

MOST_DIMENSIONS = 40
NEIGHBOURS = 3
VALLEY = 1.5  # in log-density, between two tops
CHASM = 5.0  # between two draws
ROUNDING = 1e-9  # a relative width at which rounding, not the density, ends a neck
ROUGHNESS = 0.6  # of the log-density from sweep to sweep: 2 if independent, near 0 in a neck


def _are_joined(climber: Climber, first: Vector, second: Vector, depth: float) -> bool:
    """Whether the line between two positions crosses no valley this deep."""
    if np.any(np.delete(first - second, climber.moving)):
        return False
    floor = min(climber.height(first), climber.height(second)) - depth
    return all(climber.height(point) > floor for point in np.linspace(first, second, 7)[1:-1])


def is_part_of(climber: Climber, peak: Peak, others: list[Peak]) -> bool:
    """A rough peak has many tops, along a wall or a ridge."""
    suspects = [other for other in others if other.is_rough or peak.is_rough]
    suspects.sort(key=lambda other: float(np.linalg.norm(other.position - peak.position)))
    places = (other.position for other in suspects[:NEIGHBOURS])
    return any(_are_joined(climber, peak.position, place, VALLEY) for place in places)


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
        before = point.position.copy()
        slice_sweep(density.target, turns[sweep % 2], 4.0)
        density.raise_fault()
        after = point.position.copy()
        # A slice may reach into another mode, and the chain is to measure this one.
        height = density.at(after if _are_joined(climber, before, after, CHASM) else before)
        positions.append(point.position.copy())
        heights.append(height)
    return np.array(positions), np.array(heights)


def measured(climber: Climber, peak: Peak) -> Peak:
    """The normal with the mean, covariance and mass that the chain shows."""
    moving, size = climber.moving, climber.moving.size
    unsound = replace(peak, is_measured=True, is_rough=True)
    if size > MOST_DIMENSIONS:
        return unsound
    climber.density.at(peak.position)
    factor, count = triangular(peak.factor), size + 5
    history = []
    for length in (count, count, 2 * count):
        positions, heights = _sweeps(climber, factor, length)
        history += heights.tolist()
        offsets = (positions - positions.mean(axis=0))[:, moving]
        # Some of the last guess, at the new scales, keeps a few draws from flattening it.
        guess = factor * (offsets.std(axis=0) / np.linalg.norm(factor, axis=1))[:, None]
        factor = triangular(np.hstack([offsets.T, 2 * guess]) / np.sqrt(length + 4))
        if not np.all(np.diag(factor) > ROUNDING * np.abs(peak.position[moving])):
            return unsound
    is_neck = np.std(history) > 2 and np.diff(history).var() < ROUGHNESS * np.var(history)
    centre = positions.mean(axis=0)
    if climber.height(centre) < heights.min():  # the middle of a curved ridge lies off it
        centre = positions[heights.argmax()]
    tops = heights + 0.5 * np.sum(np.linalg.solve(factor, offsets.T) ** 2, axis=0)
    height, misfit = float(tops.mean()), np.inf if is_neck else float(tops.std()) + 1
    return Peak(centre, height, factor, True, misfit, is_measured=True, is_rough=True)
