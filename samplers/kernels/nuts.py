"""The No-U-Turn sampler with multinomial draws (Hoffman and Gelman 2014; Betancourt 2017).

The tree is built without recursion: like a binary counter, each new leaf merges with the finished
subtrees of its own size.
"""

import math

from samplers.arrays import Matrix, Vector
from samplers.kernels.hamiltonian import Dynamics, advance, has_ended, launch, set_out_from
from samplers.kernels.target import Point, Target, copy_point
from samplers.native import Struct, compiled, entry
from samplers.native.linear import copy, dot, log_add

DEPTH = 10


class Stretch(Struct):
    """Consecutive leaves, by their momenta: the first, the last and the sum."""

    first: Vector
    last: Vector
    total: Vector


class Tree(Struct):
    dynamics: Dynamics
    finished: list[Stretch]  # one for each depth
    newest: Stretch
    whole: Stretch
    ends: list[Point]  # backward, forward
    end_momenta: Matrix
    candidate: Point
    depth: int  # the most doublings


@compiled
def _copy_stretch(source: Stretch, destination: Stretch) -> None:
    copy(source.first, destination.first)
    copy(source.last, destination.last)
    copy(source.total, destination.total)


@compiled
def _turns(first: Vector, last: Vector, part: Vector, rest: Vector) -> bool:
    return dot(first, part) + dot(first, rest) <= 0 or dot(last, part) + dot(last, rest) <= 0


@compiled
def _join(earlier: Stretch, later: Stretch) -> bool:
    """Extend `later` back over `earlier`. Whether they turn, as a whole or across the seam."""
    turned = (
        _turns(earlier.first, later.last, earlier.total, later.total)
        or _turns(earlier.first, later.first, earlier.total, later.first)
        or _turns(earlier.last, later.last, earlier.last, later.total)
    )
    copy(earlier.first, later.first)
    for i in range(later.total.size):
        later.total[i] += earlier.total[i]
    return turned


@compiled
def _add_leaf(tree: Tree, leaf: int) -> bool:
    """Whether a subtree that this leaf completes has turned."""
    newest, depth = tree.newest, 0
    copy(tree.dynamics.momentum, newest.first)
    copy(tree.dynamics.momentum, newest.last)
    copy(tree.dynamics.momentum, newest.total)
    while leaf >> depth & 1:
        if _join(tree.finished[depth], newest):
            return True
        depth += 1
    _copy_stretch(newest, tree.finished[depth])
    return False


@entry
def nuts(target: Target, tree: Tree, step_size: float) -> float:
    dynamics, rng = tree.dynamics, target.rng
    start = launch(target, dynamics)
    for side in range(2):
        copy_point(target.current, tree.ends[side])
        copy(dynamics.momentum, tree.end_momenta[side])
    copy(dynamics.momentum, tree.whole.total)
    log_weight, acceptance, leaves, last_side = 0.0, 0.0, 0, 0

    for depth in range(tree.depth):
        side = int(rng.random() < 0.5)
        if depth and side != last_side:
            set_out_from(target, dynamics, tree.ends[side])
            copy(tree.end_momenta[side], dynamics.momentum)
        last_side = side
        new_log_weight = -math.inf
        for leaf in range(1 << depth):
            error = advance(target, dynamics, step_size if side else -step_size) - start
            leaves += 1
            if has_ended(target, error):
                return acceptance / leaves
            if not dynamics.was_divided:  # or the step size would grow without end
                acceptance += math.exp(-error) if error > 0 else 1.0
            new_log_weight = log_add(new_log_weight, -error)
            if rng.random() < math.exp(-error - new_log_weight):
                copy_point(target.proposal, tree.candidate)
            if _add_leaf(tree, leaf):
                return acceptance / leaves

        # Favouring the new half is what lets draws land far from the start.
        if rng.random() < math.exp(new_log_weight - log_weight):
            copy_point(tree.candidate, target.current)
        log_weight = log_add(log_weight, new_log_weight)
        copy(tree.end_momenta[1 - side], tree.whole.first)
        copy(tree.end_momenta[side], tree.whole.last)
        if _join(tree.whole, tree.newest):
            break
        copy(tree.newest.total, tree.whole.total)
        copy_point(target.proposal, tree.ends[side])
        copy(dynamics.momentum, tree.end_momenta[side])
    return acceptance / leaves
