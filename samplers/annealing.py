"""The highest point of a density, by simulated annealing and a local polish.

The chain samples the density to the power 1 / T on the natural scale, so no Jacobian enters the
result. Gibbs conditionals know no temperature, and our own moves stand in for them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from samplers.adaptation.climb import Climber
from samplers.adaptation.families import MOST_DENSE
from samplers.adaptation.starts import WIDE, draw_start
from samplers.arrays import Vector
from samplers.chain.snapshot import generator_for
from samplers.chain.stages import Walker
from samplers.errors import RunError
from samplers.kernels.density import Density
from samplers.kernels.target import INFINITE
from samplers.model.program import Program

COLDEST = 0.02
POLISHES = 12
DIFFERENCE = 1e-6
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
    optimiser = Climber(density, layout.in_use(position, layout.continuous), DIFFERENCE)
    if optimiser.exact and optimiser.moving.size > MOST_DENSE:
        position = _by_limited_memory(optimiser, position)
    log_density, factor, is_top = -np.inf, None, True
    for _ in range(POLISHES):
        position = optimiser.best_integers(position)
        if optimiser.moving.size:
            mode = optimiser.climb(position, flat=1e-13, factor=factor)[0]
            position, is_top = mode.position, mode.is_top
            factor = mode.factor if is_top and np.isfinite(mode.factor).all() else None
        previous, log_density = log_density, optimiser.height(position)
        if log_density < previous + 1e-11:
            break
    sizes = np.log1p(np.abs(position))
    sizes[layout.curved] = np.abs(position[layout.curved])
    # A finite top on a bound is flat in these coordinates; a density without one is still rising.
    far = optimiser.moving[sizes[optimiser.moving] > FAR]
    return position, log_density, _still_rises(optimiser, position, far, is_top)


def _by_limited_memory(optimiser: Climber, position: Vector) -> Vector:
    """Most of the way, where a step of full BFGS costs far more than a gradient."""
    from scipy.optimize import minimize

    def loss(shift: Vector) -> tuple[float, Vector]:
        log_density = optimiser.height(optimiser.moved(position, shift))
        return -log_density, -optimiser.density.target.current.gradient[optimiser.moving]

    start = np.zeros(optimiser.moving.size)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-9})
    return optimiser.moved(position, found.x) if found.fun < loss(start)[0] else position


def _still_rises(optimiser: Climber, position: Vector, far: Vector, is_top: bool) -> bool:
    """Whether it rises to the last point that floating-point numbers can hold."""
    log_density = optimiser.height(position)
    for at in far:
        step = 0.1 * position[at] * (np.arange(position.size) == at)
        inward, outward = optimiser.height(position - step), optimiser.height(position + step)
        if inward < log_density - 0.1 and (
            not is_top or outward > log_density or outward == -np.inf
        ):
            return True
    return False
