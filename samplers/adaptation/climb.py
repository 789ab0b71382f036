"""Uphill search by BFGS.

The inverse Hessian is kept as a factor and differences are taken along its columns, so scales
that differ by many orders do no harm. A climb that meets a wall of -inf goes on along it.
"""

from collections.abc import Sequence

import numpy as np

from samplers.adaptation.peaks import Peak
from samplers.arrays import Indices, Matrix, Vector
from samplers.kernels.density import Density

FLAT = 0.02  # a squared whitened slope below this is the top: within 0.15 sd of it
STALL = 6  # steps that together gain nothing
ROUNDS = 6
BRACKETINGS = 12  # each by up to a factor of 100
DIFFERENCE = 1e-4  # in standard deviations, once the factor is known


def _updated(factor: Matrix, slope: Vector, step: Vector, change: Vector) -> tuple[Matrix, Vector]:
    """BFGS in product form: factor <- factor (I + step turn'). The slope is along its columns."""
    curvature = step @ change
    turn = step / np.sqrt(curvature * (step @ step)) - change / curvature
    return factor + np.outer(factor @ step, turn), slope + turn * (step @ slope)


def _along_the_wall(factor: Matrix, slope: Vector, blocked: list[int]) -> tuple[Matrix, Vector]:
    """The covariance given that the blocked coordinates stay as they are."""
    across = np.linalg.qr(factor[blocked].T)[0]
    factor, slope = (each - each @ across @ across.T for each in (factor, slope))
    factor[blocked] = 0
    return factor, slope


class Climber:
    def __init__(self, density: Density, moving: Indices, difference: float = DIFFERENCE) -> None:
        self.density, self.moving, self.difference = density, moving, difference
        self.exact = density.program.has_gradient
        self.has_met_a_wall = False  # since this was last cleared

    def moved(self, position: Vector, shift: Vector) -> Vector:
        moved = position.copy()
        moved[self.moving] += shift
        return moved

    def height(self, position: Vector) -> float:
        value = self.density.at(position, gradient=self.exact)
        self.has_met_a_wall |= value == -np.inf
        return value

    def slope(self, position: Vector, height: float, factor: Matrix) -> Vector:
        """Along the factor's columns."""
        current = self.density.target.current
        if self.exact:
            if not np.array_equal(current.position, position):
                self.height(position)
            return np.asarray(current.gradient[self.moving] @ factor)
        step = max(self.difference, 1e-8 * abs(height) ** 0.5)
        slope = np.zeros(len(factor))
        for i, column in enumerate(factor.T):
            for signed in (step, -step):
                rise = self.height(self.moved(position, signed * column)) - height
                if rise > -np.inf:
                    slope[i] = rise / signed
                    break
        return slope

    def widths(self, position: Vector) -> Vector:
        """Along each axis, about the least distance over which the log-density bends by a half."""
        height = self.height(position)
        sizes = np.abs(position[self.moving])
        widths, most = 1e-4 * np.where(sizes > 0, sizes, 1), np.maximum(sizes, 1)
        for i, axis in enumerate(np.eye(self.moving.size)):
            for _ in range(BRACKETINGS):
                sides = [self.height(self.moved(position, s * widths[i] * axis)) for s in (-1, 1)]
                bend = abs(height - (np.mean(sides) if min(sides) > -np.inf else max(sides)))
                growth = float(np.clip(np.sqrt(0.5 / np.float64(bend)), 0.01, 100))
                widths[i] = min(growth * widths[i], most[i])
                if 1 / 3 < growth < 3 or widths[i] == most[i]:
                    break
        return widths

    def _along(
        self, position: Vector, height: float, shift: Vector, promise: float, distance: float
    ) -> tuple[float, float, float]:
        """A distance that gains a fair part of what the slope promises, and the height there.

        Last, the distance of a wall that stopped it while it was still rising, or inf.
        """
        wall = np.inf
        for _ in range(40):
            reached = self.height(self.moved(position, distance * shift))
            share = (reached - height) / (distance * promise)
            if share > 1e-4:
                break
            wall = distance if reached == -np.inf else np.inf
            distance *= max(0.5 / (1 - share), 0.1) if share > -np.inf else 0.2
        else:
            return 0.0, height, wall
        for _ in range(30):
            if share < 0.6:
                return distance, reached, np.inf
            if wall < 1.1 * distance:
                break
            growth = max(min(0.5 / (1 - share), 8), 2) if share < 1 else 8
            trial = min(growth * distance, (distance + wall) / 2)
            further = self.height(self.moved(position, trial * shift))
            if further == -np.inf:
                wall = trial
            elif further > reached:
                distance, reached = trial, further
                share = max((reached - height) / (distance * promise), 0)
            else:
                return distance, reached, np.inf
        return distance, reached, wall

    def _blocked(self, position: Vector, shift: Vector) -> list[int]:
        """The coordinates whose part of a shift leads into a wall by itself."""
        parts = enumerate(np.diag(shift))
        return [
            i for i, part in parts if part[i] and self.height(self.moved(position, part)) == -np.inf
        ]

    def _best_along(
        self, position: Vector, height: float, axis: Vector, step: float
    ) -> tuple[float, float]:
        """The distance to about the nearest top on a line, by parabolas, and the height there."""
        seen = {0.0: height}
        for distance in (step, -step):
            seen[distance] = self.height(self.moved(position, distance * axis))
        for _ in range(8):
            at, best = sorted(seen), max(seen, key=seen.__getitem__)
            middle = min(max(at.index(best), 1), len(at) - 2)
            a, b, c = at[middle - 1 : middle + 2]
            left, right = (seen[b] - seen[a]) / (b - a), (seen[c] - seen[b]) / (c - b)
            bend = (left - right) / (c - a)
            if 0 < bend < np.inf:
                top = (a + b + left / bend) / 2
                promised = seen[best] + bend * (top - best) ** 2
                if promised - seen[best] < 0.1:
                    break
                top = min(max(top, a - 4 * (c - a)), c + 4 * (c - a))
            elif best != b:
                top, promised = best + 2 * (best - b), np.inf
            else:
                break
            seen[top] = self.height(self.moved(position, top * axis))
            if abs(seen[top] - promised) < 0.1 * (promised - height) < np.inf:
                break
        best = max(seen, key=seen.__getitem__)
        return best, seen[best]

    def approach(self, position: Vector, known: Sequence[Peak]) -> Vector:
        """Climb along the first known peak's own axes in turn, while that goes well.

        They are conjugate wherever the density has that peak's shape, so in a regression one
        round ends at the top, from any scale: a fifth of what BFGS spends on differences.
        """
        guide, height = known[0], self.height(position)
        for _ in range(ROUNDS):
            gap = guide.log_density - height
            for number in range(self.moving.size)[::-1]:
                offsets = np.linalg.solve(guide.factor, (position - guide.position)[self.moving])
                axis, step = guide.factor[:, number], 1 + 0.15 * abs(offsets[number])
                distance, height = self._best_along(position, height, axis, step)
                position = self.moved(position, distance * axis)
                if self._peak_at(position, height, known):
                    return position
            if not 0 < guide.log_density - height < 0.7 * gap:
                break
        return position

    def unstuck(self, peak: Peak) -> Vector:
        """A clearly higher point along the coordinates, if BFGS stalled on a kink or a ridge."""
        position, height = peak.position, peak.log_density
        least = 1e-3 * np.maximum(np.abs(position[self.moving]), 1)
        for axis in np.diag(np.fmax(np.linalg.norm(peak.factor, axis=1), least)):
            distance, height = self._best_along(position, height, axis, 1.0)
            position = self.moved(position, distance * axis)
        return position if height > peak.log_density + 0.5 else peak.position

    def _peak_at(self, position: Vector, height: float, known: Sequence[Peak]) -> Peak | None:
        reach = 4.0 + 2 * self.moving.size
        return next((p for p in known if p.holds(position, height, self.moving, reach)), None)

    def climb(
        self,
        position: Vector,
        known: Sequence[Peak] = (),
        flat: float = FLAT,
        factor: Matrix | None = None,
    ) -> tuple[Peak, bool]:
        """The end of the search, and whether that is one of the known peaks."""
        size = self.moving.size
        if factor is None:
            factor = known[0].factor if known else np.eye(size)
        height = self.height(position)
        if peak := self._peak_at(position, height, known):
            return peak, True
        slope, calm, heights = self.slope(position, height, factor), 0, [height]
        unprojected, walls = None, 0
        for number in range(60 + 12 * size):
            promise = float(slope @ slope)
            calm = calm + 1 if promise < flat else 0
            if calm > 2 or not 0 < promise < np.inf:
                break
            first = min(1.0, 1 / np.linalg.norm(factor @ slope)) if number == 0 else 1.0
            distance, reached, wall = self._along(position, height, factor @ slope, promise, first)
            walls = walls + 1 if wall < np.inf else 0
            if walls > 1 and (blocked := self._blocked(position, 2 * wall * factor @ slope)):
                unprojected = factor if unprojected is None else unprojected
                (factor, slope), walls = _along_the_wall(factor, slope, blocked), 0
                continue
            if not distance:
                if walls == 1:
                    continue  # to meet it a second time
                break
            heights.append(reached)
            if len(heights) > STALL + 2 and reached - heights[-STALL] < flat:
                break  # crawling along a wall, or out along a tail
            step = distance * slope
            position, height = self.moved(position, factor @ step), reached
            if peak := self._peak_at(position, height, known):
                return peak, True
            new_slope = self.slope(position, height, factor)
            change, slope = slope - new_slope, new_slope
            if step @ change > 1e-10 * distance * promise:
                factor, slope = _updated(factor, slope, step, change)
        is_top, is_rough = bool(slope @ slope < 50 * FLAT), unprojected is not None or walls > 0
        factor = factor if unprojected is None else unprojected
        return Peak(position, height, factor, is_top or walls > 0, is_rough=is_rough), False

    def best_integers(self, position: Vector) -> Vector:
        """Greedy steps on each Integer that is no length, from long ones to short."""
        layout = self.density.program.layout
        names = [name for name in layout.slots if name not in (*layout.continuous, *layout.counts)]
        height = self.height(position) if names else 0.0
        for name in names:
            slot = layout.slots[name]
            for coordinate, reach in zip(
                layout.in_use(position, [name]), slot.high - slot.low, strict=False
            ):
                for step in np.outer(2 ** np.arange(int(reach).bit_length())[::-1], [1, -1]).flat:
                    trial = position.copy()
                    trial[coordinate] += step
                    if (reached := self.height(trial)) > height:
                        position, height = trial, reached
        return position
