"""Metropolis-Hastings moves built on a transformed mixture of Student-t fitted to the posterior.

`independent` draws from the mixture, `crank_nicolson` moves part of the way, and `local` is a
random walk shaped like the nearest component, which doesn't rely on the mixture's tails.
"""

import math

import numpy as np

from samplers.arrays import Matrix, Vector
from samplers.kernels.coordinates import from_learnt
from samplers.kernels.proposal import Membership, Proposal, measure, memberships, untransform
from samplers.kernels.target import (
    Target,
    current_density,
    evaluate,
    log_density,
    metropolis_test,
)
from samplers.native import Struct, compiled, entry
from samplers.native.linear import copy, dot, log_add


class Draws(Struct):
    positions: Matrix


@compiled
def _pick(rng: np.random.Generator, probabilities: Vector) -> int:
    remaining = rng.random()
    for k in range(probabilities.size):
        remaining -= probabilities[k]
        if remaining < 0:
            return k
    return probabilities.size - 1


@compiled
def _spread(rng: np.random.Generator, freedom: float, squares: float) -> float:
    """The scale of a normal within a Student-t: the root of squares over a chi-squared."""
    return math.sqrt(squares / (2 * rng.standard_gamma(freedom / 2)))


@compiled
def _place(
    rng: np.random.Generator,
    proposal: Proposal,
    k: int,
    keep: float,
    spread: float,
    origin: Vector,
    position: Vector,
) -> None:
    """At mean + keep * (origin - mean) + spread * noise, in the transformed coordinates."""
    ellipsoid, noise = k % len(proposal.means), proposal.noise
    for i in range(noise.size):
        noise[i] = rng.standard_normal()
        mean = proposal.means[ellipsoid, i]
        shift = spread * proposal.widths[k] * dot(noise[: i + 1], proposal.factors[ellipsoid, i])
        transformed = mean + keep * (origin[i] - mean) + shift
        proposal.point[i] = untransform(proposal, i, transformed)
    from_learnt(proposal.change, proposal.point)
    for i in range(noise.size):
        position[proposal.coordinates[i]] = proposal.point[i]


@compiled
def _draw(proposal: Proposal, position: Vector) -> None:
    k = _pick(proposal.rng, proposal.weights)
    spread = _spread(proposal.rng, proposal.freedoms[k], proposal.freedoms[k])
    _place(proposal.rng, proposal, k, 0.0, spread, proposal.centre, position)


@entry
def draw(proposal: Proposal, draws: Draws) -> float:
    """The points that `independent` would propose next."""
    for row in range(len(draws.positions)):
        _draw(proposal, draws.positions[row])
    return 0.0


@compiled
def _rise(target: Target, proposal: Proposal, there: Membership) -> float:
    """Of the log-density, from the current point to the proposed one."""
    measure(proposal, there, target.proposal.position)
    return evaluate(target, target.proposal, False) - current_density(target)


@compiled
def _propose(
    target: Target,
    proposal: Proposal,
    k: int,
    keep: float,
    spread: float,
    here: Membership,
    there: Membership,
) -> float:
    copy(target.current.position, target.proposal.position)
    _place(target.rng, proposal, k, keep, spread, here.transformed, target.proposal.position)
    return _rise(target, proposal, there)


@compiled
def _walk(
    target: Target, proposal: Proposal, step_size: float, here: Membership, there: Membership
) -> float:
    """Propose a step shaped like a nearby component, and return its log acceptance ratio."""
    k = _pick(target.rng, here.shares)
    # Steps of many lengths suit funnels and tails whose scale the mixture has not seen.
    spread = step_size * math.exp(0.7 * target.rng.standard_normal())
    log_ratio = _propose(target, proposal, k, 1.0, spread, here, there)
    return (
        log_ratio
        + here.log_jacobian
        - there.log_jacobian
        + math.log(there.shares[k] / here.shares[k])
    )


@compiled
def _log_independence_rate(proposal: Proposal, log_weight: float) -> float:
    excess = log_weight - proposal.heavy
    return -0.5 * math.log1p(math.exp(2 * excess)) if excess < 20 else -excess


@entry
def independent(target: Target, proposal: Proposal, step_size: float) -> float:
    """Where the weight is heavy, such a proposal would be rejected, so the chain mostly walks.

    The chance of each choice depends on the point, and so enters the acceptance ratio.
    """
    here, there = memberships(target, proposal)
    target.log_weight = current_density(target) - here.log_density
    rate_here = _log_independence_rate(proposal, target.log_weight)
    is_independent = target.rng.random() < math.exp(rate_here)
    if is_independent:
        copy(target.current.position, target.proposal.position)
        _draw(proposal, target.proposal.position)
        log_ratio = _rise(target, proposal, there) + here.log_density - there.log_density
        target.proposals += 1
        if log_ratio > -math.inf:
            target.log_weight_sum = log_add(target.log_weight_sum, target.log_weight + log_ratio)
    else:
        log_ratio = _walk(target, proposal, step_size, here, there)
    rate_there = _log_independence_rate(
        proposal, log_density(target, target.proposal) - there.log_density
    )
    if is_independent:
        return metropolis_test(target, log_ratio + rate_there - rate_here)
    return metropolis_test(
        target, log_ratio + math.log(math.expm1(rate_there) / math.expm1(rate_here))
    )


@entry
def crank_nicolson(target: Target, proposal: Proposal, step_size: float) -> float:
    """Reversible for the mixture: draw the component and its scale given the point, then move."""
    here, there = memberships(target, proposal)
    k = _pick(target.rng, here.shares)
    freedom = proposal.freedoms[k]
    spread = _spread(target.rng, freedom + here.at.size, freedom + here.distances[k])
    keep = math.sqrt(1 - step_size**2)
    log_ratio = _propose(target, proposal, k, keep, step_size * spread, here, there)
    return metropolis_test(target, log_ratio + here.log_density - there.log_density)


@entry
def local(target: Target, proposal: Proposal, step_size: float) -> float:
    here, there = memberships(target, proposal)
    return metropolis_test(target, _walk(target, proposal, step_size, here, there))
