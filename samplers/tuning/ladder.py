"""Tuning a temperature ladder, and the evidence that it yields (Syed et al. 2022)."""

import numpy as np

from samplers.arrays import Array, Matrix, Vector
from samplers.phase import Tempering

FIRST_RUNGS = 10
MOST_RUNGS = 64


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
    barrier = np.concatenate([[0], np.cumsum(rejection_rates(ladder.powers, tilts) + 1e-6)])
    rungs = int(np.clip(np.ceil(2.5 * barrier[-1]) + 2, 4, MOST_RUNGS))
    levels = np.linspace(0, barrier[-1], rungs)
    # Interpolated in a high root, since useful powers crowd toward 0 over many orders.
    powers = np.interp(levels, barrier, ladder.powers**0.25) ** 4
    nearest = np.rint(np.interp(levels, barrier, np.arange(barrier.size))).astype(int)
    return Tempering(powers, ends[:, nearest], ladder.reference_mean, ladder.reference_scale)


def log_evidence_terms(powers: Vector, tilts: Array, hit_rate: Array) -> tuple[float, Array]:
    """The log evidence by geometric bridges, and a series whose mean has the same error."""
    half_gaps = np.diff(powers) / 2
    estimate, influence = float(np.log(hit_rate.mean())), hit_rate / hit_rate.mean()
    for sign, exponents in ((1, half_gaps * tilts[..., :-1]), (-1, -half_gaps * tilts[..., 1:])):
        highest = exponents.max(axis=(0, 1))
        terms = np.exp(exponents - highest)
        means = terms.mean(axis=(0, 1))
        estimate += sign * float(np.sum(highest + np.log(means)))
        influence = influence + sign * (terms / means).sum(axis=2)
    return estimate, influence
