"""Leapfrog dynamics under a diagonal plus low-rank metric, and HMC with a jittered length.

Momentum is whitened: the learnt coordinates are scale * (I + basis' stretch basis) whitened.
"""

import math

from samplers.arrays import Indices, Matrix, Vector
from samplers.kernels.coordinates import Change, from_learnt, pull_back, to_learnt
from samplers.kernels.target import (
    Point,
    Target,
    copy_point,
    evaluate,
    log_density,
    metropolis_test,
)
from samplers.native import Struct, compiled, entry
from samplers.native.linear import add_rows, copy, dot, multiply

DIVERGENT_ERROR = 1000.0
STEP_ERROR = 5.0  # in energy: several times what well-tuned steps make
DIVISOR, MOST_PARTS = 4, 64  # between finer levels, the way back too often takes another
MOST_STEPS = 1024
WALL = -math.inf  # in place of an energy


class State(Struct):
    location: Vector
    momentum: Vector
    force: Vector
    density: float = 0.0


class Dynamics(Struct):
    coordinates: Indices
    change: Change
    scale: Vector
    basis: Matrix  # orthonormal rows
    stretch: Vector  # along each row, minus one; if empty, `basis` is their whole product
    duration: float  # HMC's mean integration time
    work: Vector
    loadings: Vector
    momentum: Vector
    force: Vector
    location: Vector  # in the learnt coordinates
    divides: bool  # steps whose error is large
    start: State  # of the latest steps
    end: Point
    density: float = 0.0  # its logarithm there
    was_divided: bool = False


@compiled
def _stretch(dynamics: Dynamics, vector: Vector) -> None:
    loadings, stretch = dynamics.loadings, dynamics.stretch
    if len(dynamics.basis) > stretch.size:
        copy(vector, loadings)
    else:
        multiply(dynamics.basis, vector, loadings)
        for k in range(stretch.size):
            loadings[k] *= stretch[k]
    add_rows(loadings, dynamics.basis, vector)


@compiled
def _update_force(dynamics: Dynamics, point: Point) -> None:
    force, scale, coordinates = dynamics.force, dynamics.scale, dynamics.coordinates
    for i in range(force.size):
        force[i] = point.gradient[coordinates[i]]
    pull_back(dynamics.change, dynamics.location, force)
    for i in range(force.size):
        force[i] *= scale[i]
    _stretch(dynamics, force)


@compiled
def set_out_from(target: Target, dynamics: Dynamics, point: Point) -> None:
    copy_point(point, target.proposal)
    for i in range(dynamics.location.size):
        dynamics.location[i] = point.position[dynamics.coordinates[i]]
    dynamics.density = log_density(target, point) + to_learnt(dynamics.change, dynamics.location)
    _update_force(dynamics, point)


@compiled
def _energy(dynamics: Dynamics) -> float:
    return 0.5 * dot(dynamics.momentum, dynamics.momentum) - dynamics.density


@compiled
def launch(target: Target, dynamics: Dynamics) -> float:
    """Start a trajectory at the current point, in `target.proposal`. Returns its energy."""
    if not target.current.has_gradient:
        evaluate(target, target.current, True)
    set_out_from(target, dynamics, target.current)
    for i in range(dynamics.momentum.size):
        dynamics.momentum[i] = target.rng.standard_normal()
    target.energy = _energy(dynamics)
    return target.energy


@compiled
def _leapfrog(target: Target, dynamics: Dynamics, step_size: float) -> bool:
    """One step of `target.proposal` and the momentum. Returns whether it has a density."""
    momentum, force, velocity = dynamics.momentum, dynamics.force, dynamics.work
    position, scale, coordinates = target.proposal.position, dynamics.scale, dynamics.coordinates
    for i in range(momentum.size):
        momentum[i] += 0.5 * step_size * force[i]
        velocity[i] = momentum[i]
    _stretch(dynamics, velocity)
    for i in range(momentum.size):
        dynamics.location[i] += step_size * scale[i] * velocity[i]
        velocity[i] = dynamics.location[i]
    log_jacobian = from_learnt(dynamics.change, velocity)
    for i in range(momentum.size):
        position[coordinates[i]] = velocity[i]
    density = evaluate(target, target.proposal, True) + log_jacobian
    if not density > -math.inf:
        return False
    dynamics.density = density
    _update_force(dynamics, target.proposal)
    for i in range(momentum.size):
        momentum[i] += 0.5 * step_size * force[i]
    return True


@compiled
def _save(dynamics: Dynamics, state: State) -> None:
    for i in range(dynamics.force.size):
        state.location[i], state.momentum[i] = dynamics.location[i], dynamics.momentum[i]
        state.force[i] = dynamics.force[i]
    state.density = dynamics.density


@compiled
def _load(dynamics: Dynamics, state: State) -> None:
    for i in range(dynamics.force.size):
        dynamics.location[i], dynamics.momentum[i] = state.location[i], state.momentum[i]
        dynamics.force[i] = state.force[i]
    dynamics.density = state.density


@compiled
def _error(target: Target, dynamics: Dynamics, step_size: float, steps: int, parts: int) -> float:
    """The range of the energy over steps taken in parts, or `WALL`. It stops at one too large."""
    first = low = high = _energy(dynamics)
    for _ in range(steps * parts):
        if not _leapfrog(target, dynamics, step_size / parts):
            # A step that was flung out, or that overflowed, has erred. A calm one has met a wall.
            is_calm = _energy(dynamics) - first < DIVERGENT_ERROR
            return WALL if is_calm and not math.isnan(target.proposal.log_prior) else math.inf
        energy = _energy(dynamics)
        low, high = min(low, energy), max(high, energy)
        if not energy - first < DIVERGENT_ERROR or (dynamics.divides and high - low > STEP_ERROR):
            return math.inf
    return high - low


@compiled
def advance(target: Target, dynamics: Dynamics, step_size: float, steps: int) -> float:
    """These steps, all in as many parts as keep their error small (Bou-Rabee et al. 2025).

    Returns the energy; `WALL` if the trajectory must end here, and inf if it has diverged.
    """
    if dynamics.divides:
        _save(dynamics, dynamics.start)
    parts, error = 1, _error(target, dynamics, step_size, steps, 1)
    while error == math.inf and dynamics.divides and parts < MOST_PARTS:
        _load(dynamics, dynamics.start)
        parts *= DIVISOR
        error = _error(target, dynamics, step_size, steps, parts)
    dynamics.was_divided = parts > 1
    if not 0 <= error < math.inf:
        return error
    if parts > 1:  # the way back must be divided alike
        _save(dynamics, dynamics.start)
        copy_point(target.proposal, dynamics.end)
        while parts > 1:
            parts //= DIVISOR
            if _error(target, dynamics, -step_size, steps, parts) < math.inf:
                return WALL
            _load(dynamics, dynamics.start)
        copy_point(dynamics.end, target.proposal)
    return _energy(dynamics)


@compiled
def has_ended(target: Target, error: float) -> bool:
    """Whether the trajectory has been stopped or has diverged. Only divergence is counted."""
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
    steps = MOST_STEPS if wanted > MOST_STEPS else 1 if wanted < 1 else int(wanted)
    # As one, since each step that is divided by itself is another chance to be irreversible.
    error = advance(target, dynamics, step_size, steps) - start
    if has_ended(target, error):
        return 0.0
    acceptance = metropolis_test(target, -error)
    return 0.0 if dynamics.was_divided else acceptance  # or the step size would grow without end
