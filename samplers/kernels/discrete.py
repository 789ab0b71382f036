"""Moves on Integer parameters, one element at a time."""

import math

from samplers.kernels.target import (
    Target,
    copy_point,
    current_density,
    evaluate,
    metropolis_test,
)
from samplers.model.transforms import Span, length
from samplers.native import compiled, entry
from samplers.native.linear import copy


@compiled
def _density_with(target: Target, coordinate: int, value: float) -> float:
    copy(target.current.position, target.proposal.position)
    target.proposal.position[coordinate] = value
    return evaluate(target, target.proposal, False)


@entry
def enumeration(target: Target, span: Span, _step_size: float) -> float:
    """An exact draw from each conditional: the value with the highest density plus Gumbel noise."""
    for i in range(length(span, target.current.values)):
        coordinate = span.position_start + i
        old = target.current.position[coordinate]
        best = current_density(target) - math.log(target.rng.standard_exponential())
        for value in range(int(span.low[i]), int(span.high[i]) + 1):
            if value != old:
                score = _density_with(target, coordinate, float(value))
                score -= math.log(target.rng.standard_exponential())
                if score > best:
                    best = score
                    copy_point(target.proposal, target.current)
    return 1.0


@entry
def integer_walk(target: Target, span: Span, _step_size: float) -> float:
    """Metropolis with steps of every order from 1 to the whole range, so none needs tuning."""
    size, accepted = length(span, target.current.values), 0.0
    for i in range(size):
        coordinate = span.position_start + i
        step = math.floor((span.high[i] - span.low[i] + 1) ** (target.rng.random() ** 2))
        value = target.current.position[coordinate] + (step if target.rng.random() < 0.5 else -step)
        before = current_density(target)
        accepted += metropolis_test(target, _density_with(target, coordinate, value) - before)
    return accepted / size if size else 1.0
