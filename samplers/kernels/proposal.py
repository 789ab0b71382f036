"""The density of a transformed mixture of Student-t, for the moves in `fitted`."""

import math

import numpy as np

from samplers.arrays import Indices, Matrices, Matrix, Vector
from samplers.kernels.coordinates import Change, to_learnt
from samplers.kernels.target import (
    Target,
)
from samplers.native import Struct, compiled
from samplers.native.linear import dot


class Membership(Struct):
    """The mixture at one point, kept because the chain often stays there."""

    at: Vector
    transformed: Vector
    distances: Vector  # squared Mahalanobis, to each component
    shares: Vector  # the probability of each component, given the point
    log_jacobian: float = 0.0  # of the change of coordinates and the power transform
    log_density: float = 0.0  # of the position, so with that Jacobian


class Proposal(Struct):
    """Each ellipsoid serves two components: component k and its wider twin, k + len(means)."""

    coordinates: Indices
    rng: np.random.Generator  # for independent proposals alone, so that they can be made ahead
    change: Change
    centre: Vector  # this and the next two: the power transform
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
    point: Vector
    memberships: list[Membership]  # two: the current point's and the proposal's, in either order


@compiled
def _transform(proposal: Proposal, i: int, value: float) -> tuple[float, float]:
    """The transformed value and the log Jacobian."""
    offset = (value - proposal.centre[i]) / proposal.scale[i]
    power = proposal.powers[i, int(offset >= 0)]
    if power == 1:
        return value, 0.0
    log_size = math.log1p(abs(offset))
    size = math.copysign(math.expm1(power * log_size) / power, offset)
    return proposal.centre[i] + proposal.scale[i] * size, (power - 1) * log_size


@compiled
def untransform(proposal: Proposal, i: int, value: float) -> float:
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
def measure(proposal: Proposal, membership: Membership, position: Vector) -> None:
    dimension, centred, ellipsoids = membership.at.size, proposal.noise, len(proposal.means)
    for i in range(dimension):
        membership.at[i] = membership.transformed[i] = position[proposal.coordinates[i]]
    membership.log_jacobian = -to_learnt(proposal.change, membership.transformed)
    for i in range(dimension):
        membership.transformed[i], log_jacobian = _transform(proposal, i, membership.transformed[i])
        membership.log_jacobian += log_jacobian
    for k in range(ellipsoids):
        distance = 0.0
        for i in range(dimension):
            centred[i] = membership.transformed[i] - proposal.means[k, i]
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
    membership.log_density = highest + math.log(total) + membership.log_jacobian


@compiled
def memberships(target: Target, proposal: Proposal) -> tuple[Membership, Membership]:
    """The current point's, and a spare."""
    first, second = proposal.memberships[0], proposal.memberships[1]
    if _is_at(proposal, second, target.current.position):
        return second, first
    if not _is_at(proposal, first, target.current.position):
        measure(proposal, first, target.current.position)
    return first, second
