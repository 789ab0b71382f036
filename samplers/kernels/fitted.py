"""Metropolis-Hastings moves built on a mixture of Student-t fitted to the posterior.

`independent` draws from the mixture, `crank_nicolson` moves part of the way, and `local` is a
random walk shaped like the nearest component, which doesn't rely on the mixture's tails.
"""

import math

from samplers.arrays import Indices, Matrices, Matrix, Vector
from samplers.kernels.linear import dot
from samplers.kernels.target import Target, copy, current_density, evaluate, metropolis_test
from samplers.native import Struct, compiled, entry


class Membership(Struct):
    """The mixture at one point, kept because the chain often stays there."""

    at: Vector
    distances: Vector  # squared Mahalanobis, to each component
    shares: Vector  # the probability of each component, given the point
    log_density: float = 0.0


class Proposal(Struct):
    coordinates: Indices
    weights: Vector
    means: Matrix
    factors: Matrices  # lower triangular
    inverse_factors: Matrices
    freedoms: Vector
    log_constants: Vector  # weight and normalisation
    noise: Vector
    memberships: list[Membership]  # two: the current point's and the proposal's, in either order


@compiled
def _is_at(proposal: Proposal, membership: Membership, position: Vector) -> bool:
    for i in range(membership.at.size):
        if membership.at[i] != position[proposal.coordinates[i]]:
            return False
    return True


@compiled
def _measure(proposal: Proposal, membership: Membership, position: Vector) -> None:
    dimension, centred, highest = membership.at.size, proposal.noise, -math.inf
    for i in range(dimension):
        membership.at[i] = position[proposal.coordinates[i]]
    for k in range(proposal.weights.size):
        distance, freedom = 0.0, proposal.freedoms[k]
        for i in range(dimension):
            centred[i] = membership.at[i] - proposal.means[k, i]
        for i in range(dimension):
            distance += dot(centred[: i + 1], proposal.inverse_factors[k, i]) ** 2
        term = proposal.log_constants[k] - (freedom + dimension) / 2 * math.log1p(
            distance / freedom
        )
        membership.distances[k], membership.shares[k] = distance, term
        highest = term if term > highest else highest
    total = 0.0
    for k in range(proposal.weights.size):
        membership.shares[k] = math.exp(membership.shares[k] - highest)
        total += membership.shares[k]
    for k in range(proposal.weights.size):
        membership.shares[k] /= total
    membership.log_density = highest + math.log(total)


@compiled
def _memberships(target: Target, proposal: Proposal) -> tuple[Membership, Membership]:
    """The current point's, and a spare."""
    first, second = proposal.memberships[0], proposal.memberships[1]
    if _is_at(proposal, second, target.current.position):
        return second, first
    if not _is_at(proposal, first, target.current.position):
        _measure(proposal, first, target.current.position)
    return first, second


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
    target: Target, proposal: Proposal, k: int, keep: float, spread: float, there: Membership
) -> float:
    """Go to mean + keep * (current - mean) + spread * noise, and return the log density ratio."""
    before = current_density(target)
    position, noise = target.proposal.position, proposal.noise
    copy(target.current.position, position)
    for i in range(noise.size):
        noise[i] = target.rng.standard_normal()
        at, mean = proposal.coordinates[i], proposal.means[k, i]
        shift = spread * dot(noise[: i + 1], proposal.factors[k, i])
        position[at] = mean + keep * (position[at] - mean) + shift
    _measure(proposal, there, position)
    return evaluate(target, target.proposal, False) - before


@compiled
def _spread(target: Target, freedom: float, squares: float) -> float:
    """The scale of a normal within a Student-t: the root of squares over a chi-squared."""
    return math.sqrt(squares / (2 * target.rng.standard_gamma(freedom / 2)))


@entry
def independent(target: Target, proposal: Proposal, _step_size: float) -> float:
    here, there = _memberships(target, proposal)
    target.log_weight = current_density(target) - here.log_density
    k = _pick(target, proposal.weights)
    spread = _spread(target, proposal.freedoms[k], proposal.freedoms[k])
    log_ratio = _propose(target, proposal, k, 0.0, spread, there)
    return metropolis_test(target, log_ratio + here.log_density - there.log_density)


@entry
def crank_nicolson(target: Target, proposal: Proposal, step_size: float) -> float:
    """Reversible for the mixture: draw the component and its scale given the point, then move."""
    here, there = _memberships(target, proposal)
    k = _pick(target, here.shares)
    freedom = proposal.freedoms[k]
    spread = _spread(target, freedom + here.at.size, freedom + here.distances[k])
    keep = math.sqrt(1 - step_size**2)
    log_ratio = _propose(target, proposal, k, keep, step_size * spread, there)
    return metropolis_test(target, log_ratio + here.log_density - there.log_density)


@entry
def local(target: Target, proposal: Proposal, step_size: float) -> float:
    here, there = _memberships(target, proposal)
    k = _pick(target, here.shares)
    # Steps of many lengths suit necks and tails whose scale the mixture has not seen.
    spread = step_size * math.exp(0.7 * target.rng.standard_normal())
    log_ratio = _propose(target, proposal, k, 1.0, spread, there)
    return metropolis_test(target, log_ratio + math.log(there.shares[k] / here.shares[k]))
