"""Overdispersed starting points at which the density is finite."""

import numpy as np

from samplers.arrays import Vector
from samplers.density import Density
from samplers.errors import InputError, suggestion, users_traceback
from samplers.kernels.transforms import BOUNDED
from samplers.scope import call_for_dict

RADIUS = 2.0  # on the unconstrained scale, as in Stan
WIDE = 5.0  # times as far, for a quarter of the unbounded starts of the search
TRIES = 400


def draw_start(density: Density, rng: np.random.Generator, *, wide: bool = False) -> Vector:
    layout = density.program.layout
    for attempt in range(TRIES):
        # After plain tries: ever nearer to what `initial` gave, and in turn ever wider without it.
        late = max(attempt - 20, 0)
        position = rng.uniform(-RADIUS, RADIUS, layout.dimension)
        for slot in layout.slots.values():
            if slot.variable.integer:
                position[slot.coordinates] = rng.integers(slot.low, slot.high, endpoint=True)
            elif slot.kind == BOUNDED:
                unbounded = np.isinf(slot.low) & np.isinf(slot.high)
                reach = (WIDE if wide and not late else 1.0) * 10 ** (late % 8 - 2 if late else 0)
                position[slot.coordinates] *= np.where(
                    unbounded, reach, min(reach, 5) if late else 1
                )
        if density.program.initial:
            position = _near_initial(density, rng, position, 0.8**late)
        if density.at(position) > -np.inf:
            return position
    cause = (
        f"\nThe last error:\n{users_traceback(density.last_error)}" if density.last_error else ""
    )
    raise InputError(
        f"The density was -inf or undefined at all {TRIES} starting points tried, "
        f"{'around `initial`' if density.program.initial else 'near 0 and far from it'}; the last "
        f"was {layout.describe(density.values_of(position))}. Define `initial(rng)` to return a "
        f"dict of values at which it is finite.{cause}"
    )


def _near_initial(
    density: Density, rng: np.random.Generator, default: Vector, spread: float
) -> Vector:
    """What `initial` gives, moved at random wherever it gives the same value every time."""
    first, second = (_initial_position(density, rng, default) for _ in range(2))
    position = first + (first == second) * spread * rng.uniform(-RADIUS, RADIUS, first.size)
    for slot in density.program.layout.slots.values():
        if slot.variable.integer:
            scattered = (first == second)[slot.coordinates] & (spread == 1)
            position[slot.coordinates] = np.where(
                scattered, default[slot.coordinates], first[slot.coordinates]
            )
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
