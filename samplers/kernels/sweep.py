"""The loop of a chain: run the moves, adapt their step sizes, swap temperatures, record rows."""

import math

from samplers.arrays import Indices, Matrix, Vector
from samplers.kernels.target import (
    Point,
    Target,
    catch_up,
    copy,
    copy_point,
    current_density,
    evaluate,
)
from samplers.native import Address, Struct, call, compiled, entry

STATISTICS = (
    "lp",
    "total_log_likelihood",
    "n_evaluations",
    "n_undefined",
    "diverging",
    "log_weight",
)
LP, LOG_LIKELIHOOD, EVALUATIONS, UNDEFINED, DIVERGENCES, LOG_WEIGHT = range(len(STATISTICS))


class Step(Struct):
    """A kernel with its settings, as one of the alternatives of a stage."""

    kernel: Address
    settings: Address
    needs_density: bool = True
    share: float = 1.0  # the probability that the stage picks it
    step_size: float = 1.0
    largest_step_size: float = math.inf
    wanted_acceptance: float = 0.0  # the step size adapts toward this, unless it is 0
    adaptations: int = 0
    mean_log_step_size: float = 0.0
    tried: int = 0  # since the last row
    accepted: float = 0.0


class Stage(Struct):
    steps: list[Step]


class Ladder(Struct):
    """Non-reversible parallel tempering (Syed et al. 2022). Rung 0 is the reference."""

    powers: Vector  # of the likelihood, rising from 0 to 1; empty without tempering
    points: list[Point]
    stages: list[Stage]  # for every rung but the last
    from_reference: Indices  # whether each rung's replica has seen rung 0 since the last rung
    sweeps: int = 0
    round_trips: int = 0
    misses: int = 0  # draws from the reference at which the density is zero


class Sweeps(Struct):
    stages: list[Stage]
    steps: list[Step]  # those of all the stages
    ladder: Ladder
    thin: int
    values: Matrix  # the rows that are filled
    statistics: Matrix
    acceptances: Matrix
    positions: Matrix  # this and the next have no columns unless they are wanted
    gradients: Matrix
    tilts: Matrix  # round trips, misses, then each rung's log density ratio to the reference


@compiled
def _adapt(step: Step, acceptance: float) -> None:
    """Robbins-Monro on the log step size, with an average that forgets the start."""
    step.adaptations += 1
    gain = 2.0 / (step.adaptations + 3.0) ** 0.6
    size = step.step_size * math.exp(gain * (acceptance - step.wanted_acceptance))
    step.step_size = size if size < step.largest_step_size else step.largest_step_size
    weight = 3.0 / (step.adaptations + 2.0)
    step.mean_log_step_size += weight * (math.log(step.step_size) - step.mean_log_step_size)


@compiled
def _sweep(target: Target, stages: list[Stage]) -> None:
    for stage in stages:
        step = stage.steps[0]
        if len(stage.steps) > 1:
            remaining = target.rng.random()
            for step in stage.steps:
                remaining -= step.share
                if remaining < 0:
                    break
        if step.needs_density:
            catch_up(target)
        acceptance = call(step.kernel, target, step.settings, step.step_size)
        step.tried += 1
        step.accepted += acceptance
        if step.wanted_acceptance:
            _adapt(step, acceptance)


@compiled
def _tilt(target: Target, point: Point) -> float:
    """The term that the ladder's powers multiply."""
    if target.reference_mean.size:
        return point.log_prior + point.log_likelihood + point.log_jacobian - point.log_reference
    return point.log_likelihood


@compiled
def _set_power(target: Target, power: float) -> None:
    target.likelihood_weight = power
    if target.reference_mean.size:
        target.prior_weight, target.reference_weight = power, 1 - power


@compiled
def _draw_reference(target: Target, ladder: Ladder) -> None:
    position = target.proposal.position
    for i in range(position.size):
        noise = target.rng.standard_normal()
        position[i] = target.reference_mean[i] + target.reference_scale[i] * noise
    if evaluate(target, target.proposal, False) > -math.inf:
        copy_point(target.proposal, target.current)
    else:
        ladder.misses += 1


@compiled
def _temper(target: Target, ladder: Ladder) -> None:
    """Move the hot rungs, then swap the even or the odd pairs, in turn."""
    last, floor = ladder.powers.size - 1, target.floor
    catch_up(target)
    copy_point(target.current, ladder.points[last])
    target.floor = math.inf  # hot rungs roam where the posterior has no mass
    for rung in range(last):
        _set_power(target, ladder.powers[rung])
        copy_point(ladder.points[rung], target.current)
        if rung == 0 and target.reference_mean.size:
            _draw_reference(target, ladder)
        else:
            _sweep(target, ladder.stages)
        copy_point(target.current, ladder.points[rung])
    _set_power(target, 1.0)
    target.floor = floor

    seen = ladder.from_reference
    for rung in range(ladder.sweeps % 2, last, 2):
        hotter, colder = ladder.points[rung], ladder.points[rung + 1]
        gap = ladder.powers[rung + 1] - ladder.powers[rung]
        if target.rng.random() < math.exp(gap * (_tilt(target, hotter) - _tilt(target, colder))):
            copy_point(hotter, target.proposal)
            copy_point(colder, hotter)
            copy_point(target.proposal, colder)
            seen[rung], seen[rung + 1] = seen[rung + 1], seen[rung]
    ladder.sweeps += 1
    ladder.round_trips += seen[last]
    seen[0], seen[last] = 1, 0
    copy_point(ladder.points[last], target.current)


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
    target.evaluations = target.undefined = target.divergences = 0
    copy(current.values, sweeps.values[row])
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
            sweeps.tilts[row, rung + 2] = _tilt(target, ladder.points[rung])


@entry
def run(target: Target, sweeps: Sweeps) -> float:
    """Fill every row, unless a fault comes first."""
    for row in range(len(sweeps.values)):
        for _ in range(sweeps.thin):
            _sweep(target, sweeps.stages)
            if sweeps.ladder.powers.size:
                _temper(target, sweeps.ladder)
            if target.fault:
                return 0.0
        _record(target, sweeps, row)
    return 0.0
