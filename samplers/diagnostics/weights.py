"""Importance weights: what they are worth, and what they say of a proposal."""

import numpy as np

from samplers.arrays import Indices, Vector


def log_ratios(log_densities: Vector, log_proposals: Vector) -> Vector:
    ratios = log_densities - log_proposals
    return np.where(np.isfinite(ratios), ratios, -np.inf)


def effective_size(weights: Vector) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def tempered(log_weights: Vector, least: float) -> Vector:
    """Weights that sum to 1, truncated, and flattened until they are worth `least` draws."""
    logs = log_weights - log_weights.max()
    least = min(least, np.isfinite(logs).sum() / 3)
    for power in 0.8 ** np.arange(200):
        weights = np.exp(power * logs)
        weights = np.minimum(weights, weights.mean() * np.sqrt(weights.size))  # Ionides 2008
        if effective_size(weights) >= least:
            break
    return np.asarray(weights / weights.sum())


def performance(log_weights: Vector, log_counts: Vector) -> tuple[float, float]:
    """A proposal's effective share of draws, and its acceptance rate in an independence sampler.

    Each point counts as so many draws from it, since another proposal may have made them.
    """
    order = np.argsort(log_weights)
    weights = np.exp(log_weights[order] - log_weights.max())
    shares = np.nan_to_num(np.exp(log_counts[order] - np.nanmax(log_counts)))
    shares /= shares.sum()
    mean, higher = shares @ weights, 1 - np.cumsum(shares)
    # The acceptance rate is the mean of the lesser of two weights, over the mean weight.
    lesser = 2 * (shares * weights) @ higher / (1 - shares @ shares)
    efficiency, acceptance = np.nan_to_num([mean**2 / (shares @ weights**2), lesser / mean])
    return max(float(efficiency - shares @ shares), 1e-9), float(np.clip(acceptance, 0, 1))


def resampled(weights: Vector, count: int, rng: np.random.Generator) -> Indices:
    """In proportion to the weights, shuffled, with the copies of each side by side."""
    order = rng.permutation(weights.size)
    marks = (np.arange(count) + rng.random()) / count
    return np.asarray(order[np.searchsorted(np.cumsum(weights[order])[:-1], marks)])
