"""Single evaluations far and wide, and which of them are worth an ascent.

A thousand of them land in a basin of a hundredth of the volume, where the few dozen ascents that
cost as much would miss it.
"""

from collections.abc import Iterator

import numpy as np

from samplers.adaptation.ascent import Place
from samplers.adaptation.batches import Job, Space
from samplers.adaptation.modes import Mode
from samplers.adaptation.starts import RADIUS, WIDE, anywhere, from_prior
from samplers.arrays import Array, Matrix, Vector

SPREADS = 30  # standard deviations that the looks reach at least
RUNGS = 0.5 ** np.array([0, 1, 3, 6, 9])  # of the way out, at which a wall is sought
LARGEST_COMPONENT, MOST_COMPONENTS = 7, 4  # an orbit has seven parameters
MOST_COMPARED = 600  # the highest looks, among which neighbours are found


def boxes(space: Space, mode: Mode, has_own_scale: bool) -> Job[Array]:
    """A near and a far box, as their lower and upper corners.

    The near one is the range of default starts, or else has no unit and reaches the mode's mirror
    image. Where the user gave a start, both are cut to the walls along each axis.
    """
    centre, is_curved = mode.position[space.moving], space.is_curved
    own = np.maximum(1.5 * np.abs(centre), SPREADS * np.linalg.norm(mode.factor, axis=1))
    far = np.where(is_curved, np.abs(centre) + RADIUS, np.maximum(own, WIDE * RADIUS))
    near = np.minimum(own, far) if has_own_scale else np.full(space.size, RADIUS)
    corners = np.array([[-near, near], [-far, far]])
    if not space.program.initial:
        return corners
    ways = np.abs(np.array([[-np.minimum(own, far), np.minimum(own, far)], [-far, far]]) - centre)
    rungs = np.concatenate([ways[1] * RUNGS[:2, None, None], ways[0] * RUNGS[:, None, None]])
    is_open = yield from _are_open(space, mode, rungs)  # rung by side by axis
    reached = (rungs * is_open).max(axis=0)
    walls = np.where(rungs > reached, rungs, np.inf).min(axis=0)
    for _ in range(2):  # in many dimensions, a box a little too wide lies mostly outside
        middle = (reached + walls) / 2
        (is_open,) = yield from _are_open(space, mode, middle[None])
        reached, walls = np.where(is_open, middle, reached), np.where(is_open, walls, middle)
    return np.asarray(np.clip(corners, centre - walls[0], centre + walls[1]))


def _are_open(space: Space, mode: Mode, distances: Array) -> Job[Array]:
    """Whether the density is positive this far down and up each axis."""
    shifts = (distances * [[-1], [1]])[..., None] * np.eye(space.size)
    is_open, is_tried = np.zeros(distances.shape, dtype=bool), np.isfinite(distances)
    log_densities = yield from space.log_densities(space.moved(mode.position, shifts[is_tried]))
    is_open[is_tried] = log_densities > -np.inf
    return is_open


def scattered(space: Space, corners: Array, mode: Mode, count: int, is_informed: bool) -> Matrix:
    """Four in five fill the near box, and some of the rest vary only a few coordinates."""
    rng, size = space.rng, space.size
    positions = np.array([mode.position] * count)
    if not space.program.layout.is_continuous:
        positions = np.array([anywhere(space.program.layout, rng) for _ in range(count)])
    is_far = np.arange(count) >= 0.8 * count
    low, high = np.moveaxis(corners[is_far.astype(int)], 1, 0)
    values = low + (high - low) * _evenly(rng, count, size)
    is_partial = rng.random(count) < (0.5 if is_informed else 0.5 * is_far)
    is_kept = is_partial[:, None] & (rng.random((count, size)) > 1.5 / size)
    is_kept[np.arange(count), rng.integers(size, size=count)] = False
    positions[:, space.moving] = np.where(is_kept, mode.position[space.moving], values)
    if space.program.draw_prior:
        positions[~is_partial] = from_prior(space.program, rng, positions[~is_partial])
    return positions


def _evenly(rng: np.random.Generator, count: int, size: int) -> Matrix:
    """A shifted Kronecker sequence (Roberts 2018), which leaves smaller holes than chance does."""
    if size > 8:  # it has no edge there, and its first points are ill spread
        return rng.random((count, size))
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (size + 1))
    steps = ratio ** -np.arange(1.0, size + 1)
    return np.asarray((rng.random(size) + np.arange(count)[:, None] * steps) % 1)


def images(space: Space, mode: Mode, most: int) -> Matrix:
    """The mode with signs changed or labels swapped, as the usual symmetries would have it."""
    centre, size, rng = mode.position[space.moving], space.size, space.rng
    flips = [-centre, *(centre * (1 - 2 * np.eye(size)))]
    for pair in rng.permutation(np.transpose(np.triu_indices(size, 1)))[:size]:
        flips.append(np.where(np.isin(np.arange(size), pair), -centre, centre))
    swaps = list(_relabellings(size))
    values = flips[: most // 2]
    for at in rng.permutation(len(swaps))[: most - len(values)]:
        (first, gap), swapped = swaps[at], centre.copy()
        swapped[[*first, *(i + gap for i in first)]] = centre[[*(i + gap for i in first), *first]]
        values.append(swapped)
    return space.moved(mode.position, np.reshape(values, (-1, size)) - centre)


def _relabellings(size: int) -> Iterator[tuple[range, int]]:
    """The coordinates of one component, and how far on those of another lie."""
    for start in range(size):
        for length in range(1, min((size - start) // 2, LARGEST_COMPONENT) + 1):
            yield range(start, start + length), length  # component after component
        for components in range(2, MOST_COMPONENTS + 1):  # parameter after parameter
            for last in range(start + components, size - 1, components)[: LARGEST_COMPONENT - 1]:
                yield range(start, last + 1, components), 1


def promising(
    space: Space, positions: Matrix, log_densities: Vector, modes: list[Mode], unit: Vector
) -> list[Place]:
    """The looks, best first by turns for being least explained, most alone, and highest.

    The first finds what the known modes do not predict. The second finds the top of each basin,
    which is far from any better look (Preuss 2010).
    """
    order = np.argsort(-log_densities)[: np.sum(log_densities > -np.inf)]
    positions, log_densities = positions[order], log_densities[order]
    drops = np.array([mode.predicted_drops(space, positions) for mode in modes]) + space.size
    falls = np.array([mode.log_density for mode in modes])[:, None] - log_densities + space.size
    surprising = np.argsort(np.take_along_axis(falls / drops, drops.argmin(axis=0)[None], 0)[0])

    points = np.vstack([[mode.position for mode in modes], positions[:MOST_COMPARED]])
    points = (points - points[0])[:, space.moving] / unit
    squares = np.sum(points**2, axis=1)
    distances = squares[:, None] + squares - 2 * points @ points.T
    distances[np.triu_indices(len(points))] = np.inf
    isolated = np.argsort(-distances.min(axis=1)[len(modes) :])

    turns = np.column_stack(
        [surprising[: isolated.size], isolated, np.arange(isolated.size)]
    ).ravel()
    return [
        Place(positions[at], log_densities[at], modes[drops[:, at].argmin()].factor)
        for at in list(dict.fromkeys(turns.tolist()))[:100]
    ]
