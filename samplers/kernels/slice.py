"""Slice sampling along each direction in turn, with doubling (Neal 2003, figures 4 to 6).

Doubling makes a wrong width cost only its logarithm, so this kernel needs no tuning to start.
"""

from samplers.kernels.random_walk import Directions, propose, set_origin
from samplers.kernels.target import Target, copy_point
from samplers.model.transforms import SIMPLEX, length
from samplers.native import compiled, entry
from samplers.native.linear import copy

DOUBLINGS = 30  # a prior may be a billion times wider than the first guess
SHRINKS = 200


@entry
def slice_sweep(target: Target, directions: Directions, step_size: float) -> float:
    for axis in range(directions.coordinates.size):
        if _is_in_use(target, directions.coordinates[axis]):
            _slice_step(target, directions, axis, step_size)
    return 1.0


@compiled
def _is_in_use(target: Target, coordinate: int) -> bool:
    for span in target.spans:
        slot, spare = coordinate - span.position_start, int(span.kind == SIMPLEX)
        if span.count_at >= 0 and 0 <= slot < span.capacity - spare:
            return slot < length(span, target.current.values) - spare
    return True


@compiled
def _density_at(target: Target, directions: Directions, axis: int, distance: float) -> float:
    point = directions.point
    copy(directions.origin, point)
    if directions.factor.size:
        for i in range(axis, point.size):
            point[i] += distance * directions.factor[i, axis]
    else:
        point[axis] += distance * directions.scale[axis]
    return propose(target, directions)


@compiled
def _slice_step(target: Target, directions: Directions, axis: int, width: float) -> None:
    rng = target.rng
    level = set_origin(target, directions) - rng.standard_exponential()
    left = -width * rng.random()
    right = left + width
    first_left, first_right = left, right
    left_inside = _density_at(target, directions, axis, left) > level
    right_inside = _density_at(target, directions, axis, right) > level
    for _ in range(DOUBLINGS):
        if not (left_inside or right_inside):
            break
        if rng.random() < 0.5:
            left -= right - left
            left_inside = _density_at(target, directions, axis, left) > level
        else:
            right += right - left
            right_inside = _density_at(target, directions, axis, right) > level

    low, high = left, right
    for _ in range(SHRINKS):
        distance = low + (high - low) * rng.random()
        if _density_at(target, directions, axis, distance) > level:
            if first_left <= distance < first_right:
                copy_point(target.proposal, target.current)
                return
            if _is_reversible(target, directions, axis, level, distance, left, right, width):
                _density_at(target, directions, axis, distance)
                copy_point(target.proposal, target.current)
                return
        if distance < 0:
            low = distance
        else:
            high = distance


@compiled
def _is_reversible(
    target: Target,
    directions: Directions,
    axis: int,
    level: float,
    distance: float,
    left: float,
    right: float,
    width: float,
) -> bool:
    """Whether doubling from the new point could have found the same interval."""
    parted = False
    while right - left > 1.1 * width:
        middle = (left + right) / 2
        parted = parted or (middle > 0) != (distance < middle)
        if distance < middle:
            right = middle
        else:
            left = middle
        if (
            parted
            and _density_at(target, directions, axis, left) <= level
            and _density_at(target, directions, axis, right) <= level
        ):
            return False
    return True
