"""The loop of a chain: run the moves, swap temperatures, record rows."""

import math

from samplers.arrays import Matrix
from samplers.kernels.stage import Stage, Step, run_stages
from samplers.kernels.target import (
    Target,
    catch_up,
    current_density,
    evaluate,
)
from samplers.kernels.tempering import Ladder, temper, tilt
from samplers.native import Struct, compiled, entry
from samplers.native.linear import copy

STATISTICS = (
    "lp",
    "total_log_likelihood",
    "n_evaluations",
    "n_undefined",
    "diverging",
    "log_weight",
    "energy",
    "n_proposals",
    "log_weight_sum",
    "log_jacobian",
)
LP, LOG_LIKELIHOOD, EVALUATIONS, UNDEFINED, DIVERGENCES, LOG_WEIGHT, ENERGY = range(7)
PROPOSALS, LOG_WEIGHT_SUM, LOG_JACOBIAN = range(7, len(STATISTICS))


class Sweeps(Struct):
    stages: list[Stage]
    steps: list[Step]  # those of all the stages
    ladder: Ladder
    thin: int
    values: Matrix  # the rows that are filled, with any blobs last
    statistics: Matrix
    acceptances: Matrix
    positions: Matrix  # this and the next have no columns unless they are wanted
    gradients: Matrix
    tilts: Matrix  # round trips, misses, then each rung's log density ratio to the reference


@compiled
def _record(target: Target, sweeps: Sweeps, row: int) -> None:
    current, statistics, ladder = target.current, sweeps.statistics[row], sweeps.ladder
    catch_up(target)
    statistics[LP], statistics[LOG_LIKELIHOOD] = current_density(target), current.log_likelihood
    if sweeps.gradients.size:
        if not current.has_gradient:
            evaluate(target, current, True)
        copy(current.gradient, sweeps.gradients[row])
    statistics[EVALUATIONS], statistics[UNDEFINED] = target.evaluations, target.undefined
    statistics[DIVERGENCES], statistics[LOG_WEIGHT] = target.divergences, target.log_weight
    statistics[ENERGY], target.energy = target.energy, math.nan
    statistics[LOG_WEIGHT_SUM], target.log_weight_sum = target.log_weight_sum, -math.inf
    statistics[PROPOSALS], statistics[LOG_JACOBIAN] = target.proposals, current.log_jacobian
    target.evaluations = target.undefined = target.divergences = target.proposals = 0
    copy(current.values, sweeps.values[row])
    copy(current.blobs, sweeps.values[row][current.values.size :])
    if sweeps.positions.size:
        copy(current.position, sweeps.positions[row])
    for i in range(len(sweeps.steps)):
        step = sweeps.steps[i]
        sweeps.acceptances[row, i] = step.accepted / step.tried if step.tried else math.nan
        step.tried, step.accepted = 0, 0.0
    if ladder.powers.size:
        sweeps.tilts[row, 0], sweeps.tilts[row, 1] = ladder.round_trips, ladder.misses
        ladder.round_trips = ladder.misses = 0
        for rung in range(ladder.powers.size):
            sweeps.tilts[row, rung + 2] = tilt(target, ladder.points[rung])


@entry
def run(target: Target, sweeps: Sweeps) -> float:
    """Fill every row, unless a fault comes first."""
    for row in range(len(sweeps.values)):
        for _ in range(sweeps.thin):
            run_stages(target, sweeps.stages)
            if sweeps.ladder.powers.size:
                temper(target, sweeps.ladder)
            if target.fault:
                return 0.0
        _record(target, sweeps, row)
    return 0.0
