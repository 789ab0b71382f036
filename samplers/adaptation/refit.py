"""Fitting the mixture to draws by EM.

Each refit tries a few models against held-out draws: the present one as it stands, the present one
updated, and the same with its components split. So the mixture grows only as the draws support.
"""

from typing import NamedTuple

import numpy as np

from samplers.adaptation.mixture import Mixture, lightest_tails, normalised, squares, triangular
from samplers.adaptation.power_transform import PowerTransform, fit_transform
from samplers.arrays import Array, Matrix, Vector

MOST_COMPONENTS = 48
TILT = 0.7  # the power of its weight by which a draw counts; 1 would minimise chi-squared
HEAVIEST = 3.0  # in log, over the median: no few draws may take the fit over
MOST_WORK = 6e7  # draws x components x dimension², for one pass of EM


def _with_best_tails(mixture: Mixture, distances: Matrix) -> Mixture:
    options = [
        Mixture.of(mixture.weights, mixture.means, mixture.factors, freedom)
        for freedom in np.geomspace(3, lightest_tails(mixture.dimension), 5)
    ]
    some = distances[:, :: 1 + distances.shape[1] // 1000]
    return max(options, key=lambda option: normalised(option.log_terms(some))[1].sum())


def _em(start: Mixture, draws: Matrix, ess: float, trust: float, passes: int) -> Mixture:
    """Posterior-mode EM, with `start` counted as `trust` effective draws and a few more."""
    mixture, weight = start, ess / len(draws)
    prior = trust * start.weights + 1.0
    for number in range(passes):
        whitened = mixture.whitened(draws)
        distances = squares(whitened)
        if number % 3 == 1:
            mixture = _with_best_tails(mixture, distances)
        shares = weight * normalised(mixture.log_terms(distances))[0]
        freedoms = mixture.freedoms[:, None]
        pulls = shares * (freedoms + mixture.dimension) / (freedoms + distances)
        counts, pull = shares.sum(axis=1), pulls.sum(axis=1)

        # All in each component's own whitened frame, which keeps thin directions exact.
        inverse = np.linalg.inv(mixture.factors)
        prior_mean = (inverse @ (start.means - mixture.means)[:, :, None])[:, :, 0]
        prior_factor = inverse @ start.factors
        shift = (pulls[:, None] @ whitened)[:, 0] + prior[:, None] * prior_mean
        shift /= (pull + prior)[:, None]
        whitened -= shift[:, None]
        whitened *= np.sqrt(pulls)[:, :, None]
        stiffness = (prior + 0.3 * mixture.dimension)[:, None, None]
        scatter = whitened.mT @ whitened + stiffness * (prior_factor @ prior_factor.mT)
        scatter /= counts[:, None, None] + stiffness
        scatter += (
            1e-12 * np.trace(scatter, axis1=1, axis2=2)[:, None, None] * np.eye(shift.shape[1])
        )
        mixture = Mixture.of(
            counts + prior,
            mixture.means + (mixture.factors @ shift[:, :, None])[:, :, 0],
            mixture.factors @ np.linalg.cholesky(scatter),
            mixture.freedoms[0],
        )
    return mixture


def _split(mixture: Mixture, draws: Matrix, ess: float, most: int) -> Mixture:
    """Halve each component that has the draws for it, along the direction of its skew."""
    whitened = mixture.whitened(draws)
    distances = squares(whitened)
    shares = normalised(mixture.log_terms(distances))[0]
    parts, room = [], most - len(mixture.weights)
    for k in np.argsort(-mixture.weights):
        weight, mean, factor = mixture.weights[k], mixture.means[k], mixture.factors[k]
        skew = (shares[k] * (np.log1p(distances[k]) - np.log1p(mixture.dimension))) @ whitened[k]
        if room > 0 and weight * ess > 4 * mixture.dimension + 10 and np.any(skew):
            axis = skew / np.linalg.norm(skew)
            narrow = triangular(factor - 0.25 * np.outer(factor @ axis, axis))
            parts += [(weight / 2, mean + side * (factor @ axis), narrow) for side in (-0.66, 0.66)]
            room -= 1
        else:
            parts.append((weight, mean, factor))
    weights, means, factors = (np.array(part) for part in zip(*parts, strict=True))
    return Mixture.of(weights, means, factors, mixture.freedoms[0])


def _pruned(mixture: Mixture, ess: float) -> Mixture:
    kept = (mixture.weights * ess > 3) | (mixture.weights == mixture.weights.max())
    return Mixture.of(
        mixture.weights[kept], mixture.means[kept], mixture.factors[kept], mixture.freedoms[0]
    )


def transformed_density(mixture: Mixture, transform: PowerTransform, draws: Matrix) -> Vector:
    return np.asarray(
        mixture.log_density(transform.apply(draws)) + transform.log_slopes(draws).sum(axis=1)
    )


def carried(mixture: Mixture, old: PowerTransform, new: PowerTransform) -> Mixture:
    """About the same distribution under another transform: linearised at each component's mean."""
    means = old.undo(mixture.means)
    slopes = np.exp(new.log_slopes(means) - old.log_slopes(means))
    return Mixture(
        mixture.weights, new.apply(means), slopes[..., None] * mixture.factors, mixture.freedoms
    )


class Recipe(NamedTuple):
    start: Mixture
    trust: float
    fit: Mixture  # to the training draws


def _recipes(present: Mixture, train: Matrix, ess: float) -> list[Recipe]:
    dimension, components = present.dimension, len(present.weights)
    mean, factor = present.moments()
    spread = np.maximum(train.std(axis=0), 1e-3 * np.diag(factor))
    diagonal = Mixture.of(np.ones(1), train.mean(axis=0)[None], np.diag(spread)[None], 30)
    starts = [(present, 0.0), (present, 1.5 * ess), (present, 6 * ess), (diagonal, 3.0 * dimension)]
    if components > 1:
        starts.append((Mixture.of(np.ones(1), mean[None], factor[None], present.freedoms[0]), 0.0))
    recipes = [Recipe(start, trust, _em(start, train, ess, trust, 3)) for start, trust in starts]
    most = min(MOST_COMPONENTS, int(MOST_WORK / (200 * dimension**3)) + 1)
    grown = recipes[0].fit
    for _ in range(2 if components < 8 else 1):
        halves = _split(grown, train, ess, most)
        if len(halves.weights) > len(grown.weights):
            grown = _em(halves, train, ess, 0.0, 8)
            recipes.append(Recipe(grown, 0.0, grown))
    return recipes


def _stride(mixture: Mixture, draws: Array, ess: float) -> int:
    dimension, components = mixture.dimension, len(mixture.weights)
    affordable = max(MOST_WORK / (2 * components * dimension**2), 20 * dimension)
    return max(int(draws[..., 0].size / min(max(3 * ess, 500), affordable, 12000)), 1)


def first_fit(draws: Array, ess: float, *, may_transform: bool) -> tuple[Mixture, PowerTransform]:
    """One component, with the draws' own covariance."""
    flat = draws.reshape(-1, draws.shape[-1])
    transform = (
        fit_transform(flat, ess) if may_transform else PowerTransform.identity(flat.shape[1])
    )
    flat = transform.apply(flat)
    offsets = (flat - flat.mean(axis=0)).T / np.sqrt(len(flat))
    factor = triangular(np.hstack([offsets, np.diag(1e-6 * flat.std(axis=0))]))
    tails = lightest_tails(len(factor))
    return Mixture.of(np.ones(1), flat.mean(axis=0)[None], factor[None], tails), transform


def refit(
    present: Mixture,
    transform: PowerTransform,
    draws: Array,
    ess: float,
    log_densities: Array | None,
    *,
    may_transform: bool,
) -> tuple[Mixture, PowerTransform]:
    """`draws` is chain by draw by coordinate, and holds about `ess` independent draws.

    With the posterior's own `log_densities` at the draws, fits are judged against those.
    """
    stride = _stride(present, draws, ess)
    everything = draws[:, ::stride].reshape(-1, present.dimension)
    ess = min(ess, len(everything))
    # Long stretches are held out, since neighbouring draws are alike.
    held_out = (np.arange(len(everything)) * 12 // len(everything)) % 3 == 1
    train, test = everything[~held_out], everything[held_out]

    def score(mixture: Mixture, under: PowerTransform) -> float:
        fitted = transformed_density(mixture, under, test)
        if log_densities is None:
            closeness = fitted.mean()
        else:  # near a good fit this is minus the same divergence, with far less noise
            closeness = -np.var(log_densities[:, ::stride].ravel()[held_out] - fitted) / 2
        return float(np.nan_to_num(closeness, nan=-np.inf)) - 0.002 * len(mixture.weights)

    transforms = [transform]
    if may_transform and not np.array_equal(
        (new := fit_transform(everything, ess)).powers, transform.powers
    ):
        transforms.append(new)
    tried = [
        (score(recipe.fit, under), recipe, under)
        for under in transforms
        for recipe in _recipes(carried(present, transform, under), under.apply(train), ess * 2 / 3)
    ]
    best, (start, trust, _), under = max(tried, key=lambda each: each[0])
    if not best > score(present, transform):
        return present, transform
    return _pruned(_em(start, under.apply(everything), ess, trust, 4), ess), under


def log_weights(
    mixture: Mixture, transform: PowerTransform, draws: Array, log_densities: Array
) -> Vector:
    """The posterior's density over the proposal's, at each draw of each chain."""
    flat = draws.reshape(-1, mixture.dimension)
    return np.asarray(log_densities.ravel() - transformed_density(mixture, transform, flat))


def widened(
    mixture: Mixture, transform: PowerTransform, draws: Array, ess: float, log_densities: Array
) -> Mixture:
    """Moved toward the draws that it explains worst, since those are where a chain sticks."""
    stride = _stride(mixture, draws, ess)
    logs = log_weights(mixture, transform, draws[:, ::stride], log_densities[:, ::stride])
    totals = np.cumsum(np.exp(np.minimum(TILT * (logs - np.median(logs)), HEAVIEST)))
    chosen = np.searchsorted(totals, (np.arange(logs.size) + 0.5) * totals[-1] / logs.size)
    resampled = draws[:, ::stride].reshape(-1, mixture.dimension)[chosen]
    return _em(mixture, transform.apply(resampled), min(ess, logs.size), 0.0, 4)
