"""A top of the density, with the normal that fits around it and the mass that it seems to hold."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp

from samplers.adaptation import quadratic
from samplers.adaptation.ascent import Ascent, Place, bracket, laplace_mass
from samplers.adaptation.batches import Job, Space
from samplers.adaptation.mixture import Mixture, lightest_tails, triangular
from samplers.arrays import Array, Matrix, Vector
from samplers.chain.coordinates import Coordinates
from samplers.diagnostics.weights import tempered

FITS = 10
GROWTH = 4.0  # of an axis in one fit: a quadratic says little of what lies far beyond its points
SETTLED = 2.0  # an axis that changes by less is left to the importance weights
WALLED, CRAMPED = (
    0.2,
    0.35,
)  # the shares of draws beyond walls, and within them, that change the fit
VALLEY = 1.5  # in log-density: a chain crosses a shallower one with ease


class Mode(NamedTuple):
    position: Vector
    log_density: float
    factor: Matrix  # lower triangular
    log_mass: float
    misfit: float  # the median error of the normal at its own draws, in log-density

    @property
    def is_sound(self) -> bool:
        """A funnel's tip is nothing like a normal: it errs by more than its draws fall."""
        return self.misfit < 5 + 2 * len(self.factor) and bool(np.isfinite(self.log_mass))

    def predicted_drops(self, space: Space, positions: Matrix) -> Vector:
        offsets = (positions - self.position)[:, space.moving].T
        whitened = solve_triangular(self.factor, offsets, lower=True, check_finite=False)
        return np.asarray(0.5 * np.sum(whitened**2, axis=0))

    def holds(self, space: Space, place: Place) -> bool:
        """Whether it lies within this mode's bulk, at about the density expected there."""
        reach, drop = 4.0 + 2 * space.size, self.log_density - place.log_density
        if abs(drop) > 2 * reach or np.any(np.delete(place.position - self.position, space.moving)):
            return False
        predicted = self.predicted_drops(space, place.position[None])[0]
        # Only a little higher: the flank of a narrow peak looks just like a heavy tail.
        slack = 1 + self.misfit
        return bool(predicted < reach and predicted - slack < drop < 1.5 * predicted + slack)


def measured(ascent: Ascent, top: Place) -> Job[Mode | None]:
    """By fitting a quadratic to draws from the latest normal, until that hardly changes."""
    space, size = ascent.space, ascent.space.size
    count = 2 * size + 12 if space.has_gradient else int(1.6 * quadratic.unknowns(size)) + 12
    best, place, is_clear = None, top._replace(factor=triangular(top.factor)), False
    for _ in range(FITS):
        if not (np.all(np.diag(place.factor) > 0) and np.isfinite(place.factor).all()):
            break
        noise = space.rng.standard_normal((count, size))
        positions = space.moved(place.position, noise @ place.factor.T)
        log_densities, gradients = yield from space.values(positions, space.has_gradient)
        is_inside = (log_densities > -np.inf) & np.isfinite(gradients).all(axis=1)
        if is_inside.mean() < CRAMPED and not is_clear:
            place, is_clear = (yield from _clear_of_walls(space, place)), True
            continue
        if is_inside.sum() < 4:
            place = place._replace(factor=place.factor / 2)
            continue
        noise, log_densities = noise[is_inside], log_densities[is_inside]
        errors = log_densities - place.log_density + 0.5 * np.sum(noise**2, axis=1)
        # Until the fit has settled, the mass must not rest on the luck of one draw.
        excess = logsumexp(np.minimum(errors, np.quantile(errors, 0.9))) - np.log(count)
        misfit = float(np.median(np.abs(errors - min(np.median(errors), 0) / 2)))
        mode = Mode(*place, laplace_mass(place) + float(excess), misfit)
        best = mode if not best or mode.log_mass > best.log_mass - 1 else best
        # A quadratic errs more, the farther the density has fallen.
        weights = (size + 2 + log_densities.max() - log_densities) ** -4
        if space.has_gradient:
            fit = quadratic.from_gradients(noise, gradients[is_inside] @ place.factor, weights)
        else:
            fit = quadratic.from_log_densities(noise, log_densities - place.log_density, weights)
        if not np.isfinite(fit[1]).all():
            break
        values, vectors = np.linalg.eigh(fit[1])
        widths, slopes = np.minimum(np.abs(values) ** -0.5, GROWTH), fit[0] @ vectors
        before = place
        if is_inside.mean() > 1 - WALLED:
            place = yield from _stepped(ascent, place, vectors * widths, slopes * widths)
        else:
            widths = _walled_widths(widths, slopes, noise @ vectors, is_inside.mean())
            centre = tempered(errors, len(errors) / 3) @ positions[is_inside]
            place = yield from _moved(space, place, centre, place.factor @ (vectors * widths))
        is_settled = np.all(np.abs(np.log(widths)) < np.log(SETTLED)) and is_inside.mean() > CRAMPED
        if is_settled and place.log_density < before.log_density + 1:
            return Mode(*place, mode.log_mass, misfit)
    return best


def _clear_of_walls(space: Space, place: Place) -> Job[Place]:
    """One width from each wall that an axis meets."""
    axes = yield from bracket(space, place.position, place.log_density)
    centre = space.moved(place.position, (axes.open_sides * axes.widths)[None])[0]
    factor = np.diag(axes.widths * np.where(axes.open_sides, 0.6, 1))
    return (yield from _moved(space, place, centre, factor))


def _moved(space: Space, place: Place, centre: Vector, factor: Matrix) -> Job[Place]:
    """To this centre, unless it is beyond a wall."""
    place, (log_density,) = (
        place._replace(factor=triangular(factor)),
        (yield from space.log_densities(centre[None])),
    )
    return Place(centre, log_density, place.factor) if log_density > -np.inf else place


def _walled_widths(widths: Vector, slopes: Vector, inside: Matrix, share: float) -> Vector:
    """A slope into a wall confines as a curvature does, and so do walls on both sides."""
    widths = np.minimum(widths, 1 / np.abs(slopes))
    spreads = inside.std(axis=0)
    is_confined = (spreads < 1 - 1 / np.sqrt(len(inside))) | (share < CRAMPED)
    return np.asarray(np.where(is_confined, np.minimum(widths, np.maximum(spreads, 0.3)), widths))


def _stepped(ascent: Ascent, place: Place, axes: Matrix, slope: Vector) -> Job[Place]:
    """Toward the top of the quadratic, which has these whitened axes and this slope along them."""
    factor = triangular(place.factor @ axes)
    trials = ascent.space.moved(place.position, np.outer([1, 0.3], place.factor @ axes @ slope))
    log_densities = yield from ascent.space.log_densities(trials)
    if not log_densities.max() > place.log_density:
        return place._replace(factor=factor)
    higher = Place(trials[log_densities.argmax()], log_densities.max(), factor)
    if higher.log_density > place.log_density + 1:  # BFGS had stalled on a ridge, and can now go on
        higher = (yield from ascent.run(higher)) or higher
    return higher._replace(factor=factor)


def parted(space: Space, tops: list[Mode], learnt: Coordinates) -> Job[list[Mode]]:
    """Without those that are joined to an earlier one."""
    modes: list[Mode] = []
    for top in tops:
        if not (yield from _is_joined(space, top, modes, learnt)):
            modes.append(top)
    return modes


def _is_joined(space: Space, mode: Mode, others: list[Mode], learnt: Coordinates) -> Job[bool]:
    """Whether a line in the learnt coordinates leads to a near other, through no valley."""
    alike = [o for o in others if not np.any(np.delete(mode.position - o.position, space.moving))]
    alike.sort(key=lambda other: mode.predicted_drops(space, other.position[None])[0])
    if not (nearest := alike[:3]):
        return False
    start, *ends = learnt.points(np.array([each.position for each in (mode, *nearest)]))
    lines = [learnt.positions(np.linspace(start, end, 7)[1:-1]) for end in ends]
    lowest = (
        (yield from space.log_densities(np.concatenate(lines))).reshape(len(lines), -1).min(axis=1)
    )
    return bool(
        np.any(lowest > np.minimum(mode.log_density, [o.log_density for o in nearest]) - VALLEY)
    )


def as_mixture(space: Space, modes: list[Mode]) -> Mixture:
    masses: Array = np.array([mode.log_mass for mode in modes])
    means = np.array([mode.position[space.moving] for mode in modes])
    factors = np.array([mode.factor for mode in modes])
    return Mixture.of(np.exp(masses - masses.max()), means, factors, lightest_tails(space.size))
