"""Non-reversible parallel tempering inside one chain (Syed et al. 2022)."""

import math

from samplers.arrays import Indices, Vector
from samplers.kernels.stage import Stage, run_stages
from samplers.kernels.target import (
    Point,
    Target,
    catch_up,
    copy_point,
    evaluate,
)
from samplers.native import Struct, compiled
from samplers.native.linear import copy


class Ladder(Struct):
    """Rung 0 is the reference."""

    powers: Vector  # of the likelihood, rising from 0 to 1; empty without tempering
    points: list[Point]
    stages: list[Stage]  # for every rung but the last
    from_reference: Indices  # whether each rung's replica has seen rung 0 since the last rung
    prior_only: list[Point]  # a chain that ignores the likelihood, if the prior is the reference
    sweeps: int = 0
    round_trips: int = 0
    misses: int = 0  # draws from the reference at which the density is zero


@compiled
def tilt(target: Target, point: Point) -> float:
    """The term that the ladder's powers multiply."""
    if target.reference_mean.size:
        return point.log_prior + point.log_likelihood + point.log_jacobian - point.log_reference
    return point.log_likelihood


@compiled
def _set_power(target: Target, power: float) -> None:
    target.likelihood_weight = power
    if target.reference_mean.size:
        target.prior_weight = target.jacobian_weight = power
        target.reference_weight = 1 - power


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
def _move_on_prior(target: Target, ladder: Ladder, point: Point) -> None:
    """The rungs keep to where the likelihood is positive, and this measures how much that is."""
    likelihood, target.likelihood.fast = target.likelihood.fast, 0
    point.log_likelihood = 0.0
    copy_point(point, target.current)
    run_stages(target, ladder.stages)
    copy_point(target.current, point)
    target.likelihood.fast = likelihood
    copy(point.position, target.proposal.position)
    ladder.misses += not evaluate(target, target.proposal, False) > -math.inf


@compiled
def temper(target: Target, ladder: Ladder) -> None:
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
            run_stages(target, ladder.stages)
        copy_point(target.current, ladder.points[rung])
    _set_power(target, 1.0)
    for point in ladder.prior_only:
        _move_on_prior(target, ladder, point)
    target.floor = floor

    seen = ladder.from_reference
    for rung in range(ladder.sweeps % 2, last, 2):
        hotter, colder = ladder.points[rung], ladder.points[rung + 1]
        gap = ladder.powers[rung + 1] - ladder.powers[rung]
        if target.rng.random() < math.exp(gap * (tilt(target, hotter) - tilt(target, colder))):
            copy_point(hotter, target.proposal)
            copy_point(colder, hotter)
            copy_point(target.proposal, colder)
            seen[rung], seen[rung + 1] = seen[rung + 1], seen[rung]
    ladder.sweeps += 1
    ladder.round_trips += seen[last]
    seen[0], seen[last] = 1, 0
    copy_point(ladder.points[last], target.current)
