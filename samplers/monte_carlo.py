"""Plain Monte Carlo, with independent draws. Every function of the user's takes arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from samplers.arrays import Array
from samplers.errors import InputError, RunError

Seed = int | np.random.Generator | None
Draw = Callable[[np.random.Generator, int], ArrayLike]
FIRST_BATCH = 1 << 14
LARGEST_BATCH = 1 << 18


class Estimate(NamedTuple):
    value: Any
    error: Any  # one standard error
    draws: int


class Accepted(NamedTuple):
    draws: Array
    acceptance_rate: float


def average(
    function: Callable[[Array], ArrayLike],
    draw: Draw,
    *,
    error: float,
    rng: Seed = None,
    max_draws: int = 10**9,
) -> Estimate:
    """The mean of `function` under `draw(rng, size)`, to this standard error."""
    if not error > 0:
        raise InputError(f"`error` must be above 0, not {error}.")
    rng, count, mean, squares, size = np.random.default_rng(rng), 0, 0.0, 0.0, FIRST_BATCH
    while True:
        values = np.asarray(function(np.asarray(draw(rng, size))), dtype=float)
        if values.shape != (size,) or not np.isfinite(values).all():
            raise InputError("The function must give one finite number for each point.")
        shift = values.mean() - mean
        squares += size * values.var() + shift**2 * count * size / (count + size)
        count += size
        mean += shift * size / count
        needed = squares / (count - 1) / error**2
        # Draws that are all alike may only have missed a rare event so far.
        if needed <= count and (squares > 0 or count >= min(64 * FIRST_BATCH, max_draws)):
            return Estimate(float(mean), float(np.sqrt(squares / (count - 1) / count)), count)
        if count >= max_draws or (needed > 10 * max_draws and count > 64 * FIRST_BATCH):
            raise RunError(f"An error of {error:g} needs about {needed:.2g} draws, over max_draws.")
        size = int(np.clip(1.05 * needed - count, FIRST_BATCH, LARGEST_BATCH))


def integrate(
    function: Callable[[Array], ArrayLike],
    low: ArrayLike,
    high: ArrayLike,
    *,
    error: float,
    rng: Seed = None,
    max_draws: int = 10**9,
) -> Estimate:
    """Over an interval or a box. For a box, `function` gets one row a point."""
    lows, highs = np.broadcast_arrays(np.asarray(low, dtype=float), np.asarray(high, dtype=float))
    if not np.all(np.isfinite(highs - lows) & (highs > lows)):
        raise InputError(
            "The bounds must be finite, with low under high. See `average` for others."
        )
    volume = np.prod(highs - lows)
    return average(
        lambda points: volume * np.asarray(function(points)),
        lambda rng, size: rng.uniform(lows, highs, (size, *lows.shape)),
        error=error,
        rng=rng,
        max_draws=max_draws,
    )


def inverse_cdf(weights: ArrayLike, size: int | None = None, *, rng: Seed = None) -> Any:
    """Indices drawn in proportion to the weights. NumPy's `choice` inverts their running sum."""
    weights = np.asarray(weights, dtype=float)
    if weights.ndim != 1 or not (np.all(weights >= 0) and 0 < weights.sum() < np.inf):
        raise InputError("The weights must be a list of finite numbers, none negative, not all 0.")
    return np.random.default_rng(rng).choice(weights.size, size, p=weights / weights.sum())


def twelve_uniforms(size: int, *, rng: Seed = None) -> Array:
    """An approximation to the standard normal: its tails are too light, and end at ±6."""
    rng = np.random.default_rng(rng)
    return np.asarray(sum(rng.random(size) for _ in range(12)) - 6)


def rejection(
    log_density: Callable[[Array], ArrayLike],
    draw: Draw,
    log_envelope: Callable[[Array], ArrayLike],
    size: int,
    *,
    rng: Seed = None,
    max_draws: int = 10**9,
) -> Accepted:
    """Exact draws. The envelope is a multiple of the density of `draw`, never under the target."""
    rng, kept, accepted, tried = np.random.default_rng(rng), [], 0, 0
    while accepted < size or not tried:
        if tried >= max_draws or (tried > 10**7 and (accepted + 3) * max_draws < size * tried):
            raise RunError(
                f"Only {accepted} of {tried:,} proposals were accepted. Lower the envelope."
            )
        batch = int(
            np.clip((size - accepted) * (tried + 1) / (accepted + 1), FIRST_BATCH, LARGEST_BATCH)
        )
        points = np.asarray(draw(rng, batch))
        with np.errstate(divide="ignore"):
            excess = np.asarray(log_density(points)) - np.asarray(log_envelope(points))
        if excess.shape != (batch,) or np.isnan(excess).any():
            raise InputError("The density and the envelope must give one number for each point.")
        if excess.max() > 1e-9:
            raise InputError(
                f"The envelope is too low: at {points[excess.argmax()]} the density is "
                f"{np.exp(excess.max()):.4g} times as high, so the draws would be wrong."
            )
        kept.append(points[-rng.standard_exponential(batch) < excess])
        accepted, tried = accepted + len(kept[-1]), tried + batch
    return Accepted(np.concatenate(kept)[:size], accepted / tried)
