"""Whether the values that an Integer seldom or never took can hold much mass.

Its conditional may rule a value out at every draw, while the other parameters would make room for
it if given time: an effect that is switched off lets its size roam the whole prior. So the Integer
is held at that value while they move. A value that is then left at once cannot hold much, or the
chains would have entered it. One that is not left is weighed.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from samplers.adaptation.region import Region
from samplers.arrays import Matrix, Vector
from samplers.chain.stages import Walker
from samplers.kernels.density import Density
from samplers.model.schedule import ENUMERATED_RANGE, default_stages

RARE = 0.05  # of the draws
SWEEPS = 6  # at a time, to settle and then to measure
SWEEP_COST = 8  # evaluations of a slice, for each coordinate
RETURNS = 300  # if it would have been left this often in the run, its share is under 1% (rule of 3)
NEGLIGIBLE = 5.0  # in log mass: also under 1%
MOST_SWEEPS = 600  # to settle, or to weigh it
AFFORDABLE = 0.1  # of the run's evaluations, which decides how many are held at once


class Untaken(NamedTuple):
    coordinate: int
    value: float
    taken: float  # the nearest usual value


class Doubt(NamedTuple):
    untaken: Untaken
    returns: float  # how often the run would have left it


def usual_values(draws: Matrix) -> Vector:
    """Brief visits to a value say nothing of how long a chain could stay there."""
    values, counts = np.unique(draws, return_counts=True)
    if values[-1] - values[0] < ENUMERATED_RANGE:
        return np.asarray(values[counts >= RARE * draws.size])
    return np.asarray(np.quantile(draws, [RARE / 2, 1 - RARE / 2], method="nearest"))


class IntegerValues:
    def __init__(self, density: Density, start: Vector, steps: int) -> None:
        """`start` is a typical point of a run that took this many steps in all."""
        self.density, self.start, self.steps = density, start, steps
        self.layout = layout = density.program.layout
        self.walker = Walker(density, default_stages(layout, layout.continuous))

    @property
    def evaluations(self) -> int:
        return self.walker.evaluations + self.density.target.evaluations

    def first_doubt(self, taken: Mapping[int, Vector], spent: int) -> Doubt | None:
        """`taken` has the usual values of each coordinate."""
        rounds = self._rounds(taken)
        cost = 3 * SWEEPS * SWEEP_COST * max(self._moving.size, 1)
        pieces = max(int(AFFORDABLE * spent / (cost * max(len(rounds), 1))), 1)
        for members in rounds:
            for group in (members[at::pieces] for at in range(min(pieces, len(members)))):
                for untaken, returns in self._not_left(group):
                    # With others held too, it may have been they that kept it there.
                    alone = list(self._not_left([untaken])) if len(group) > 1 else [(0, returns)]
                    if alone and not self._is_light(untaken):
                        return Doubt(untaken, alone[0][1])
        return None

    @property
    def _moving(self) -> Vector:
        steady = self.layout.steady_coordinates
        return np.intersect1d(self.layout.coordinates(self.layout.continuous), steady)

    def _rounds(self, taken: Mapping[int, Vector]) -> list[list[Untaken]]:
        """No coordinate comes twice in one round."""
        rounds: list[list[Untaken]] = [[] for _ in range(ENUMERATED_RANGE)]
        for slot in (slot for slot in self.layout.slots.values() if slot.variable.integer):
            for at, low, high in zip(slot.coordinates.tolist(), slot.low, slot.high, strict=True):
                if (seen := taken.get(at)) is None:
                    continue
                is_narrow = high - low < ENUMERATED_RANGE
                tried = np.arange(low, high + 1) if is_narrow else [seen[0] - 1, seen[-1] + 1]
                values = (value for value in tried if low <= value <= high and value not in seen)
                for members, value in zip(rounds, values, strict=False):
                    members.append(Untaken(at, value, seen[np.abs(seen - value).argmin()]))
        return [members for members in rounds if members]

    def _holding(self, group: list[Untaken]) -> tuple[Vector, list[Untaken]]:
        """The start with as many of these values as are possible there."""
        position, held = self.start.copy(), list[Untaken]()
        for untaken in group:
            trial = position.copy()
            trial[untaken.coordinate] = untaken.value
            if self.density.at(trial) > -np.inf:
                position, held = trial, [*held, untaken]
        return position, held

    def _walk(self, position: Vector, sweeps: int) -> Iterator[tuple[Vector, float]]:
        """The draws once the log-density has stopped rising, with their log-densities."""
        log_density = self.density.at(position)
        for _ in range(MOST_SWEEPS // SWEEPS):
            before, log_density = log_density, self.density.at(self.walker.walk(SWEEPS))
            if log_density < before + 1:
                break
        position = self.density.target.current.position.copy()
        for _ in range(sweeps):
            self.density.at(position)
            position = self.walker.walk()
            yield position, self.density.at(position)

    def _not_left(self, group: list[Untaken]) -> Iterator[tuple[Untaken, float]]:
        start, held = self._holding(group)
        chances, needed = np.zeros(len(held)), RETURNS / self.steps
        for position, log_density in self._walk(start, SWEEPS) if held else ():
            for at in np.flatnonzero(chances < needed):
                back = position.copy()
                back[held[at].coordinate] = held[at].taken
                chances[at] += np.exp(min(self.density.at(back) - log_density, 0)) / SWEEPS
        return (
            (untaken, chance * self.steps)
            for untaken, chance in zip(held, chances.tolist(), strict=True)
            if chance < needed
        )

    def _is_light(self, untaken: Untaken) -> bool:
        def draws(start: Vector) -> tuple[Matrix, Vector]:
            sweeps = min(40 + 4 * self._moving.size, MOST_SWEEPS)
            positions, log_densities = zip(*self._walk(start, sweeps), strict=True)
            return np.array(positions)[:, self._moving], np.array(log_densities)

        log_mass = Region.of(*draws(self.start)).log_mass_of(*draws(self._holding([untaken])[0]))
        return log_mass < -NEGLIGIBLE
