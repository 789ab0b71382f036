"""Chains that more steps will not help: stranded in a negligible mode, or drifting without end."""

import numpy as np
from msgspec.structs import replace

from samplers.arrays import Array
from samplers.kernels.sweep import LP
from samplers.layout import Layout
from samplers.phase import Phase, Rows
from samplers.tuning.region import Region

RIDGE = 1e-7  # a ratio of standard deviations at which rounding takes over


def stranded(positions: Array, log_densities: Array) -> tuple[list[int], int]:
    """The chains whose region holds a negligible share of the mass, and the best chain."""
    best = int(np.argmax(log_densities.mean(axis=1)))
    region = Region.of(positions[best], log_densities[best])
    chains = enumerate(zip(positions, log_densities, strict=True))
    return [chain for chain, draws in chains if region.has_stranded(*draws)], best


def drifting(layout: Layout, positions: Array, coordinates: Array) -> list[str]:
    """The parameters that have run off along a direction in which the density is flat."""
    draws = positions[..., coordinates].reshape(-1, coordinates.size)
    limits = np.full(layout.dimension, 1e60)
    limits[layout.curved] = 600.0  # the logarithm of nearly the largest float
    gone = np.abs(draws).max(axis=0, initial=0) > limits[coordinates]
    spread = draws.std(axis=0)
    if not gone.any() and 1 < coordinates.size <= 200 and np.all(spread > 0):
        unique = np.unique(draws[:: 1 + len(draws) // 2000], axis=0)
        if len(unique) > 3 * coordinates.size + 10:
            # Directions from a central draw, so that a few far ones cannot pass for a ridge.
            offsets = unique - unique[len(unique) // 2]
            offsets /= np.median(np.abs(offsets), axis=0) + 1e-9 * spread
            offsets /= np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-300
            _, widths, axes = np.linalg.svd(offsets, full_matrices=False)
            gone = np.any(np.abs(axes[widths < RIDGE * widths[0]]) > 1e-3, axis=0)
    return [layout.coordinate_label(coordinate) for coordinate in coordinates[gone]]


def restarted(phase: Phase, rows: Rows, lost: list[int], best: int) -> Phase:
    starts, densities = phase.starts.copy(), phase.start_densities.copy()
    for turn, chain in enumerate(lost):
        row = phase.rows // 2 + turn * (phase.rows // 2) // len(lost)
        starts[chain], densities[chain] = (
            rows["positions"][best, row],
            rows["statistics"][best, row, LP],
        )
    notes = [
        f"Chain {chain} was stranded where the mass is negligible (log-density "
        f"{phase.start_densities[chain]:.1f} against {phase.start_densities[best]:.1f}), and "
        f"restarts from a draw of chain {best}."
        for chain in lost
    ]
    return replace(phase, starts=starts, start_densities=densities, notes=notes)
