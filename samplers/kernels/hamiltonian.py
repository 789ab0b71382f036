"""Leapfrog dynamics under a diagonal plus low-rank metric, and HMC with a jittered length.

Momentum lives in the whitened space: position = scale * (I + basis' stretch basis) whitened.
"""

import math

from samplers.arrays import Indices, Matrix, Vector
from samplers.kernels.target import (
    Point,
    Target,
    copy_point,
    current_density,
    evaluate,
    log_density,
    metropolis_test,
)
from samplers.native import Struct, compiled, entry
from samplers.native.linear import dot

DIVERGENT_ERROR = 1000.0
MOST_STEPS = 1024
WALL = -math.inf  # in place of an energy


class Dynamics(Struct):
    coordinates: Indices
    scale: Vector
    basis: Matrix  # orthonormal rows
    stretch: Vector  # along each row, minus one
    duration: float  # HMC's mean integration time
    work: Vector
    loadings: Vector
    momentum: Vector
    force: Vector


@compiled
def _stretch(dynamics: Dynamics, vector: Vector) -> None:
    for k in range(dynamics.stretch.size):
        dynamics.loadings[k] = dynamics.stretch[k] * dot(vector, dynamics.basis[k])
    for k in range(dynamics.stretch.size):
        loading, row = dynamics.loadings[k], dynamics.basis[k]
        for i in range(vector.size):
            vector[i] += loading * row[i]


@compiled
def update_force(dynamics: Dynamics, point: Point) -> None:
    force, scale, coordinates = dynamics.force, dynamics.scale, dynamics.coordinates
    for i in range(force.size):
        force[i] = scale[i] * point.gradient[coordinates[i]]
    _stretch(dynamics, force)


@compiled
def launch(target: Target, dynamics: Dynamics) -> float:
    """Start a trajectory at the current point, in `target.proposal`. Returns its energy."""
    if not target.current.has_gradient:
        evaluate(target, target.current, True)
    copy_point(target.current, target.proposal)
    for i in range(dynamics.momentum.size):
        dynamics.momentum[i] = target.rng.standard_normal()
    update_force(dynamics, target.proposal)
    target.energy = 0.5 * dot(dynamics.momentum, dynamics.momentum) - current_density(target)
    return target.energy


@compiled
def leapfrog(target: Target, dynamics: Dynamics, step_size: float) -> float:
    """One step of `target.proposal` and the momentum. Returns the energy, or `WALL`."""
    momentum, force, velocity = dynamics.momentum, dynamics.force, dynamics.work
    position, scale, coordinates = target.proposal.position, dynamics.scale, dynamics.coordinates
    before = log_density(target, target.proposal)
    for i in range(momentum.size):
        momentum[i] += 0.5 * step_size * force[i]
        velocity[i] = momentum[i]
    _stretch(dynamics, velocity)
    for i in range(momentum.size):
        position[coordinates[i]] += step_size * scale[i] * velocity[i]
    density = evaluate(target, target.proposal, True)
    if density == -math.inf:
        # A step that was flung out, or that overflowed, has diverged. A calm one has met a wall.
        is_calm = 0.5 * dot(momentum, momentum) - before - target.energy < DIVERGENT_ERROR
        return WALL if is_calm and not math.isnan(target.proposal.log_prior) else math.inf
    update_force(dynamics, target.proposal)
    for i in range(momentum.size):
        momentum[i] += 0.5 * step_size * force[i]
    return 0.5 * dot(momentum, momentum) - density


@compiled
def has_ended(target: Target, error: float) -> bool:
    """Whether the trajectory has met a wall or diverged. Only divergence is counted."""
    if WALL < error < DIVERGENT_ERROR:
        return False
    target.divergences += error != WALL
    return True


@entry
def hmc(target: Target, dynamics: Dynamics, step_size: float) -> float:
    start = launch(target, dynamics)
    # Jitter in both keeps any one direction from returning to where it began (Neal 2011, 3.2).
    step_size *= 0.8 + 0.4 * target.rng.random()
    wanted = dynamics.duration * (0.5 + target.rng.random()) / step_size + target.rng.random()
    error = 0.0
    for _ in range(MOST_STEPS if wanted > MOST_STEPS else 1 if wanted < 1 else int(wanted)):
        error = leapfrog(target, dynamics, step_size) - start
        if has_ended(target, error):
            return 0.0
    return metropolis_test(target, -error)
