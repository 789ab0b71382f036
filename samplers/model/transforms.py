"""Between the unconstrained position that kernels move and the natural values that users see."""

import math

from samplers.arrays import Vector
from samplers.model.matrices import Symmetric
from samplers.native import Struct, call, compiled
from samplers.native.linear import copy

BOUNDED, INTEGER, ORDERED, SIMPLEX, MATRIX = range(5)
TINY = 5e-324
PRESSED = 10.0  # a coordinate nearer 0 leaves its value well inside


class Span(Struct):
    """Where one parameter lies in the two flat vectors."""

    kind: int
    position_start: int
    value_start: int
    capacity: int  # values; a simplex has one coordinate fewer
    count_at: int  # the value that holds its present length, or -1
    low: Vector
    high: Vector
    is_identity: bool  # its values are its coordinates, and their number is fixed
    seams: Vector  # how far above `low` each circle is cut open; NaN for what is not periodic
    matrix: Symmetric


@compiled
def _turned(value: float, angle: float, low: float, high: float) -> float:
    return low + (value - low + angle) % (high - low)


@compiled
def _constrain_matrix(matrix: Symmetric, free: Vector) -> float:
    copy(free[: matrix.free.size], matrix.free)
    return call(matrix.constrain, matrix)


@compiled
def length(span: Span, values: Vector) -> int:
    return span.capacity if span.count_at < 0 else int(values[span.count_at])


@compiled
def constrain(spans: list[Span], position: Vector, values: Vector) -> float:
    """Fill `values`, and return the log Jacobian: -inf where one overflows or two are tied.

    A value that rounds onto its bound becomes the nearest number inside.
    """
    log_jacobian = 0.0
    for span in spans:
        free, natural = position[span.position_start :], values[span.value_start :]
        size = length(span, values)
        if span.is_identity:
            is_finite = True
            for i in range(size):
                natural[i] = free[i]
                is_finite &= abs(free[i]) < math.inf
            if not is_finite:
                return -math.inf
            continue
        if span.kind == MATRIX:
            log_jacobian += _constrain_matrix(span.matrix, free)
            copy(span.matrix.natural, natural)
            continue
        if span.kind == SIMPLEX:
            log_jacobian += _constrain_simplex(free, natural, size)
        for i in range(size):
            low, high = span.low[i], span.high[i]
            if span.kind == INTEGER:
                natural[i] = free[i]
                if not low <= free[i] <= high:
                    return -math.inf
            elif span.kind != SIMPLEX:
                if span.kind == ORDERED and i > 0:
                    low = natural[i - 1]
                natural[i], log_derivative = _constrain_one(free[i], low, high)
                if not low < natural[i] < high:
                    if span.kind == ORDERED or not abs(natural[i]) < math.inf:
                        return -math.inf
                    natural[i] = math.nextafter(natural[i], high if natural[i] <= low else low)
                if span.seams[i] > 0:
                    natural[i] = _turned(natural[i], span.seams[i], low, high)
                log_jacobian += log_derivative
        for i in range(size, span.capacity):
            natural[i] = math.nan
    return log_jacobian


@compiled
def _constrain_one(free: float, low: float, high: float) -> tuple[float, float]:
    if low == -math.inf:
        return (free, 0.0) if high == math.inf else (high - math.exp(free), free)
    if high == math.inf:
        return low + math.exp(free), free
    odds = math.exp(-abs(free))
    gap = (high - low) * odds / (1 + odds)  # to the nearer bound, which keeps its precision
    log_derivative = math.log(high - low) - abs(free) - 2 * math.log1p(odds)
    return (high - gap if free > 0 else low + gap), log_derivative


@compiled
def _constrain_simplex(free: Vector, natural: Vector, size: int) -> float:
    """The inverse of the log ratios to the last element."""
    top, scale, log_jacobian = 0.0, 0.0, 0.0
    for i in range(size - 1):
        top = free[i] if free[i] > top else top
    for i in range(size):
        log_ratio = (free[i] if i < size - 1 else 0.0) - top
        natural[i] = math.exp(log_ratio)
        scale, log_jacobian = scale + natural[i], log_jacobian + log_ratio
    for i in range(size):
        natural[i] = natural[i] / scale + TINY
    if size and not log_jacobian > -math.inf:
        return -math.inf
    return log_jacobian - size * math.log(scale) if size else 0.0


@compiled
def unconstrain(span: Span, values: Vector, position: Vector) -> bool:
    """Fill one parameter's coordinates. False if its values are outside its support."""
    free, natural = position[span.position_start :], values[span.value_start :]
    size, total = length(span, values), 0.0
    if span.kind == MATRIX:
        copy(natural[:size], span.matrix.natural)
        is_inside = call(span.matrix.unconstrain, span.matrix) > 0
        copy(span.matrix.free, free)
        return is_inside
    for i in range(size):
        low, high, value = span.low[i], span.high[i], natural[i]
        if span.seams[i] >= 0:
            value = _turned(value, -span.seams[i], low, high)
        if span.kind == ORDERED and i > 0:
            low = natural[i - 1]
        if not (low <= value <= high and abs(value) < math.inf):
            return False
        total += value
        if span.kind == BOUNDED and _is_pressed(free[i], value, low, high):
            continue  # the coordinate knows better than the value how close it is
        # A draw that rounded onto its bound is taken to lie just inside.
        above = value - low if value > low else abs(low) * 3e-16 + TINY
        below = high - value if value < high else abs(high) * 3e-16 + TINY
        if span.kind == SIMPLEX:
            if i < size - 1:
                free[i] = math.log(above + 1e-300) - math.log(natural[size - 1] + 1e-300)
        elif span.kind == INTEGER or (low == -math.inf and high == math.inf):
            free[i] = value
            if span.kind == INTEGER and value != math.floor(value):
                return False
        elif low == -math.inf:
            free[i] = math.log(below)
        else:
            free[i] = math.log(above) - (math.log(below) if high < math.inf else 0.0)
    return span.kind != SIMPLEX or size == 0 or abs(total - 1) < 1e-8


@compiled
def _is_pressed(free: float, value: float, low: float, high: float) -> bool:
    """Whether the coordinate rounds onto a bound, and the value is the number beside that."""
    if free > -PRESSED and (free < PRESSED or high - low == math.inf):
        return False
    rounded = _constrain_one(free, low, high)[0]
    return (rounded == low and value == math.nextafter(low, high)) or (
        rounded == high and value == math.nextafter(high, low)
    )


@compiled
def is_plainly_inside(span: Span, values: Vector) -> bool:
    """A quick test that never passes a value on a bound, or a vector with a joint constraint."""
    for i in range(length(span, values)):
        low, high, value = span.low[i], span.high[i], values[span.value_start + i]
        if not (
            low <= value <= high and value % 1 == 0 if span.kind == INTEGER else low < value < high
        ):
            return False
    return span.kind in (BOUNDED, INTEGER)


@compiled
def pull_back(
    spans: list[Span],
    position: Vector,
    values: Vector,
    derivatives: Vector,
    jacobian: float,
    gradient: Vector,
) -> None:
    """The position's gradient from the values' derivatives, and the Jacobian's weight."""
    at = 0
    for span in spans:
        if span.kind == INTEGER:
            continue
        natural, out = values[span.value_start :], gradient[span.position_start :]
        size = span.capacity
        if span.is_identity:
            copy(derivatives[at : at + size], out)
        elif span.kind == MATRIX:
            _constrain_matrix(span.matrix, position[span.position_start :])
            copy(derivatives[at : at + size], span.matrix.derivatives)
            call(span.matrix.pull_back, span.matrix, jacobian)
            copy(span.matrix.free, out)
        elif span.kind == SIMPLEX:
            mean = 0.0
            for i in range(size):
                mean += derivatives[at + i] * natural[i]
            for i in range(size - 1):
                out[i] = natural[i] * (derivatives[at + i] - mean - size * jacobian) + jacobian
        elif span.kind == ORDERED:
            later = 0.0
            for i in range(size - 1, -1, -1):
                later += derivatives[at + i]
                out[i] = later * (natural[i] - natural[i - 1]) + jacobian if i else later
        else:
            for i in range(size):
                low, high, value = span.low[i], span.high[i], natural[i]
                if span.seams[i] > 0:
                    value = _turned(value, -span.seams[i], low, high)
                out[i] = _pull_back_one(value, derivatives[at + i], low, high, jacobian)
        at += size


@compiled
def _pull_back_one(
    value: float, derivative: float, low: float, high: float, jacobian: float
) -> float:
    if low == -math.inf:
        return derivative if high == math.inf else derivative * (value - high) + jacobian
    if high == math.inf:
        return derivative * (value - low) + jacobian
    share = (value - low) / (high - low)
    return derivative * share * (high - value) + jacobian * (1 - 2 * share)
