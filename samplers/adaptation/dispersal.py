"""Starts that are spread wider than the posterior, so that chains which agree have had to move."""

import numpy as np

from samplers.adaptation.ascent import Place
from samplers.adaptation.batches import Job, Space, together
from samplers.adaptation.importance import Weighted
from samplers.adaptation.modes import Mode, as_mixture
from samplers.adaptation.starts import anywhere, from_prior
from samplers.arrays import Vector
from samplers.diagnostics.weights import resampled, tempered

OVERDISPERSION = 2.0


def on_modes(
    space: Space, modes: list[Mode], sample: Weighted | None, count: int
) -> Job[list[Place]]:
    """Well out on each mode in turn, the farthest apart first. Among these points, if given."""
    order, rest = modes[:1], modes[1:]
    while rest:
        rest.sort(key=lambda m: min(np.linalg.norm(m.position - o.position) for o in order))
        order.append(rest.pop())
    places = [Place(*order[turn % len(order)][:3]) for turn in range(count)]
    if sample:
        return [_among(space, sample, place, modes, _depth(space)) for place in places]
    return (yield from around(space, places, count))


def around(space: Space, places: list[Place], count: int) -> Job[list[Place]]:
    """Well out from each of these in turn."""
    turns = (places[turn % len(places)] for turn in range(count))
    jobs = (_toward(space, place, _around(space, place), 2 * _depth(space)) for place in turns)
    return (yield from together(jobs))


def _depth(space: Space) -> float:
    """Twice the mean fall of the log-density at such starts."""
    return OVERDISPERSION**2 * (space.size + 3)


def dispersed(space: Space, first: Place, count: int) -> Job[list[Place]]:
    """Around the first start if the user gave it, and otherwise anywhere."""
    program = space.program
    goals = [
        _around(space, first) if program.initial else anywhere(program.layout, space.rng)
        for _ in range(count)
    ]
    if not program.initial:
        goals = list(from_prior(program, space.rng, np.array(goals)))
    return (yield from together(_toward(space, first, goal, np.inf) for goal in goals))


def _among(space: Space, sample: Weighted, place: Place, modes: list[Mode], depth: float) -> Place:
    mixture = as_mixture(space, modes)
    is_own = mixture.nearest(sample.positions) == mixture.nearest(place.position[None])[0]
    logs = sample.log_densities / OVERDISPERSION**2 - sample.log_proposal
    is_own &= np.isfinite(logs) & (sample.log_densities > place.log_density - depth)
    if not is_own.any():
        return place
    at = np.flatnonzero(is_own)[resampled(tempered(logs[is_own], np.inf), 1, space.rng)[0]]
    return Place(sample.positions[at], sample.log_densities[at], place.factor)


def _around(space: Space, place: Place) -> Vector:
    noise = OVERDISPERSION * space.rng.standard_normal((1, space.size))
    return np.asarray(space.moved(place.position, noise @ place.factor.T)[0])


def _toward(space: Space, place: Place, goal: Vector, depth: float) -> Job[Place]:
    """As near the goal as the density allows, within this depth below the place."""
    shift = (goal - place.position)[None, space.moving]
    for share in (1, -1, 0.7, -0.7, 0.4, -0.4, 0.1, 0.01):
        position = goal[None] if share == 1 else space.moved(place.position, share * shift)
        if (
            log_density := (yield from space.log_densities(position))[0]
        ) > place.log_density - depth:
            return Place(position[0], log_density, place.factor)
    return place
