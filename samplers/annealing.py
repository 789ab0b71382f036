"""The highest point of a density, by simulated annealing and a local polish.

The chain samples the density to the power 1 / T on the natural scale, so no Jacobian enters the
result. Gibbs conditionals know no temperature, and our own moves stand in for them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from samplers.adaptation.ascent import Ascent, Place, best_integers, bracket
from samplers.adaptation.batches import Job, Space, completed, evaluated
from samplers.adaptation.families import MOST_DENSE
from samplers.adaptation.starts import WIDE, draw_start
from samplers.arrays import Indices, Vector
from samplers.chain.snapshot import generator_for
from samplers.chain.stages import Walker
from samplers.errors import RunError
from samplers.kernels.density import Density
from samplers.kernels.target import INFINITE
from samplers.model.program import Program

COLDEST = 0.02
POLISHES = 12
DIFFERENCE, TOLERANCE = 1e-6, 1e-13
NEAR_THE_TOP = 10.0  # in log-density; +inf beside anything lower is an overflow
FAR = 20.0  # the logarithm of a distance to a bound, or of a size

COOLING: dict[str, Callable[[float, int], Vector]] = {
    "geometric": lambda hottest, steps: np.geomspace(hottest, COLDEST, steps),
    "linear": lambda hottest, steps: np.linspace(hottest, COLDEST, steps),
    "logarithmic": lambda hottest, steps: hottest / np.log2(np.arange(steps) + 2),
}


def default_sweeps(dimension: int) -> int:
    """Fewer in many dimensions, where each costs more and the polish does the work."""
    return int(np.clip(10_000 // dimension, 2, 300))


class Maximum(NamedTuple):
    values: Vector
    log_density: float
    unbounded: bool
    evaluations: int


@np.errstate(all="ignore")
def anneal(program: Program, seed: int, number: int, temperatures: Vector) -> Maximum:
    rng = generator_for(seed, number)
    density = Density(program, rng)
    target, walker = density.target, Walker(density, program.schedule.hot_stages)
    try:
        position = draw_start(density, rng, width=WIDE * (number % 4 == 3))
        best, target.may_be_cut = (-np.inf, position), True
        for temperature in temperatures:
            target.prior_weight = target.likelihood_weight = 1 / temperature
            position = walker.walk()
            log_density = target.current.log_prior + target.current.log_likelihood
            best = max(best, (log_density, position), key=lambda pair: pair[0])
            target.floor = best[0] - NEAR_THE_TOP
        target.prior_weight = target.likelihood_weight = 1.0
        target.jacobian_weight = 0.0
        position, log_density, unbounded = _polished(density, best[1])
    except RunError:
        if target.fault != INFINITE:
            raise
        return Maximum(density.frame.values.copy(), np.inf, True, walker.evaluations)
    evaluations = walker.evaluations + target.evaluations
    return Maximum(density.values_of(position), log_density, unbounded, evaluations)


def _polished(density: Density, position: Vector) -> tuple[Vector, float, bool]:
    layout = density.program.layout
    moving = layout.in_use(position, layout.continuous)
    space = Space(density.program, moving, density.frame.rng)
    if space.has_gradient and space.size > MOST_DENSE:
        position = _by_limited_memory(density, moving, position)
    ascent = Ascent(space, DIFFERENCE, TOLERANCE)
    job = _top(ascent, position, density.at(position))
    position, log_density = completed(job, functools.partial(evaluated, density))
    sizes = np.log1p(np.abs(position))
    sizes[layout.curved] = np.abs(position[layout.curved])
    # A finite top on a bound is flat in these coordinates; a density without one is still rising.
    far = moving[sizes[moving] > FAR]
    return position, log_density, _still_rises(density, position, far)


def _top(ascent: Ascent, position: Vector, height: float) -> Job[tuple[Vector, float]]:
    space, factor = ascent.space, None
    for _ in range(POLISHES):
        previous, (position, height) = height, (yield from best_integers(space, position, height))
        if space.size:
            if factor is None or not np.isfinite(factor).all():
                factor = np.diag((yield from bracket(space, position, height)).widths)
            start = Place(position, height, factor)
            position, height, factor = (yield from ascent.run(start)) or start
        if height < previous + 1e-11:
            break
    return position, height


def _by_limited_memory(density: Density, moving: Indices, position: Vector) -> Vector:
    """Most of the way, where a step of full BFGS costs far more than a gradient."""
    from scipy.optimize import minimize

    def placed(values: Vector) -> Vector:
        trial = position.copy()
        trial[moving] = values
        return trial

    def loss(values: Vector) -> tuple[float, Vector]:
        log_density = density.at(placed(values), gradient=True)
        return -log_density, -density.target.current.gradient[moving]

    start = position[moving]
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-9})
    return placed(found.x) if found.fun < loss(start)[0] else position


def _still_rises(density: Density, position: Vector, far: Indices) -> bool:
    """Whether it rises to the last point that floating-point numbers can hold."""
    log_density = density.at(position)
    for at in far:
        step = 0.1 * position[at] * (np.arange(position.size) == at)
        inward, outward = density.at(position - step), density.at(position + step)
        if inward < log_density - 0.1 and (outward >= log_density or outward == -np.inf):
            return True
    return False
