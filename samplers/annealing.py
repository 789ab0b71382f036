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


class Summit(NamedTuple):
    values: Vector
    log_density: float
    unbounded: bool
    evaluations: int


@np.errstate(all="ignore")
def anneal(program: Program, seed: int, number: int, temperatures: Vector) -> Summit:
    rng = generator_for(seed, number)
    density = Density(program, rng)
    target, walker = density.target, Walker(density, program.schedule.hot_stages)
    try:
        position = draw_start(density, rng, width=WIDE * (number % 4 == 3))
        best, target.may_be_cut = (-np.inf, position), True
        for temperature in temperatures:
            target.prior_weight = target.likelihood_weight = 1 / temperature
            position = walker.walk()
            height = target.current.log_prior + target.current.log_likelihood
            best = max(best, (height, position), key=lambda pair: pair[0])
            target.floor = best[0] - NEAR_THE_TOP
        target.prior_weight = target.likelihood_weight = 1.0
        target.jacobian_weight = 0.0
        position, height, unbounded = _polished(density, best[1])
    except RunError:
        if target.fault != INFINITE:
            raise
        return Summit(density.frame.values.copy(), np.inf, True, walker.evaluations)
    evaluations = walker.evaluations + target.evaluations
    return Summit(density.values_of(position), height, unbounded, evaluations)


def _polished(density: Density, position: Vector) -> tuple[Vector, float, bool]:
    layout = density.program.layout
    climber = Climber(density, layout.in_use(position, layout.continuous), DIFFERENCE)
    if climber.exact and climber.moving.size > MOST_DENSE:
        position = _by_limited_memory(climber, position)
    height, factor, is_top = -np.inf, None, True
    for _ in range(POLISHES):
        position = climber.best_integers(position)
        if climber.moving.size:
            peak = climber.climb(position, flat=1e-13, factor=factor)[0]
            position, is_top = peak.position, peak.is_top
            factor = peak.factor if is_top and np.isfinite(peak.factor).all() else None
        previous, height = height, climber.height(position)
        if height < previous + 1e-11:
            break
    sizes = np.log1p(np.abs(position))
    sizes[layout.curved] = np.abs(position[layout.curved])
    # A finite top on a bound is flat in these coordinates; a density without one is still rising.
    far = climber.moving[sizes[climber.moving] > FAR]
    return position, height, _still_rises(climber, position, far, is_top)


def _by_limited_memory(climber: Climber, position: Vector) -> Vector:
    """Most of the way, where a step of full BFGS costs far more than a gradient."""
    from scipy.optimize import minimize

    def loss(shift: Vector) -> tuple[float, Vector]:
        height = climber.height(climber.moved(position, shift))
        return -height, -climber.density.target.current.gradient[climber.moving]

    start = np.zeros(climber.moving.size)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-9})
    return climber.moved(position, found.x) if found.fun < loss(start)[0] else position


def _still_rises(climber: Climber, position: Vector, far: Vector, is_top: bool) -> bool:
    """Whether it climbs up to the last point that floating-point numbers can hold."""
    height = climber.height(position)
    for at in far:
        step = 0.1 * position[at] * (np.arange(position.size) == at)
        inward, outward = climber.height(position - step), climber.height(position + step)
        if inward < height - 0.1 and (not is_top or outward > height or outward == -np.inf):
            return True
    return False
