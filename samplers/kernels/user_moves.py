"""Moves made of a user's functions, which work on natural values: Gibbs, Metropolis and Jump."""

import math

from samplers.arrays import Vector
from samplers.kernels.target import (
    EXCEPTION,
    IMPOSSIBLE_DRAW,
    WRONG_SIZE,
    Routine,
    Target,
    current_density,
    evaluate,
    invoke,
    metropolis_test,
    realign,
)
from samplers.model.transforms import Span, is_plainly_inside, length, unconstrain
from samplers.native import Struct, compiled, entry
from samplers.native.linear import copy


class Update(Struct):
    spans: list[Span]  # in the order of the function's results
    forward: Routine
    backward: Routine  # the same routine, unless the move is a Jump


@compiled
def ask(target: Target, routine: Routine, values: Vector) -> int:
    """Call a move's function, in which every exception is a fault."""
    count = invoke(target, routine, values)
    if count < 0 and not target.fault:
        target.fault = EXCEPTION
    return count


@compiled
def _take_values(target: Target, spans: list[Span], count: int) -> bool:
    """Make the proposal from the frame's first `count` results. False if outside the support."""
    proposal, at = target.proposal, 0
    copy(target.current.values, proposal.values)
    copy(target.current.position, proposal.position)
    for span in spans:
        size = length(span, proposal.values)
        if at + size <= count:
            copy(target.frame.results[at : at + size], proposal.values[span.value_start :])
            if not unconstrain(span, proposal.values, proposal.position):
                return False
        at += size
    if at != count:
        target.fault = WRONG_SIZE
    return at == count


@compiled
def natural_test(target: Target, log_ratio: float) -> float:
    """The Metropolis test of a proposal made on the natural scale, where no Jacobian belongs."""
    before = current_density(target) - target.current.log_jacobian
    floor = target.floor
    for span in target.spans:
        if length(span, target.proposal.values) != length(span, target.current.values):
            target.floor = math.inf  # no line joins two dimensions; the verdict counts these
    after = evaluate(target, target.proposal, False) - target.proposal.log_jacobian
    target.floor = floor
    return metropolis_test(target, after - before + log_ratio)


@entry
def gibbs(target: Target, update: Update, _step_size: float) -> float:
    """Sets only the values. The position and density wait until another kind of step needs them."""
    current, results = target.current, target.frame.results
    count, at, is_plain = ask(target, update.forward, current.values), 0, True
    current.has_density = current.has_gradient = False
    for span in update.spans:
        size = length(span, current.values)
        if not 0 <= size <= span.capacity:
            target.fault = target.fault or IMPOSSIBLE_DRAW
            break
        if at + size <= count:
            copy(results[at : at + size], current.values[span.value_start :])
            is_plain = is_plain and is_plainly_inside(span, current.values)
        at += size
    if at != count and not target.fault:
        target.fault = WRONG_SIZE
    if not (is_plain or target.fault):
        realign(target)
    return 1.0


@entry
def hastings(target: Target, update: Update, _step_size: float) -> float:
    """The user's proposal; for a Jump, either direction half the time."""
    routine = update.forward
    if update.backward.number != routine.number and target.rng.random() < 0.5:
        routine = update.backward
    count = ask(target, routine, target.current.values)
    if count <= 0 or not _take_values(target, update.spans, count - 1):
        return 0.0
    return natural_test(target, target.frame.results[count - 1])
