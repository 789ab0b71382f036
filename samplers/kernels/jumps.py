"""Reversible jumps that add or remove one component (Green 1995).

Up and down are each tried half the time and a step out of range is a rejection, so no boundary
term arises. The density is that of the components as a list. Among exchangeable ones, a birth
picks one of k + 1 places and the death one of k + 1 components; a split picks one of k components
and one of k + 1 places, and the merge one of (k + 1) k ordered pairs. So the counts cancel too.
"""

import math

from samplers.arrays import Vector
from samplers.kernels.target import WRONG_SIZE, Routine, Target
from samplers.kernels.user_moves import ask, natural_test
from samplers.model.transforms import Span, unconstrain
from samplers.native import Struct, compiled, entry
from samplers.native.linear import copy


class Components(Struct):
    count: Span
    spans: list[Span]  # a component holds one value of each
    exchangeable: bool
    draw: Routine
    log_q: Routine


class Splits(Struct):
    components: Components
    split: Routine
    merge: Routine
    log_jacobian: Routine


@compiled
def _ask_for(target: Target, routine: Routine, values: Vector, size: int) -> float:
    """Leaves `size` results in the frame, and returns the first."""
    if ask(target, routine, values) != size and not target.fault:
        target.fault = WRONG_SIZE
    return float(target.frame.results[0])


@compiled
def _read(components: Components, values: Vector, slot: int, component: Vector) -> None:
    for i in range(len(components.spans)):
        component[i] = values[components.spans[i].value_start + slot]


@compiled
def _write(components: Components, values: Vector, slot: int, component: Vector) -> None:
    for i in range(len(components.spans)):
        values[components.spans[i].value_start + slot] = component[i]


@compiled
def _insert(components: Components, values: Vector, slot: int, component: Vector) -> None:
    count = int(values[components.count.value_start])
    for span in components.spans:
        for i in range(span.value_start + count, span.value_start + slot, -1):
            values[i] = values[i - 1]
    _write(components, values, slot, component)
    values[components.count.value_start] = count + 1


@compiled
def _remove(components: Components, values: Vector, slot: int) -> None:
    count = int(values[components.count.value_start])
    for span in components.spans:
        for i in range(span.value_start + slot, span.value_start + count - 1):
            values[i] = values[i + 1]
    values[components.count.value_start] = count - 1


@compiled
def _begin(target: Target, components: Components) -> tuple[int, int]:
    """The present count, and the step: up, down, or 0 where that would leave the range."""
    copy(target.current.values, target.proposal.values)
    copy(target.current.position, target.proposal.position)
    count = int(target.current.values[components.count.value_start])
    step = 1 if target.rng.random() < 0.5 else -1
    return count, step if components.count.low[0] <= count + step <= components.count.high[0] else 0


@compiled
def _finish(target: Target, components: Components, log_ratio: float) -> float:
    proposal = target.proposal
    inside = unconstrain(components.count, proposal.values, proposal.position)
    for span in components.spans:
        inside = inside and unconstrain(span, proposal.values, proposal.position)
    return natural_test(target, log_ratio) if inside and abs(log_ratio) < math.inf else 0.0


@compiled
def _any_of(target: Target, count: int) -> int:
    return int(target.rng.random() * count)


@entry
def birth_death(target: Target, components: Components, _step_size: float) -> float:
    count, step = _begin(target, components)
    old, new = target.current.values, target.proposal.values
    component = target.frame.supplied[: len(components.spans)]
    if step > 0:
        _ask_for(target, components.draw, old, component.size)
        copy(target.frame.results[: component.size], component)
        slot = _any_of(target, count + 1) if components.exchangeable else count
        _insert(components, new, slot, component)
        return _finish(target, components, -_ask_for(target, components.log_q, old, 1))
    if step < 0:
        slot = _any_of(target, count) if components.exchangeable else count - 1
        _read(components, old, slot, component)
        _remove(components, new, slot)
        return _finish(target, components, _ask_for(target, components.log_q, new, 1))
    return 0.0


@compiled
def _log_split_ratio(target: Target, splits: Splits, merged: Vector) -> float:
    """For the component and `u` in the frame, given the state that has them merged."""
    log_q = _ask_for(target, splits.components.log_q, merged, 1)
    if not log_q > -math.inf:
        return math.inf
    log_jacobian = _ask_for(target, splits.log_jacobian, merged, 1)
    return log_jacobian - log_q


@entry
def split_merge(target: Target, splits: Splits, _step_size: float) -> float:
    components, supplied = splits.components, target.frame.supplied
    count, step = _begin(target, components)
    old, new, size = target.current.values, target.proposal.values, len(components.spans)
    pair = target.frame.results[: 2 * size]
    if step > 0 and count > 0:
        slot = _any_of(target, count)
        _read(components, old, slot, supplied)
        _ask_for(target, components.draw, old, size)
        copy(pair[:size], supplied[size:])
        _ask_for(target, splits.split, old, 2 * size)
        _write(components, new, slot, pair)
        _insert(components, new, _any_of(target, count + 1), pair[size:])
        return _finish(target, components, _log_split_ratio(target, splits, old))
    if step < 0 and count > 1:
        second = _any_of(target, count)
        _read(components, old, second, supplied[size:])
        _remove(components, new, second)
        first = _any_of(target, count - 1)
        _read(components, new, first, supplied)
        _ask_for(target, splits.merge, old, 2 * size)
        copy(pair, supplied)
        _write(components, new, first, supplied)
        return _finish(target, components, -_log_split_ratio(target, splits, new))
    return 0.0
