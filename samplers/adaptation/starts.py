"""Overdispersed starting points at which the density is finite."""

import numpy as np

from samplers.arrays import Matrix, Vector
from samplers.errors import InputError, suggestion, users_traceback
from samplers.kernels.density import Density
from samplers.model.layout import Layout, Slot
from samplers.model.moves import Enumerate, Gibbs
from samplers.model.program import Program
from samplers.model.schedule import IntegerWalk
from samplers.model.scope import call_for_dict
from samplers.model.transforms import BOUNDED

RADIUS = 2.0  # on the unconstrained scale, as in Stan
WIDE = 5.0  # times as far, for some of the search's starts
INTEGER_REACH = 5000  # from the allowed value nearest 0
HUDDLED = 0.01  # two starts this close, as in emcee's tiny ball, count as one
TRIES = 400
MOST_GROUPS = 200  # of coordinates that are scattered; each costs a few evaluations
SHRINKS = 16


def draw_start(
    density: Density, rng: np.random.Generator, *, width: float = 0.0, end: int = 0
) -> Vector:
    """With a `width`, it is drawn that many times the usual radius around 0, not around `initial`.

    With `end` -1 or 1, the Integers that only the user's proposals move start at a bound.
    """
    program, layout = density.program, density.program.layout
    for attempt in range(TRIES):
        # After plain tries: ever nearer to what `initial` gave, and in turn ever wider without it.
        late = max(attempt - 20, 0)
        reach = 10.0 ** (late % 8 - 2) if late else width or 1.0
        position = anywhere(layout, rng, reach, min(reach, 5) if late else 1)
        if not (late or width):
            position = from_prior(program, rng, position[None])[0]
        for name in _proposed_integers(program) if end and attempt < 10 else ():
            low, high = _integer_range(layout.slots[name])
            position[layout.slots[name].coordinates] = low if end < 0 else high
        spread = 0.5 ** max(attempt % 100 - 2, 0) if program.initial else 1.0
        if program.initial:
            position = _near_initial(density, rng, position, spread)
        if density.at(position) > -np.inf:
            if program.initial and (width or spread < 1):
                return _scattered(density, rng, position, width)
            return position
    cause = (
        f"\nThe last error:\n{users_traceback(density.last_error)}" if density.last_error else ""
    )
    state = "+inf" if density.target.is_infinite else "-inf or undefined"
    raise InputError(
        f"The density was {state} at all {TRIES} starting points tried, "
        f"{'around `initial`' if density.program.initial else 'near 0 and far from it'}; the last "
        f"was {layout.describe(density.values_of(position))}. Define `initial(rng)` to return a "
        f"dict of values at which it is finite.{cause}"
    )


def from_prior(program: Program, rng: np.random.Generator, defaults: Matrix) -> Matrix:
    """These positions, with each parameter whose prior is known drawn from that."""
    if not program.draw_prior:
        return defaults
    density, positions = Density(program, rng), defaults.copy()
    for position, drawn in zip(positions, program.draw_prior(rng, len(defaults)), strict=True):
        values = np.where(np.isnan(drawn), density.values_of(position), drawn)
        if (located := density.position_of(values)) is not None:
            position[:] = located
    return positions


def guessed_factor(program: Program, position: Vector) -> Matrix | None:
    """Of the covariance that the user gave, for a position that has one coordinate a value."""
    if program.covariance is None:
        return None
    density = Density(program, np.random.default_rng(0))
    slopes, is_curved = np.ones(position.size), program.layout.curved
    with np.errstate(all="ignore"):
        changes = [density.values_of(position + step) for step in (-1e-4, 0, 1e-4)]
        slopes[is_curved] = (np.abs(np.diff(changes, axis=0)).min(axis=0) / 1e-4)[is_curved]
    # Beside a bound a standard deviation spans no more than a few units of the logarithm.
    sds = np.sqrt(np.diag(program.covariance))
    slopes[is_curved] = np.maximum(slopes, sds / 2)[is_curved]
    low, high = program.layout.natural_bounds
    slopes[np.isinf(low) & np.isfinite(high)] *= -1
    return np.asarray(np.linalg.cholesky(program.covariance) / slopes[:, None])


def at_initial(density: Density, start: Vector) -> Vector:
    """The start with just what `initial` gives, if the density is finite there."""
    if not density.program.initial:
        return start
    position = _initial_position(density, density.frame.rng, start)
    return position if density.at(position) > -np.inf else start


def given_starts(program: Program, rng: np.random.Generator, default: Vector, most: int) -> Matrix:
    """The distinct points that `initial` gives. The default fills in what it leaves out."""
    density, calls = Density(program, rng), range(most if program.initial else 0)
    starts = {(p := _initial_position(density, rng, default)).tobytes(): p for _ in calls}
    return np.reshape(list(starts.values()), (-1, default.size))


def _scattered(
    density: Density, rng: np.random.Generator, position: Vector, width: float
) -> Vector:
    """Move each coordinate by itself, so that tight bounds on one don't keep the others close.

    With a `width` it reaches the mirror image of `initial` too.
    """
    layout = density.program.layout
    reaches = np.full(layout.dimension, RADIUS * width)
    reaches[layout.curved] = RADIUS
    order = rng.permutation(layout.in_use(position, layout.continuous))
    for group in np.array_split(order, np.clip(order.size, 1, MOST_GROUPS)):
        here, trial = position[group], position.copy()
        reach = np.maximum(reaches[group], 1.5 * np.abs(here))
        low, high = (-reach, reach) if width else (here - RADIUS, here + RADIUS)
        for _ in range(SHRINKS):  # as a slice sampler does
            trial[group] = tried = rng.uniform(low, high)
            if density.at(trial) > -np.inf:
                position = trial
                break
            low, high = np.where(tried > here, low, tried), np.where(tried > here, tried, high)
    density.at(position)
    return position


def _integer_range(slot: Slot) -> tuple[Vector, Vector]:
    centre = np.clip(0, slot.low, slot.high)
    low = np.maximum(slot.low, centre - INTEGER_REACH)
    return low, np.minimum(slot.high, centre + INTEGER_REACH)


def anywhere(
    layout: Layout, rng: np.random.Generator, free: float = 1, bounded: float = 1
) -> Vector:
    position = rng.uniform(-RADIUS, RADIUS, layout.dimension)
    for slot in layout.slots.values():
        if slot.variable.integer:
            position[slot.coordinates] = rng.integers(*_integer_range(slot), endpoint=True)
        elif slot.kind == BOUNDED:
            unbounded = np.isinf(slot.low) & np.isinf(slot.high)
            position[slot.coordinates] *= np.where(unbounded, free, bounded)
    return position


def _proposed_integers(program: Program) -> list[str]:
    """Those that no move of ours, and no exact conditional, tries over their whole range."""
    moves = [planned.move for planned in program.schedule.moves]
    thorough = [move for move in moves if isinstance(move, Enumerate | IntegerWalk | Gibbs)]
    integers = (name for name, slot in program.layout.slots.items() if slot.variable.integer)
    return [name for name in integers if not any(name in move.updates for move in thorough)]


def resting_ranges(program: Program, starts: Matrix) -> dict[str, tuple[Vector, Vector]]:
    """The values that chains from these starts can only reach by moving in from every side."""
    ranges = {}
    for name in _proposed_integers(program):
        slot = program.layout.slots[name]
        low, high = starts[:, slot.coordinates].min(axis=0), starts[:, slot.coordinates].max(axis=0)
        ranges[name] = low + (low > slot.low), high - (high < slot.high)
    return ranges


def _near_initial(
    density: Density, rng: np.random.Generator, default: Vector, spread: float
) -> Vector:
    """What `initial` gives, moved at random wherever it gives the same value every time."""
    first, second = (_initial_position(density, rng, default) for _ in range(2))
    same = np.abs(first - second) < HUDDLED
    position = first + same * spread * rng.uniform(-RADIUS, RADIUS, first.size)
    for slot in density.program.layout.slots.values():
        if slot.variable.integer:
            at, bounded = slot.coordinates, slot.high - slot.low <= 2 * INTEGER_REACH
            scattered = np.where(bounded, default[at], np.rint(position[at]))
            position[at] = np.where(same[at] & (spread == 1), scattered, first[at])
    return np.asarray(position)


def _initial_position(density: Density, rng: np.random.Generator, default: Vector) -> Vector:
    program, layout = density.program, density.program.layout
    assert program.initial
    given = call_for_dict("initial", program.initial, program.data, rng=rng)
    position = default.copy()
    for name, value in given.items():
        if name not in layout.slots:
            raise InputError(f"`initial` gives {name!r}. {suggestion(name, layout.slots)}")
        if name in layout.counts:
            position[layout.slots[name].coordinates] = value
    values = density.values_of(position)
    for name, value in given.items():
        slot = layout.slots[name]
        shape = np.shape(layout.named(values)[name])
        try:
            flat = np.broadcast_to(np.asarray(value, dtype=float), shape).ravel()
        except ValueError:
            raise InputError(f"`initial` must give {name!r} numbers of shape {shape}.") from None
        values[slot.values][: flat.size] = flat
    located = density.position_of(values)
    if located is None:
        raise InputError(f"`initial` is outside the parameters' bounds: {layout.describe(values)}.")
    return located
