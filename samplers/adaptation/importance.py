"""Learning the proposal from its own draws, by their importance weights.

Each point is weighed against all the recent proposals together (Cornuet et al. 2012), so every
evaluation goes on informing the fit.
"""

import contextlib
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import logsumexp

from samplers.adaptation import quadratic
from samplers.adaptation.batches import Job, Space
from samplers.adaptation.families import Fitted
from samplers.adaptation.hubs import relearnt
from samplers.adaptation.mixture import Mixture, lightest_tails, triangular
from samplers.arrays import Matrix, Vector
from samplers.chain.coordinates import Draws
from samplers.diagnostics.weights import (
    effective_size,
    log_ratios,
    performance,
    resampled,
    tempered,
)

GROWTH = 1.35  # of a batch
KEPT = 6  # batches; earlier ones hold a sixth of the points
IDEAL = 0.95  # the efficiency of a perfect fit, which still has its defensive part
NEAR = 0.8  # an efficiency that other coordinates cannot better
HOPELESS = 0.08  # an acceptance rate at which chains of local moves learn faster
PATIENCE = 6  # rounds with no gain in that rate, over which the batches grow sixfold
TAIL_COMPONENTS, TAIL_SHARE = 4, 0.25  # on the heaviest points, and their share of a batch
PRUDENCE = 1.5  # times the saving in sight, since a tail that is not yet seen costs far more
CALLS_A_DRAW = 2.5  # with equal weights: R-hat needs more draws than the ESS does


class Weighted:
    """Points from several proposals."""

    def __init__(self) -> None:
        self._batches: list[tuple[Fitted, Matrix, Vector]] = []
        self._logs: list[list[Vector]] = []  # proposal by batch

    def add(self, fit: Fitted, positions: Matrix, log_densities: Vector) -> Vector:
        """Returns the log-density of these points under their own proposal."""
        self._batches = [*self._batches[1 - KEPT :], (fit, positions, log_densities)]
        self._logs = [row[1 - KEPT :] for row in self._logs[1 - KEPT :]]
        for row, (earlier, *_) in zip(self._logs, self._batches, strict=False):
            row.append(earlier.log_density(positions))
        self._logs.append([fit.log_density(points) for _, points, _ in self._batches])
        _, points, values = zip(*self._batches, strict=True)
        self.positions, self.log_densities = np.concatenate(points), np.concatenate(values)
        shares = np.log([[len(each) / len(self.log_densities)] for each in values])
        self.log_proposal = logsumexp([np.concatenate(row) for row in self._logs] + shares, axis=0)
        self.log_weights = log_ratios(self.log_densities, self.log_proposal)
        self.log_mass = float(logsumexp(self.log_weights) - np.log(len(self.log_densities)))
        return self._logs[-1][-1]

    def spread_about(self, centre: Vector) -> Matrix:
        """The factor of the posterior's second moments."""
        weights = tempered(self.log_weights, 3 * centre.size)
        return triangular((self.positions - centre).T * np.sqrt(weights))

    def divergence(self, fit: Fitted) -> float:
        """Kullback-Leibler's, as a sum of terms that are all zero for a perfect fit."""
        posterior = np.exp(self.log_weights - self.log_mass)
        logs = fit.log_density(self.positions) - self.log_proposal
        excess = np.where(posterior > 0, posterior * (self.log_weights - self.log_mass - logs), 0)
        return float(np.mean(excess - posterior + np.exp(logs)))


class Learnt(NamedTuple):
    fit: Fitted
    sample: Weighted
    efficiency: float  # the effective share of the latest batch
    cost: float  # of sampling with it, in evaluations
    is_good: bool  # if not, chains of local moves will do better


def learnt(space: Space, fit: Fitted, ess: float, *, on_trial: bool = False) -> Job[Learnt]:
    """Rounds, until another would not pay. A fit that is on trial must do well at once."""
    # The evaluations for an effective draw by NUTS, or by slices, on a posterior that is not easy.
    alternative = ess * (15 if space.has_gradient else 40 * space.size)
    patience = 2 if space.has_gradient else PATIENCE
    sample, count, spent, best, idle = Weighted(), 50.0 + 10 * space.size, 0, HOPELESS, 0
    while True:
        drawn = _with_tail_components(fit, sample) if spent else fit
        positions = drawn.draw(space.rng, int(count))
        log_densities = yield from space.log_densities(positions)
        own, logs = sample.add(drawn, positions, log_densities), fit.log_density(positions)
        spent, count = spent + len(positions), count * GROWTH
        if np.isfinite(log_ratios(log_densities, own)).sum() < 4:
            return Learnt(fit, sample, 0.0, alternative, False)
        efficiency, acceptance = performance(log_ratios(log_densities, logs), logs - own)
        if on_trial and best == HOPELESS and acceptance < 2 * HOPELESS:
            return Learnt(fit, sample, 0.0, alternative, False)
        best, idle = max(best, acceptance), (idle + 1) * (acceptance < 1.1 * best)
        cost = CALLS_A_DRAW * ess * (2 / efficiency - 1)
        saving = min(cost, alternative / 4) * (1 - efficiency / IDEAL)
        is_last = spent > PRUDENCE * saving or idle >= (patience if best == HOPELESS else PATIENCE)
        fit = replace(fit, acceptance=acceptance)
        if not (is_last and best == HOPELESS):
            with contextlib.suppress(np.linalg.LinAlgError):  # points that span hundreds of orders
                # With a gradient, NUTS will learn better coordinates, and at less cost.
                fit = _refitted(space, fit, sample, efficiency < NEAR and not space.has_gradient)
        if is_last:
            # One heavy point spoils a batch, but the fit has since taken it in.
            efficiency = max(efficiency, acceptance**2 / 2)
            cost = CALLS_A_DRAW * ess * (2 / efficiency - 1)
            return Learnt(
                fit,
                sample,
                efficiency,
                min(cost, alternative),
                cost < alternative and acceptance > 2 * HOPELESS,
            )


def _with_tail_components(fit: Fitted, sample: Weighted) -> Fitted:
    """More components where the fit is thinnest, which follow a tail out (Raftery and Bao 2010)."""
    excess = log_ratios(sample.log_densities, fit.log_density(sample.positions))
    # Of the points that hold some mass.
    excess[sample.log_densities < sample.log_densities.max() - 2 * fit.dimension - 8] = -np.inf
    means = fit.transformed(sample.positions[np.argsort(-excess)[:TAIL_COMPONENTS]])
    factors = fit.mixture.factors[fit.mixture.nearest(means)]
    added = Mixture.of(np.ones(len(means)), means, factors, lightest_tails(fit.dimension))
    return replace(fit, mixture=fit.mixture.joined(added, TAIL_SHARE))


def _refitted(space: Space, fit: Fitted, sample: Weighted, may_change: bool) -> Fitted:
    weights = tempered(sample.log_weights, 3 * space.size + 10)
    ess = effective_size(weights)
    chosen = resampled(weights, int(3 * ess), space.rng)
    draws = Draws(sample.positions[chosen], sample.log_densities[chosen])
    learnt = relearnt(fit.learnt, draws) if may_change and fit.may_bend else fit.learnt
    draws = learnt.of(Draws(draws.points[None], draws.log_densities[None]))
    fits = [fit.fitted_to(learnt, draws, ess, True)]
    if not fit.modes and (normal := _by_regression(fits[0], sample, weights)):
        fits.append(normal.with_weights_of(*draws[:2]))
    return min(fits, key=sample.divergence) if len(fits) > 1 else fits[0]


def _by_regression(fit: Fitted, sample: Weighted, weights: Vector) -> Fitted | None:
    """One component, fitted to the log-density in the transformed coordinates."""
    is_used, transform = weights > 1e-3 * weights.mean(), fit.transform
    if is_used.sum() < 1.5 * quadratic.unknowns(fit.dimension):
        return None
    positions, log_densities, _ = fit.learnt.of(
        Draws(sample.positions[is_used], sample.log_densities[is_used])
    )
    mean, factor = fit.mixture.moments()
    points = np.linalg.solve(factor, (transform.apply(positions) - mean).T).T
    log_densities = log_densities - transform.log_slopes(positions).sum(axis=1)
    slope, precision = quadratic.from_log_densities(points, log_densities, weights[is_used])
    values, vectors = np.linalg.eigh(precision)
    if not values[0] > 0:
        return None
    mean = mean + factor @ np.linalg.solve(precision, slope)
    factor = triangular(factor @ vectors / np.sqrt(values))
    tails = lightest_tails(fit.dimension)
    return replace(fit, mixture=Mixture.of(np.ones(1), mean[None], factor[None], tails))
