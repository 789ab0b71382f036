"""Metropolis-Hastings moves built on a transformed mixture of Student-t fitted to the posterior.

`independent` draws from the mixture, `crank_nicolson` moves part of the way, and `local` is a
random walk shaped like the nearest component, which doesn't rely on the mixture's tails.
"""

import math

from samplers.arrays import Vector
from samplers.kernels.proposal import Membership, Proposal, measure, memberships, untransform
from samplers.kernels.target import (
    Target,
    copy,
    current_density,
    evaluate,
    log_density,
    metropolis_test,
)
from samplers.native import compiled, entry
from samplers.native.linear import dot


@compiled
def _pick(target: Target, probabilities: Vector) -> int:
    remaining = target.rng.random()
    for k in range(probabilities.size):
        remaining -= probabilities[k]
        if remaining < 0:
            return k
    return probabilities.size - 1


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
    """Go to mean + keep * (current - mean) + spread * noise, and return the log density ratio."""
    before, ellipsoid = current_density(target), k % len(proposal.means)
    position, noise = target.proposal.position, proposal.noise
    copy(target.current.position, position)
    for i in range(noise.size):
        noise[i] = target.rng.standard_normal()
        mean = proposal.means[ellipsoid, i]
        shift = spread * proposal.widths[k] * dot(noise[: i + 1], proposal.factors[ellipsoid, i])
        transformed = mean + keep * (here.transformed[i] - mean) + shift
        position[proposal.coordinates[i]] = untransform(proposal, i, transformed)
    measure(proposal, there, position)
    return evaluate(target, target.proposal, False) - before


@compiled
def _spread(target: Target, freedom: float, squares: float) -> float:
    """The scale of a normal within a Student-t: the root of squares over a chi-squared."""
    return math.sqrt(squares / (2 * target.rng.standard_gamma(freedom / 2)))


@compiled
def _walk(
    target: Target, proposal: Proposal, step_size: float, here: Membership, there: Membership
) -> float:
    """Propose a step shaped like a nearby component, and return its log acceptance ratio."""
    k = _pick(target, here.shares)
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
        k = _pick(target, proposal.weights)
        spread = _spread(target, proposal.freedoms[k], proposal.freedoms[k])
        log_ratio = _propose(target, proposal, k, 0.0, spread, here, there)
        log_ratio += here.log_density - there.log_density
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
    k = _pick(target, here.shares)
    freedom = proposal.freedoms[k]
    spread = _spread(target, freedom + here.at.size, freedom + here.distances[k])
    keep = math.sqrt(1 - step_size**2)
    log_ratio = _propose(target, proposal, k, keep, step_size * spread, here, there)
    return metropolis_test(target, log_ratio + here.log_density - there.log_density)


@entry
def local(target: Target, proposal: Proposal, step_size: float) -> float:
    here, there = memberships(target, proposal)
    return metropolis_test(target, _walk(target, proposal, step_size, here, there))
