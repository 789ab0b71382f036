"""Chains that are stranded in a mode of negligible mass."""

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.phase import Phase
from samplers.adaptation.region import Region
from samplers.adaptation.window import Window
from samplers.chain.snapshot import Rows
from samplers.kernels.sweep import LP


def stranded(window: Window) -> tuple[list[int], int]:
    """The chains whose region holds a negligible share of the mass, and the best chain."""
    positions, log_densities, gradients = window.positions, window.log_densities, window.gradients
    best = int(np.argmax(log_densities.mean(axis=1)))
    if np.all(log_densities.max(axis=1) >= log_densities[best].min()):
        return [], best
    own_gradients = None if gradients is None else gradients[best]
    region = Region.of(positions[best], log_densities[best], own_gradients)
    chains = enumerate(zip(positions, log_densities, strict=True))
    return [chain for chain, draws in chains if region.has_stranded(*draws)], best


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
