"""Random-walk Metropolis with a normal proposal of any covariance."""

import math

import numpy as np

from samplers.arrays import Indices, Matrix, Vector
from samplers.kernels.coordinates import Change, from_learnt, to_learnt
from samplers.kernels.target import Target, current_density, evaluate, metropolis_test
from samplers.native import Struct, compiled, entry
from samplers.native.linear import copy, dot


class Directions(Struct):
    """A covariance over the learnt coordinates of a block, as its Cholesky factor or as scales."""

    coordinates: Indices
    change: Change
    scale: Vector
    factor: Matrix  # lower triangular; empty where the scales alone are used
    noise: Vector
    origin: Vector  # the current point, in the learnt coordinates
    point: Vector


@compiled
def set_origin(target: Target, directions: Directions) -> float:
    """Returns the log-density there."""
    for i in range(directions.origin.size):
        directions.origin[i] = target.current.position[directions.coordinates[i]]
    return current_density(target) + to_learnt(directions.change, directions.origin)


@compiled
def propose(target: Target, directions: Directions) -> float:
    """The log-density at `directions.point`, which this uses up."""
    log_jacobian, position = (
        from_learnt(directions.change, directions.point),
        target.proposal.position,
    )
    copy(target.current.position, position)
    for i in range(directions.point.size):
        position[directions.coordinates[i]] = directions.point[i]
    log_density = evaluate(target, target.proposal, False) + log_jacobian
    return log_density if log_density < math.inf else -math.inf


@entry
def random_walk(target: Target, directions: Directions, step_size: float) -> float:
    before, noise = set_origin(target, directions), directions.noise
    for i in range(noise.size):
        noise[i] = target.rng.standard_normal()
        if directions.factor.size:
            shift = dot(noise[: i + 1], directions.factor[i])
        else:
            shift = noise[i] * directions.scale[i]
        directions.point[i] = directions.origin[i] + step_size * shift
    return metropolis_test(target, propose(target, directions) - before)


def directions_of(
    coordinates: Indices, change: Change, scale: Vector, factor: Matrix
) -> Directions:
    noise, origin, point = np.zeros((3, coordinates.size))
    return Directions(
        coordinates=coordinates,
        change=change,
        scale=scale,
        factor=factor,
        noise=noise,
        origin=origin,
        point=point,
    )
