"""Tuning a temperature ladder (Syed et al. 2022)."""

import numpy as np
from msgspec.structs import replace

from samplers.arrays import Array, Matrix, Vector
from samplers.chain.instruction import Tempering

FIRST_RUNGS = 10
MOST_RUNGS = 64
SPACED = 0.7  # a higher rejection rate says little of how wide the gap is


def first_ladder(starts: Matrix, means: Matrix | None, scales: Matrix | None) -> Tempering:
    """From the prior, or else from a normal that covers the starts and these modes."""
    mean = scale = np.zeros(0)
    if means is not None and scales is not None:
        low = np.minimum((means - 3 * scales).min(axis=0), np.where(len(means) > 1, -2, np.inf))
        high = np.maximum((means + 3 * scales).max(axis=0), np.where(len(means) > 1, 2, -np.inf))
        mean, scale = (low + high) / 2, np.maximum((high - low) / 2, 2.0)
    powers = np.linspace(0, 1, FIRST_RUNGS) ** 4
    return Tempering(powers, np.repeat(starts[:, None], FIRST_RUNGS, axis=1), mean, scale)


def rejection_rates(powers: Vector, tilts: Array) -> Vector:
    """Of the swap between each rung and the next. `tilts` is chain by draw by rung."""
    log_ratios = -np.diff(powers) * np.diff(tilts, axis=2)
    return np.asarray(1 - np.exp(np.minimum(log_ratios, 0)).mean(axis=(0, 1)))


def retuned(ladder: Tempering, tilts: Array, ends: Array) -> Tempering:
    """Space the rungs for equal rejection rates, about twice as many as those rates sum to."""
    rates = rejection_rates(ladder.powers, tilts)
    barrier = np.concatenate([[0], np.cumsum(rates + 1e-6)])
    rungs = int(np.clip(np.ceil(2.5 * barrier[-1]) + 2, 4, MOST_RUNGS))
    levels = np.linspace(0, barrier[-1], rungs)
    # A power begins to tell at one over the spread of the reference's tilts. From there on, equal
    # rates need equal ratios.
    spread = float(np.clip(np.ptp(np.quantile(tilts[..., 0], [0.1, 0.9])), 1, 1e300))
    powers = np.sinh(np.interp(levels, barrier, np.arcsinh(spread * ladder.powers)))
    nearest = np.rint(np.interp(levels, barrier, np.arange(barrier.size))).astype(int)
    is_spaced = bool(rates.max() < SPACED) or ladder.powers.size == MOST_RUNGS
    return replace(ladder, powers=powers / powers[-1], starts=ends[:, nearest], is_spaced=is_spaced)
