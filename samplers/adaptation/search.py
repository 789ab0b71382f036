"""The search for the posterior's mass, as phases whose rows are peaks.

One scout climbs from `initial` or from a chain's start, and its peak is measured. The survey climbs
from many more starts, cheaply, since it has the best peak's curvature and stops on reaching a known
peak. After its first few climbs, and at its end, any new peak is measured.
"""

import math
from typing import Any

import numpy as np

from samplers.adaptation import rough
from samplers.adaptation.climb import Climber
from samplers.adaptation.laplace import measured
from samplers.adaptation.peaks import Peak
from samplers.adaptation.phase import Phase
from samplers.adaptation.starts import WIDE, at_initial
from samplers.adaptation.tasks import Tasks, read_outcomes
from samplers.arrays import Indices, Matrix, Vector
from samplers.chain.snapshot import Rows, generator_for
from samplers.kernels.density import Density
from samplers.model.program import Program

STARTS = 49  # a basin that holds a tenth of the starts is missed once in 150 runs
NUDGE = 0.5  # widths: off a saddle that symmetry has put `initial` on, but not off a peak
# An outcome holds these, and then the peak's position and factor.
FACTS = {
    "log_density": float,
    "is_top": bool,
    "misfit": float,
    "is_measured": bool,
    "is_rough": bool,
}


def continuous_coordinates(program: Program) -> Indices:
    return program.layout.coordinates(program.layout.continuous)


class Searcher(Tasks):
    def __init__(self, program: Program, phase: Phase, seed: int, number: int) -> None:
        super().__init__(Density(program, generator_for(seed)), phase, seed, number)
        self.climber = Climber(self.density, continuous_coordinates(program))

    def _outcome(self, turn: int) -> Vector:
        phase = self.phase
        waiting = [at for at, peak in enumerate(phase.peaks) if not peak.is_measured]
        if phase.kind == "measure" and turn < len(waiting):
            peak = self._measure(phase.peaks, waiting[turn])
        elif phase.kind == "survey":
            # Starts around `initial` say nothing of modes far from it.
            every = 3 if self.density.program.initial else 5
            peak = self._climb(self._start(WIDE * ((phase.progress.climbs + turn) % every == 0)))
        elif phase.kind == "scout" and turn == 0:
            peak = self._scout(phase.starts[0])
        else:  # nothing is left for this chain to do
            peak = self._nothing()
        facts = [getattr(peak, name) for name in FACTS]
        return np.concatenate([facts, peak.position, peak.factor.ravel()])

    def _scout(self, start: Vector) -> Peak:
        """From `initial` itself and at its own scales, since it may lie on a narrow peak."""
        climber, position = self.climber, at_initial(self.density, start)
        if position is start:
            return self._climb(start)
        widths = climber.widths(position)
        noise = self.density.frame.rng.standard_normal(widths.size)
        nudged = climber.moved(position, NUDGE * widths * noise)
        return self._climb(
            nudged if climber.height(nudged) > -np.inf else position, np.diag(widths)
        )

    def _nothing(self) -> Peak:
        """It fills a row, and `distinct` drops it."""
        factor = np.full((self.climber.moving.size,) * 2, np.nan)
        return Peak(self.phase.starts[self.number], -np.inf, factor, is_top=False)

    def _measure(self, peaks: list[Peak], at: int) -> Peak:
        """`peaks` has the highest first."""
        peak = peaks[at]
        earlier = [p for i, p in enumerate(peaks) if (p.is_sound if p.is_measured else i < at)]
        if rough.is_part_of(self.climber, peak, earlier):
            return self._nothing()
        if not peak.is_rough:
            self.climber.has_met_a_wall = False
            normal = measured(self.climber, peak, self.density.frame.rng)
            if normal.is_sound or not self.climber.has_met_a_wall:
                return normal
        return rough.measured(self.climber, peak)

    def _climb(self, position: Vector, factor: Matrix | None = None) -> Peak:
        if self.phase.peaks and self.phase.peaks[0].misfit < np.inf and not self.climber.exact:
            position = self.climber.approach(position, self.phase.peaks)
        height = -np.inf
        for _ in range(5):
            peak, known = self.climber.climb(position, self.phase.peaks, factor=factor)
            if known:
                break
            position = self.climber.best_integers(self.climber.unstuck(peak))
            # A climb that has met a wall keeps to it, and a fresh one may leave it.
            may_leave = peak.is_rough and peak.log_density > height + 0.5
            if np.array_equal(position, peak.position) and not may_leave:
                break
            factor, height = peak.factor if may_leave else None, peak.log_density
        return peak


def read_peaks(rows: Rows, dimension: int) -> tuple[list[Peak], int]:
    """The peaks in the order of their turns, and the evaluations that they took."""
    outcomes, spent = read_outcomes(rows)
    peaks = []
    for outcome in outcomes:
        facts, position, factor = np.split(outcome, [len(FACTS), len(FACTS) + dimension])
        named: Any = {name: kind(x) for (name, kind), x in zip(FACTS.items(), facts, strict=True)}
        square = factor.reshape(math.isqrt(factor.size), -1)
        peaks.append(Peak(position=position, factor=square, **named))
    return peaks, spent
