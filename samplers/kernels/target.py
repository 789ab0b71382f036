"""The distribution that kernels sample, and the only place where the density is called.

Its log-density is a weighted sum of terms, so that tempering and annealing only change weights.
"""

import math

import numpy as np

from samplers.arrays import Indices, Matrix, Vector
from samplers.model.transforms import INTEGER, Span, constrain, pull_back, unconstrain
from samplers.native import Address, Struct, call, compiled, entry
from samplers.native.frame import FAILED, RAISED, UNDEFINED, Addresses, Frame
from samplers.native.linear import copy

# Why a chain cannot go on. Once one is set, every evaluation gives -inf at once.
HALTED, EXCEPTION, INFINITE, CUT, WRONG_SIZE, IMPOSSIBLE_DRAW = range(1, 7)
RESOLUTION = 1e-12  # of the distance to an undefined region's edge


class Routine(Struct):
    """A user's function: compiled, and in Python for the calls on which the compiled one raises."""

    fast: Address
    python: Address
    data: Addresses
    number: int


class Point(Struct):
    position: Vector
    values: Vector
    gradient: Vector
    blobs: Vector  # what the density returned after its own value
    log_jacobian: float = 0.0
    log_prior: float = 0.0  # the whole density where the model does not split it
    log_likelihood: float = 0.0
    log_reference: float = 0.0
    has_density: bool = False  # if not, only the values are current
    has_gradient: bool = False


class Target(Struct):
    spans: list[Span]
    frame: Frame
    rng: np.random.Generator
    prior: Routine
    likelihood: Routine  # its addresses are 0 where the model has none
    gradient: Routine
    current: Point
    proposal: Point
    probe: Point
    reference_mean: Vector  # of the normal that tempering starts from; empty if that is the prior
    reference_scale: Vector
    evaluator: Address
    bounded: Indices  # the coordinates that have limits
    limits: Matrix  # theirs, lower and upper
    extrapolator: Address  # fills in `outer`, a point beyond those; 0 while it is at work
    outer: Point
    known: Matrix  # evaluated ahead: a position, its log prior and log likelihood, and its blobs
    known_at: int = 0  # where the latest was found, since they mostly come in order
    prior_weight: float = 1.0
    likelihood_weight: float = 1.0
    jacobian_weight: float = 1.0  # 0 for the density on the natural scale
    reference_weight: float = 0.0
    floor: float = math.inf  # an undefined region may only border densities below this
    may_be_cut: bool = False  # only a region of +inf is held to the floor
    is_infinite: bool = False  # the latest undefined term was +inf
    evaluations: int = 0
    undefined: int = 0
    divergences: int = 0
    log_weight: float = 0.0  # the density over the fitted proposal's, at the current point
    proposals: int = 0  # independent ones, since the last row
    log_weight_sum: float = -math.inf  # theirs
    energy: float = math.nan  # of the latest trajectory since the last row
    fault: int = 0
    last_routine: int = 0


def new_point(dimension: int, size: int, blobs: int) -> Point:
    return Point(
        position=np.zeros(dimension),
        values=np.zeros(size),
        gradient=np.zeros(dimension),
        blobs=np.zeros(blobs),
    )


@compiled
def copy_point(source: Point, destination: Point) -> None:
    copy(source.position, destination.position)
    copy(source.values, destination.values)
    copy(source.blobs, destination.blobs)
    if source.has_gradient:
        copy(source.gradient, destination.gradient)
    destination.log_jacobian, destination.log_prior = source.log_jacobian, source.log_prior
    destination.log_likelihood = source.log_likelihood
    destination.log_reference = source.log_reference
    destination.has_density, destination.has_gradient = source.has_density, source.has_gradient


@compiled
def log_density(target: Target, point: Point) -> float:
    """Of the position, under the present weights."""
    if not point.log_prior + point.log_likelihood > -math.inf:
        return -math.inf
    own = target.prior_weight * point.log_prior + target.likelihood_weight * point.log_likelihood
    return (
        own
        + target.jacobian_weight * point.log_jacobian
        + target.reference_weight * point.log_reference
    )


@compiled
def invoke(target: Target, routine: Routine, values: Vector) -> int:
    """Call a user's function. Returns how many results it left in the frame, or a negative code."""
    frame = target.frame
    if target.fault:
        return FAILED
    copy(values, frame.values)
    target.last_routine = routine.number
    frame.data, frame.count = routine.data, RAISED
    call(routine.fast, frame)
    if frame.count == RAISED:
        call(routine.python, frame)
    if frame.count < 0 and frame.count != UNDEFINED:
        target.fault = EXCEPTION
    return frame.count


@compiled
def _term(target: Target, routine: Routine, point: Point) -> float:
    count = invoke(target, routine, point.values)
    if count < 0 and count != UNDEFINED:
        return -math.inf
    value: float = math.nan if count < 0 else target.frame.results[0]
    for i in range(point.blobs.size):
        point.blobs[i] = target.frame.results[i + 1] if count == point.blobs.size + 1 else math.nan
    if not value < math.inf:  # far from the mass, +inf is an overflow like any other
        target.is_infinite = value == math.inf
        return math.nan
    return value


@compiled
def _is_beyond_limits(target: Target, position: Vector) -> bool:
    for i in range(target.bounded.size):
        if not target.limits[0, i] <= position[target.bounded[i]] <= target.limits[1, i]:
            return True
    return False


@compiled
def _is_known(target: Target, point: Point) -> bool:
    size = point.position.size
    for turn in range(len(target.known)):
        at, same = (target.known_at + turn) % len(target.known), 0
        row = target.known[at]
        while same < size and row[same] == point.position[same]:
            same += 1
        if same == size:
            point.log_prior, point.log_likelihood, target.known_at = row[size], row[size + 1], at
            copy(row[size + 2 :], point.blobs)
            return True
    return False


@compiled
def _call_model(target: Target, point: Point, with_gradient: bool) -> None:
    target.evaluations += 1
    if not with_gradient and _is_known(target, point):
        return
    point.log_prior = _term(target, target.gradient if with_gradient else target.prior, point)
    if point.log_prior > -math.inf:
        if with_gradient:
            derivatives = target.frame.results[1:]
            pull_back(
                target.spans,
                point.position,
                point.values,
                derivatives,
                target.jacobian_weight,
                point.gradient,
            )
        elif target.likelihood.fast:
            point.log_likelihood = _term(target, target.likelihood, point)


@compiled
def _compute(target: Target, point: Point, with_gradient: bool) -> float:
    """Fill in the point's terms, and return their sum: NaN where the density is undefined."""
    point.log_jacobian = constrain(target.spans, point.position, point.values)
    point.log_prior, point.log_likelihood, point.log_reference = -math.inf, 0.0, 0.0
    point.has_density, point.has_gradient = True, with_gradient
    if point.log_jacobian == -math.inf:
        return -math.inf
    if target.extrapolator and _is_beyond_limits(target, point.position):
        copy_point(point, target.outer)
        call(target.extrapolator, target.frame)
        copy_point(target.outer, point)
    else:
        _call_model(target, point, with_gradient)
    for i in range(target.reference_mean.size):
        scale = target.reference_scale[i]
        deviation = (point.position[i] - target.reference_mean[i]) / scale
        point.log_reference -= 0.5 * deviation**2 + math.log(scale * math.sqrt(2 * math.pi))
    return point.log_prior + point.log_likelihood


@compiled
def _borders_the_mass(target: Target, point: Point) -> bool:
    """Bisect from an undefined point toward the current one: is the density at the edge high?"""
    probe, inside, outside = target.probe, 0.0, 1.0
    for i in range(point.position.size):
        if not abs(point.position[i]) < math.inf:
            return False
    while outside - inside > RESOLUTION * outside and outside > 1e-300:
        middle = (inside + outside) / 2
        for i in range(probe.position.size):
            start = target.current.position[i]
            probe.position[i] = start + middle * (point.position[i] - start)
        for span in target.spans:
            if span.kind == INTEGER:
                for i in range(span.position_start, span.position_start + span.capacity):
                    probe.position[i] = math.floor(probe.position[i] + 0.5)
        total = _compute(target, probe, False)
        if math.isnan(total):
            outside = middle
        elif total + target.jacobian_weight * probe.log_jacobian < target.floor:
            return False
        else:
            inside = middle
    copy(point.values, target.frame.values)
    return True


@entry
def evaluator(target: Target, point: Point, with_gradient: int) -> float:
    if math.isnan(_compute(target, point, with_gradient != 0)):
        target.undefined += 1
        is_held = target.floor < math.inf and (target.is_infinite or not target.may_be_cut)
        if is_held and _borders_the_mass(target, point) and not target.fault:
            target.fault = INFINITE if target.is_infinite else 0 if target.may_be_cut else CUT
    return log_density(target, point)


@compiled
def evaluate(target: Target, point: Point, with_gradient: bool) -> float:
    """The log-density at `point.position`; -inf where it is undefined."""
    return call(target.evaluator, target, point, int(with_gradient))


@compiled
def set_position(target: Target, point: Point) -> bool:
    for span in target.spans:  # noqa: SIM110  (Numba has no generators here)
        if not unconstrain(span, point.values, point.position):
            return False
    return True


@compiled
def realign(target: Target) -> None:
    """Move values that a Gibbs draw has left on a bound just inside it, or refuse them."""
    if set_position(target, target.current):
        constrain(target.spans, target.current.position, target.current.values)
    else:
        target.fault = IMPOSSIBLE_DRAW


@compiled
def catch_up(target: Target) -> None:
    """Compute the position and density, if a Gibbs draw has changed the values."""
    if not target.current.has_density:
        is_inside = set_position(target, target.current)
        if not (is_inside and evaluate(target, target.current, False) > -math.inf):
            target.fault = target.fault or IMPOSSIBLE_DRAW


@compiled
def current_density(target: Target) -> float:
    return log_density(target, target.current)


@compiled
def metropolis_test(target: Target, log_ratio: float) -> float:
    """Move to the proposal with probability min(1, ratio), and return that probability."""
    if not log_ratio > -math.inf:
        return 0.0
    probability = math.exp(log_ratio) if log_ratio < 0 else 1.0
    if target.rng.random() < probability:
        copy_point(target.proposal, target.current)
    return probability
