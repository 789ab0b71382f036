"""What Python asks of a target: positions, values, and what a function derives from many."""

from samplers.arrays import Matrix, Vector
from samplers.kernels.target import EXCEPTION, Point, Routine, Target, invoke, set_position
from samplers.model.transforms import constrain
from samplers.native import Struct, entry
from samplers.native.linear import copy


@entry
def locate(target: Target, point: Point) -> float:
    """Set the position from the values. Returns 0 if they are outside the support."""
    return 1.0 if set_position(target, point) else 0.0


@entry
def place(target: Target, point: Point) -> float:
    """Set the values from the position."""
    return constrain(target.spans, point.position, point.values)


class Derivation(Struct):
    routine: Routine
    values: Matrix
    seeds: Vector  # one a row, for a routine that draws random numbers; else empty
    derived: Matrix


@entry
def derive(target: Target, work: Derivation) -> float:
    """Fill the rows of `derived`, calling the routine only where its result could change."""
    for row in range(len(work.values)):
        moved = row == 0 or work.seeds.size > 0
        if work.seeds.size:
            target.frame.supplied[0] = work.seeds[row]
        for i in range(work.values.shape[1]):
            moved = moved or work.values[row, i] != work.values[row - 1, i]
        if moved and invoke(target, work.routine, work.values[row]) < 0:
            target.fault = target.fault or EXCEPTION
            return 0.0
        copy(target.frame.results[: work.derived.shape[1]], work.derived[row])
    return 0.0
