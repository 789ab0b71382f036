"""Uphill by BFGS, on scales that the density itself shows.

The inverse Hessian is kept as a factor and differences are taken along its columns, so units do
not matter. Where the steps stall, as at a wall or a kink, the scales are found afresh.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from samplers.adaptation.batches import Job, Space
from samplers.arrays import Matrix, Vector

BRACKETINGS = 12  # each by up to a factor of 100, which spans any units in use
STALL = 5  # steps over which a gain is measured, since BFGS spends a few on each turn
STRIDE = 5.0  # in a log or a logit: past a bound's reach the density is a line, and BFGS is lost
PAST = 10.0  # in log mass: more than the noise of BFGS's volume from step to step


class Place(NamedTuple):
    position: Vector
    log_density: float
    factor: Matrix  # of a covariance over the moving coordinates


def laplace_mass(place: Place) -> float:
    volume = np.linalg.slogdet(np.sqrt(2 * np.pi) * place.factor)[1]
    return float(place.log_density + volume)


class Path:
    """Where an ascent first passed the mass, before it went on into a funnel (cf. Pathfinder)."""

    def __init__(self, start: Place) -> None:
        self.heaviest, self._log_mass, self._is_past = start, -np.inf, False

    def add(self, place: Place) -> None:
        if not self._is_past:
            log_mass = laplace_mass(place)
            self._is_past = log_mass < self._log_mass - PAST
            if log_mass > self._log_mass:
                self.heaviest, self._log_mass = place, log_mass


class Axes(NamedTuple):
    widths: Vector  # steps over which the log-density bends by about a half
    rises: Matrix  # of the log-density, one such step up and one down each axis

    @property
    def open_sides(self) -> Vector:
        """1 or -1 where a wall closes the other side, and 0 elsewhere."""
        return np.asarray([1, -1] @ (self.rises > -np.inf))


def bracket(space: Space, position: Vector, log_density: float) -> Job[Axes]:
    sizes = np.abs(position[space.moving])
    steps, axes = 1e-3 * np.where(sizes > 0, sizes, 1), np.arange(space.size)
    found = Axes(steps.copy(), np.zeros((2, space.size)))
    short, long = np.zeros(space.size), np.full(space.size, np.inf)
    for _ in range(BRACKETINGS):
        shifts = np.diag(steps)[axes]
        ends = yield from space.log_densities(space.moved(position, np.vstack([shifts, -shifts])))
        rises = ends.reshape(2, -1) - log_density
        bend = np.where(rises.min(axis=0) > -np.inf, rises.mean(axis=0), rises.max(axis=0))
        growth = np.clip(np.sqrt(0.5 / np.abs(bend)), 0.01, 100)
        fits = (growth > 0.5) | (short[axes] == 0)
        found.widths[axes[fits]], found.rises[:, axes[fits]] = steps[axes[fits]], rises[:, fits]
        short[axes] = np.where(growth > 1, steps[axes], short[axes])
        long[axes] = np.where(growth < 1, steps[axes], long[axes])
        steps[axes] *= growth
        steps = np.where((steps > 1.3 * short) & (steps < long / 1.3), steps, np.sqrt(short * long))
        axes = axes[(np.abs(np.log2(growth)) > 1) & (long[axes] > 2 * short[axes])]
        if not axes.size:
            break
    return found


def difference_step(space: Space, place: Place) -> Job[float]:
    """In units of the factor: long enough that the density's roughness does not swamp a slope."""
    shifts = 1e-4 * space.rng.standard_normal((3, space.size)) @ place.factor.T
    ends = yield from space.log_densities(space.moved(place.position, np.vstack([shifts, -shifts])))
    noise = np.nan_to_num(np.abs(ends.reshape(2, -1).mean(axis=0) - place.log_density), posinf=0)
    return float(np.clip(3 * np.sqrt(noise.mean()), 1e-4, 0.5))


def best_integers(space: Space, position: Vector, log_density: float) -> Job[tuple[Vector, float]]:
    """The best step, of any length, of each Integer in turn that is not itself a length."""
    layout = space.program.layout
    for name, slot in layout.slots.items():
        if name in layout.continuous or name in layout.counts:
            continue
        for at, reach in zip(layout.in_use(position, [name]), slot.high - slot.low, strict=False):
            steps, before = np.outer(2 ** np.arange(int(reach).bit_length()), [1, -1]), -np.inf
            while steps.size and log_density > before:
                trials, before = np.repeat(position[None], steps.size, axis=0), log_density
                trials[:, at] += steps.ravel()
                log_densities = yield from space.log_densities(trials)
                if log_densities.max() > log_density:
                    position, log_density = (
                        trials[log_densities.argmax()],
                        float(log_densities.max()),
                    )
    return position, log_density


def _updated(factor: Matrix, slope: Vector, step: Vector, change: Vector) -> tuple[Matrix, Vector]:
    """BFGS in product form: factor <- factor (I + step turn'). The slope is along its columns."""
    curvature = step @ change
    if not curvature > 1e-10 * (step @ (slope + change)):
        return factor, slope
    turn = step / np.sqrt(curvature * (step @ step)) - change / curvature
    return factor + np.outer(factor @ step, turn), slope + turn * (step @ slope)


class Step(NamedTuple):
    length: float = 0.0
    log_density: float = -np.inf
    gradient: Vector | None = None
    is_blocked: bool = False  # a wall ended it


class Ascent:
    def __init__(
        self,
        space: Space,
        difference: float,
        tolerance: float = 0.02,  # in log-density: within a fifth of a standard deviation
        is_futile: Callable[[Place, float], bool] = lambda _place, _gain: False,
    ) -> None:
        """`is_futile` is asked after each step, with the gain of the latest few."""
        self.space, self.difference, self.tolerance = space, difference, tolerance
        self.is_futile, self.unfinished = is_futile, 0

    def run(self, start: Place, path: Path | None = None) -> Job[Place | None]:
        """The top, or None if the ascent was dropped."""
        position, log_density, factor = start
        slope, log_densities, calm, walls = (yield from self._slope(start)), [log_density], 0, 0
        stalled = start._replace(log_density=-np.inf)
        for _ in range(80 + 4 * self.space.size):  # BFGS needs a step or two for each dimension
            step = yield from self._along(Place(position, log_density, factor), slope)
            if step.length:
                taken, log_density = step.length * slope, step.log_density
                position = self.space.moved(position, (factor @ taken)[None])[0]
            log_densities.append(log_density)
            gain = log_density - log_densities[-STALL - 1] if len(log_densities) > STALL else np.inf
            if self.is_futile(Place(position, log_density, factor), gain):
                return None
            if path:
                path.add(Place(position, log_density, factor))
            if step.length:
                after = yield from self._slope(Place(position, log_density, factor), step.gradient)
                factor, slope = _updated(factor, after, taken, slope - after)
            calm, walls = (
                (calm + 1) * bool(slope @ slope < self.tolerance),
                (walls + 1) * step.is_blocked,
            )
            if step.length and gain > self.tolerance and calm < 2 and walls < 2:
                continue
            position, log_density = yield from best_integers(self.space, position, log_density)
            if not log_density > stalled.log_density + 10 * self.tolerance:
                return Place(position, log_density, stalled.factor)
            if calm and log_density == log_densities[-1] and stalled.log_density == -np.inf:
                return Place(position, log_density, factor)
            axes = yield from bracket(self.space, position, log_density)
            # It goes on along the walls, with the axes that lead into them held.
            is_held = (axes.rises.min(axis=0) == -np.inf) & (axes.rises.max(axis=0) < 0)
            is_smooth = calm and not is_held.any() and np.all(np.any(factor, axis=0))
            stalled = Place(position, log_density, factor if is_smooth else np.diag(axes.widths))
            up, down = np.where(axes.rises > -np.inf, axes.rises, -axes.rises[::-1])
            factor, slope = np.diag(axes.widths * ~is_held), np.where(is_held, 0, (up - down) / 2)
            log_densities, calm, walls = [log_density], 0, 0
        self.unfinished += 1
        return Place(
            position, log_density, factor if np.any(factor, axis=0).all() else stalled.factor
        )

    def _slope(self, place: Place, gradient: Vector | None = None) -> Job[Vector]:
        """Along the factor's columns."""
        space, (position, log_density, factor) = self.space, place
        if space.has_gradient:
            if gradient is None:
                gradient = (yield from space.values(position[None], True))[1][0]
            return np.nan_to_num(gradient @ factor, posinf=0, neginf=0)
        step, slope = max(self.difference, 1e-8 * abs(log_density) ** 0.5), np.zeros(space.size)
        columns = np.flatnonzero(np.any(factor, axis=0))
        for signed in (step, -step):
            ends = yield from space.log_densities(space.moved(position, signed * factor.T[columns]))
            # The columns bend by about a half, and so bias a forward difference by half its step.
            slope[columns] = np.where(ends > -np.inf, (ends - log_density) / signed + signed / 2, 0)
            columns = columns[ends == -np.inf]
        return slope

    def _along(self, place: Place, slope: Vector) -> Job[Step]:
        """A step that gains a fair part of what the slope promises."""
        space, promise = self.space, float(slope @ slope)
        best, length, limit, is_blocked = Step(log_density=place.log_density), 1.0, np.inf, False
        shift = place.factor @ slope
        longest = STRIDE / np.abs(shift[space.is_logarithm]).max(initial=0)
        for _ in range(40 if 0 < promise < np.inf else 0):
            length = min(length, longest)
            trial = space.moved(place.position, length * shift[None])
            (log_density,), (gradient,) = yield from space.values(trial, space.has_gradient)
            share = (log_density - place.log_density) / (length * promise)
            if log_density > best.log_density:
                best = Step(length, log_density, gradient if space.has_gradient else None)
                if share < 0.7 or length == longest:
                    return best
                length = min(
                    length * np.clip(0.5 / max(1 - share, 0.01), 2, 8), (length + limit) / 2
                )
                if limit < 2.5 * best.length:
                    break
                continue
            limit, is_blocked = length, log_density == -np.inf
            if best.length or length * promise < 0.1 * self.tolerance:
                break
            length *= max(0.5 / (1 - share), 0.1) if share > -np.inf else 0.2
        return best._replace(is_blocked=is_blocked)
