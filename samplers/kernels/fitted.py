"""Metropolis-Hastings moves built on a warped mixture of Student-t fitted to the posterior.

`independent` draws from the mixture, `crank_nicolson` moves part of the way, and `local` is a
random walk shaped like the nearest component, which doesn't rely on the mixture's tails.
"""

import math

from samplers.arrays import Indices, Matrices, Matrix, Vector
from samplers.kernels.linear import dot
from samplers.kernels.target import (
    Target,
    copy,
    current_density,
    evaluate,
    log_density,
    metropolis_test,
)
from samplers.native import Struct, compiled, entry


class Membership(Struct):
    """The mixture at one point, kept because the chain often stays there."""

    at: Vector
    warped: Vector
    distances: Vector  # squared Mahalanobis, to each component
    shares: Vector  # the probability of each component, given the point
    log_slope: float = 0.0  # of the warp
    log_density: float = 0.0  # of the position, so with that slope


class Proposal(Struct):
    """Each ellipsoid serves two components: component k and its wider twin, k + len(means)."""

    coordinates: Indices
    centre: Vector  # this and the next two: the warp
    scale: Vector
    powers: Matrix
    means: Matrix
    factors: Matrices  # lower triangular
    inverse_factors: Matrices
    weights: Vector
    widths: Vector
    freedoms: Vector
    log_constants: Vector  # weight and normalisation
    heavy: float  # the log weight beyond which independent proposals are mostly rejected
    noise: Vector
    memberships: list[Membership]  # two: the current point's and the proposal's, in either order


@compiled
def _warp(proposal: Proposal, i: int, value: float) -> tuple[float, float]:
    """The warped value and the log slope."""
    offset = (value - proposal.centre[i]) / proposal.scale[i]
    power = proposal.powers[i, int(offset >= 0)]
    if power == 1:
        return value, 0.0
    log_size = math.log1p(abs(offset))
    size = math.copysign(math.expm1(power * log_size) / power, offset)
    return proposal.centre[i] + proposal.scale[i] * size, (power - 1) * log_size


@compiled
def _unwarp(proposal: Proposal, i: int, value: float) -> float:
    offset = (value - proposal.centre[i]) / proposal.scale[i]
    power = proposal.powers[i, int(offset >= 0)]
    if power == 1:
        return value
    size = math.copysign(math.expm1(math.log1p(power * abs(offset)) / power), offset)
    return float(proposal.centre[i] + proposal.scale[i] * size)


@compiled
def _is_at(proposal: Proposal, membership: Membership, position: Vector) -> bool:
    for i in range(membership.at.size):
        if membership.at[i] != position[proposal.coordinates[i]]:
            return False
    return True


@compiled
def _measure(proposal: Proposal, membership: Membership, position: Vector) -> None:
    dimension, centred, ellipsoids = membership.at.size, proposal.noise, len(proposal.means)
    membership.log_slope = 0.0
    for i in range(dimension):
        membership.at[i] = position[proposal.coordinates[i]]
        membership.warped[i], log_slope = _warp(proposal, i, membership.at[i])
        membership.log_slope += log_slope
    for k in range(ellipsoids):
        distance = 0.0
        for i in range(dimension):
            centred[i] = membership.warped[i] - proposal.means[k, i]
        for i in range(dimension):
            distance += dot(centred[: i + 1], proposal.inverse_factors[k, i]) ** 2
        membership.distances[k] = distance
        membership.distances[k + ellipsoids] = distance / proposal.widths[k + ellipsoids] ** 2

    shares, highest, total = membership.shares, -math.inf, 0.0
    for k in range(shares.size):
        freedom = proposal.freedoms[k]
        tail = (freedom + dimension) / 2 * math.log(1 + membership.distances[k] / freedom)
        shares[k] = proposal.log_constants[k] - tail
        highest = shares[k] if shares[k] > highest else highest
    for k in range(shares.size):
        shares[k] = math.exp(shares[k] - highest)
        total += shares[k]
    for k in range(shares.size):
        shares[k] /= total
    membership.log_density = highest + math.log(total) + membership.log_slope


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
        warped = mean + keep * (here.warped[i] - mean) + shift
        position[proposal.coordinates[i]] = _unwarp(proposal, i, warped)
    _measure(proposal, there, position)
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
    # Steps of many lengths suit necks and tails whose scale the mixture has not seen.
    spread = step_size * math.exp(0.7 * target.rng.standard_normal())
    log_ratio = _propose(target, proposal, k, 1.0, spread, here, there)
    return log_ratio + here.log_slope - there.log_slope + math.log(there.shares[k] / here.shares[k])


@compiled
def _log_leap_rate(proposal: Proposal, log_weight: float) -> float:
    excess = log_weight - proposal.heavy
    return -0.5 * math.log1p(math.exp(2 * excess)) if excess < 20 else -excess


@entry
def independent(target: Target, proposal: Proposal, step_size: float) -> float:
    """Where the weight is heavy, a leap would be rejected, so the chain mostly walks instead.

    The chance of each choice depends on the point, and so enters the acceptance ratio.
    """
    here, there = _memberships(target, proposal)
    target.log_weight = current_density(target) - here.log_density
    leap_here = _log_leap_rate(proposal, target.log_weight)
    leaps = target.rng.random() < math.exp(leap_here)
    if leaps:
        k = _pick(target, proposal.weights)
        spread = _spread(target, proposal.freedoms[k], proposal.freedoms[k])
        log_ratio = _propose(target, proposal, k, 0.0, spread, here, there)
        log_ratio += here.log_density - there.log_density
    else:
        log_ratio = _walk(target, proposal, step_size, here, there)
    leap_there = _log_leap_rate(proposal, log_density(target, target.proposal) - there.log_density)
    if leaps:
        return metropolis_test(target, log_ratio + leap_there - leap_here)
    return metropolis_test(
        target, log_ratio + math.log(math.expm1(leap_there) / math.expm1(leap_here))
    )


@entry
def crank_nicolson(target: Target, proposal: Proposal, step_size: float) -> float:
    """Reversible for the mixture: draw the component and its scale given the point, then move."""
    here, there = _memberships(target, proposal)
    k = _pick(target, here.shares)
    freedom = proposal.freedoms[k]
    spread = _spread(target, freedom + here.at.size, freedom + here.distances[k])
    keep = math.sqrt(1 - step_size**2)
    log_ratio = _propose(target, proposal, k, keep, step_size * spread, here, there)
    return metropolis_test(target, log_ratio + here.log_density - there.log_density)


@entry
def local(target: Target, proposal: Proposal, step_size: float) -> float:
    here, there = _memberships(target, proposal)
    return metropolis_test(target, _walk(target, proposal, step_size, here, there))
