"""The No-U-Turn sampler with multinomial draws (Hoffman and Gelman 2014; Betancourt 2017).

The tree is built without recursion: like a binary counter, each new leaf merges with the finished
subtrees of its own size.
"""

import math

from samplers.arrays import Matrix, Vector
from samplers.kernels.hamiltonian import Dynamics, advance, has_ended, launch, set_out_from
from samplers.kernels.target import Point, Target, copy_point
from samplers.native import Struct, compiled, entry
from samplers.native.build import vectorised
from samplers.native.linear import copy

DEPTH = 10
LEAST_ERROR = -700.0  # in energy, so that the weights of a whole tree sum to a float


class Stretch(Struct):
    """Consecutive leaves, by their momenta: the first, the last and the sum."""

    first: Vector
    last: Vector
    total: Vector


class Tree(Struct):
    dynamics: Dynamics
    finished: list[Stretch]  # one for each depth
    whole: Stretch
    ends: list[Point]  # backward, forward
    end_momenta: Matrix
    candidate: Point
    depth: int  # the most doublings


@vectorised
def _join(earlier: Stretch, later: Stretch) -> bool:
    """Extend `later` back over `earlier`. Whether they turn, as a whole or across the seam."""
    firsts, befores, earlier_totals = earlier.first, earlier.last, earlier.total
    afters, lasts, totals = later.first, later.last, later.total
    whole_start = whole_end = left_start = left_end = right_start = right_end = 0.0
    for i in range(totals.size):
        first, before, after, last = firsts[i], befores[i], afters[i], lasts[i]
        whole, left = earlier_totals[i] + totals[i], earlier_totals[i] + after
        right = before + totals[i]
        whole_start, whole_end = whole_start + first * whole, whole_end + last * whole
        left_start, left_end = left_start + first * left, left_end + after * left
        right_start, right_end = right_start + before * right, right_end + last * right
        afters[i], totals[i] = first, whole
    return min(whole_start, whole_end, left_start, left_end, right_start, right_end) <= 0


@compiled
def _add_leaf(tree: Tree, leaf: int) -> bool:
    """Whether a subtree that this leaf completes has turned."""
    momentum, depth = tree.dynamics.momentum, 0
    while leaf >> depth & 1:
        depth += 1
    newest = tree.finished[depth]
    first, last, total = newest.first, newest.last, newest.total
    for i in range(momentum.size):
        first[i] = last[i] = total[i] = momentum[i]
    for lower in range(depth):  # noqa: SIM110  (Numba has no generators here)
        if _join(tree.finished[lower], newest):
            return True
    return False


@entry
def nuts(target: Target, tree: Tree, step_size: float) -> float:
    dynamics, rng = tree.dynamics, target.rng
    start = launch(target, dynamics)
    for side in range(2):
        copy_point(target.current, tree.ends[side])
        copy(dynamics.momentum, tree.end_momenta[side])
    copy(dynamics.momentum, tree.whole.total)
    weight, acceptance, leaves, last_side = 1.0, 0.0, 0, 0

    for depth in range(tree.depth):
        side = int(rng.random() < 0.5)
        if depth and side != last_side:
            set_out_from(target, dynamics, tree.ends[side])
            copy(tree.end_momenta[side], dynamics.momentum)
        last_side = side
        new_weight = 0.0
        for leaf in range(1 << depth):
            error = advance(target, dynamics, step_size if side else -step_size, 1) - start
            leaves += 1
            if has_ended(target, error):
                return acceptance / leaves
            own = math.exp(-max(error, LEAST_ERROR))
            if not dynamics.was_divided:  # or the step size would grow without end
                acceptance += min(own, 1.0)
            new_weight += own
            if rng.random() * new_weight < own:
                copy_point(target.proposal, tree.candidate)
            if _add_leaf(tree, leaf):
                return acceptance / leaves

        # Favouring the new half is what lets draws land far from the start.
        if rng.random() * weight < new_weight:
            copy_point(tree.candidate, target.current)
        weight += new_weight
        copy(tree.end_momenta[1 - side], tree.whole.first)
        copy(tree.end_momenta[side], tree.whole.last)
        if _join(tree.whole, tree.finished[depth]):
            break
        copy(tree.finished[depth].total, tree.whole.total)
        copy_point(target.proposal, tree.ends[side])
        copy(dynamics.momentum, tree.end_momenta[side])
    return acceptance / leaves
