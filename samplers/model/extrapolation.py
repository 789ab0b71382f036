"""The density closer to a bound than floating-point numbers can tell from the bound.

A Beta(3, 0.01) has two thirds of its mass there. Near a bound a density is a power of the distance,
and so its logarithm is linear in the unconstrained coordinate. We measure that line at the last
distances that floats hold well, and follow it outward.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from samplers.arrays import Indices, Matrix, Vector
from samplers.model.layout import Layout, Slot
from samplers.model.parameters import Transformed
from samplers.model.transforms import SIMPLEX

# The distances, as powers of 2 times the spacing of floats, which are then held exactly. The first
# leaves room for a model's own rounding, and the last is still far inside any ordinary scale.
KNOTS = np.array([6.0, 11.0, 16.0])
SPACING_AT_ZERO = 2.0**-960  # a model can still multiply it by 1e-19 without losing digits
AGREEMENT = 0.01  # between the two slopes: five times what rounding at the first knot can cause
SLOPE_ROUNDING = 1e-14  # relative to the log-density
DEEPEST = 1e12  # a coordinate beyond it is too coarse to lead back to the first knot
SMALLEST_SHARE = float(np.log(SPACING_AT_ZERO))  # of a simplex's largest, as a logarithm


class Overshoot(NamedTuple):
    coordinates: Indices
    inward: Vector  # a unit step back, in them
    depth: float  # beyond the first knot
    steps: Vector  # from the first knot to the others


class Extrapolation:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.knots = _knots(*layout.natural_bounds)  # side by coordinate by knot
        self.simplexes = [slot for slot in layout.slots.values() if _is_simplex(layout, slot)]
        self.limits = self.knots[..., 0].copy()  # within these nothing needs extrapolating
        for slot in self.simplexes:
            limit = max(-SMALLEST_SHARE / max(slot.variable.shape[-1] + 1, 2), 30.0)
            self.limits[:, slot.coordinates] = [[-limit], [limit]]

    def terms(self, position: Vector, evaluate: Callable[[Vector], Vector]) -> Vector:
        """`evaluate` gives the log prior and the log likelihood, and then any gradient."""
        overshoots, edge = list(self._overshoots(position)), position.copy()
        for each in overshoots:
            edge[each.coordinates] += each.depth * each.inward
        if any(each.depth > DEEPEST for each in overshoots):
            return np.array([-np.inf, 0.0])
        at_edge = evaluate(edge)
        if not np.isfinite(at_edge[:2]).all():
            return at_edge
        terms = at_edge - sum(
            each.depth * _slopes(each, edge, at_edge, evaluate) for each in overshoots
        )
        # Where the density is astronomically low, the slopes are rounding, which must not raise it.
        terms[:2] -= SLOPE_ROUNDING * np.abs(at_edge[:2]) * sum(each.depth for each in overshoots)
        for each in overshoots if terms.size > 2 else ():  # the line's own slope does not change
            terms[2 + each.coordinates] = at_edge[2 + each.coordinates]
        return np.where(np.isfinite(terms), terms, np.nan)

    def _overshoots(self, position: Vector) -> Iterator[Overshoot]:
        layout = self.layout
        in_use = layout.in_use(position, layout.continuous) if layout.counts else None
        for inward, knots in zip((1.0, -1.0), self.knots, strict=True):
            depths = inward * (knots[:, 0] - position)
            for at in np.flatnonzero(depths > 0):
                if in_use is None or at in in_use:
                    steps = inward * (knots[at, 1:] - knots[at, 0])
                    yield Overshoot(np.array([at]), np.array([inward]), depths[at], steps)
        for slot in self.simplexes:
            is_centred = slot.kind != SIMPLEX
            own = layout.in_use(position, [slot.variable.name])
            for row in own.reshape(-1, slot.variable.shape[-1]) if is_centred else [own]:
                yield from _tiny_shares(row, position[row], is_centred)


def _slopes(
    overshoot: Overshoot, edge: Vector, at_edge: Vector, evaluate: Callable[[Vector], Vector]
) -> Vector:
    """The farther pair of knots suffers less from rounding, if the line holds that far."""
    values = [at_edge]
    for step in overshoot.steps:
        position = edge.copy()
        position[overshoot.coordinates] += step * overshoot.inward
        values.append(evaluate(position))
    near, far = np.diff(values, axis=0) / np.diff(overshoot.steps, prepend=0)[:, None]
    return np.asarray(far if abs((far - near)[:2].sum()) < AGREEMENT else near)


@np.errstate(all="ignore")
def _knots(low: Vector, high: Vector) -> Matrix:
    """The positions at those distances from each bound; infinite where there is none."""
    width, is_capped = (high - low)[:, None], np.isinf(low)

    def distance_from(bound: Vector) -> Matrix:
        spacing = np.maximum(np.spacing(np.abs(bound)), SPACING_AT_ZERO)[:, None]
        room = np.log2(width / spacing) / (2 * KNOTS[-1])  # an interval may hold few floats
        gaps = spacing * 2 ** np.maximum(np.rint(KNOTS * np.minimum(room, 1)), [0, 1, 2])
        return np.asarray(np.log(gaps) - np.where(np.isinf(width), 0, np.log(width - gaps)))

    # With only an upper bound, the coordinate is the logarithm of the distance from that.
    below = distance_from(np.where(is_capped, high, low))
    above = np.where(np.isinf(width), np.nan, -distance_from(high))
    below[np.isnan(below).any(axis=1)], above[np.isnan(above).any(axis=1)] = -np.inf, np.inf
    return np.array([below, above])


def _is_simplex(layout: Layout, slot: Slot) -> bool:
    declared = layout.declared[slot.variable.name]
    return slot.kind == SIMPLEX or (isinstance(declared, Transformed) and declared.is_simplex)


def _tiny_shares(coordinates: Indices, free: Vector, is_centred: bool) -> Iterator[Overshoot]:
    """The coordinates are log ratios: to the last share, or if centred to their geometric mean."""
    logs = np.append(free, -free.sum() if is_centred else 0.0)
    depths = SMALLEST_SHARE - (logs - logs.max())
    for at in np.flatnonzero(depths > 0):
        raised = (np.arange(logs.size) == at).astype(float)
        inward = raised[:-1] - (raised.mean() if is_centred else raised[-1])
        yield Overshoot(coordinates, inward, depths[at], np.log(2) * (KNOTS[1:] - KNOTS[0]))
