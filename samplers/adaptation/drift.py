"""Chains that run off without end, or to where floating-point numbers give out."""

import numpy as np

from samplers.arrays import Array, Indices, Matrix, Vector
from samplers.kernels.density import Density
from samplers.model.layout import Layout

LARGEST = 1e100  # a model may still take its cube
LARGEST_LOGARITHM = 345.0  # just under that of the largest number whose square is finite
DEEPEST = 1e7  # into a bound: a power of the distance this near -1 cannot be told from -1
RIDGE = 1e-7  # a ratio of standard deviations at which rounding may take over
MOST_RIDGED = 200  # dimensions
BEYOND = 30.0  # standard deviations along a ridge, where a normal has fallen by 450
FALLEN = 150.0  # in log-density; less may come from leaving the ridge by a small angle


def reason_to_stop(density: Density, positions: Array, coordinates: Indices) -> str:
    """Empty unless these coordinates of a window's draws show such a drift."""
    layout, draws = density.program.layout, positions.reshape(-1, positions.shape[2])
    low, high = _limits(layout)[:, coordinates]
    is_gone = (draws[:, coordinates] < low) | (draws[:, coordinates] > high)
    if is_gone.any():
        gone, farthest = coordinates[is_gone.any(axis=0)], draws[is_gone.sum(axis=1).argmax()]
        if not _is_flat_from_inside(density, farthest, gone):
            return (
                f"{_named(layout, gone)}: the posterior reaches beyond the numbers that floating "
                "point can compute with. Narrow the prior, or sample the logarithm as a Real."
            )
    else:
        gone = _on_a_flat_ridge(density, draws, coordinates)
    if not gone.size:
        return ""
    return (
        f"{_named(layout, gone)} drift without end: the density is flat along a direction in "
        "them, so the posterior is improper. Give them a proper prior or remove one."
    )


def _named(layout: Layout, coordinates: Indices) -> str:
    return ", ".join(layout.coordinate_label(coordinate) for coordinate in coordinates[:8])


def _limits(layout: Layout) -> Matrix:
    limits = np.repeat([[-LARGEST], [LARGEST]], layout.dimension, axis=1)
    bounds = np.isfinite(layout.natural_bounds).sum(axis=0)
    limits[:, layout.curved] = [[-DEEPEST], [DEEPEST]]
    limits[:, bounds > 0] = [[-DEEPEST], [DEEPEST]]
    limits[1, bounds == 1] = LARGEST_LOGARITHM
    return limits


def _is_flat_from_inside(density: Density, position: Vector, gone: Indices) -> bool:
    """Whether the density has failed to fall on the last part of the way out."""
    nearer = position.copy()
    nearer[gone] *= 0.9
    depths = np.abs(position[gone])
    rounding = 1e-6 + 1e-9 * depths[depths < LARGEST].sum()  # of the line that is extrapolated
    return bool(density.at(position) > density.at(nearer) - rounding)


def _on_a_flat_ridge(density: Density, draws: Matrix, coordinates: Indices) -> Indices:
    nothing, spread = coordinates[:0], draws[:, coordinates].std(axis=0)
    if not (1 < coordinates.size <= MOST_RIDGED and np.all(spread > 0)):
        return nothing
    unique = np.unique(draws[:: 1 + len(draws) // 2000], axis=0)
    if len(unique) <= 3 * coordinates.size + 10:
        return nothing
    # Directions from a central draw, so that a few far ones cannot pass for a ridge.
    centre = unique[len(unique) // 2]
    offsets = (unique - centre)[:, coordinates]
    scaled = offsets / (np.median(np.abs(offsets), axis=0) + 1e-9 * spread)
    scaled /= np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-300
    _, widths, axes = np.linalg.svd(scaled, full_matrices=False)
    tied = coordinates[np.any(np.abs(axes[widths < RIDGE * widths[0]]) > 1e-3, axis=0)]
    if not tied.size:
        return nothing
    # A thin ridge may yet have ends, so the density is tried far along it.
    _, lengths, along = np.linalg.svd(unique[:, tied] - unique[:, tied].mean(axis=0), False)
    step = np.zeros(centre.size)
    step[tied] = BEYOND * lengths[0] / np.sqrt(len(unique)) * along[0]
    beyond = max(density.at(centre + step), density.at(centre - step))
    return tied if beyond > density.at(centre) - FALLEN else nothing
