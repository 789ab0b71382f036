"""One pass over the moves of a schedule, adapting their step sizes."""

import math

from samplers.kernels.target import (
    Target,
    catch_up,
)
from samplers.native import Address, Struct, call, compiled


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
def run_stages(target: Target, stages: list[Stage]) -> None:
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
