"""The search for the posterior's mass, as phases whose rows are peaks.

One scout climbs with nothing to guide it, and its peak is measured. The survey climbs from many
more starts, cheaply, since it has the best peak's curvature and stops on reaching a known peak.
After its first few climbs, and at its end, any new peak is measured.
"""

import math
from typing import Any

import numpy as np

from samplers.arrays import Indices, Vector
from samplers.density import Density
from samplers.errors import InputError
from samplers.phase import Phase, Rows, Snapshot, generator_for
from samplers.program import Program
from samplers.starts import draw_start
from samplers.tuning import rough
from samplers.tuning.climb import Climber
from samplers.tuning.laplace import measured
from samplers.tuning.peaks import Peak

STARTS = 49  # a basin that holds a tenth of the starts is missed once in 150 runs
# A row holds its evaluations, these, and then the peak's position and factor.
FACTS = {
    "log_density": float,
    "is_top": bool,
    "misfit": float,
    "is_measured": bool,
    "is_rough": bool,
}


def continuous_coordinates(program: Program) -> Indices:
    return program.layout.coordinates(program.layout.continuous)


class Searcher:
    """Has a Chain's interface. Each row has a generator of its own, so no state is carried."""

    def __init__(self, program: Program, phase: Phase, seed: int, number: int) -> None:
        self.phase, self.seed, self.number = phase, seed, number
        self.rows = 0
        self.density = Density(program, generator_for(seed))
        self.climber = Climber(self.density, continuous_coordinates(program))

    def begin(self, snapshot: Snapshot | None = None) -> "Searcher":
        self.rows = snapshot.rows if snapshot else 0
        return self

    def advance(self, count: int) -> Rows:
        with np.errstate(all="ignore"):
            rows = np.array([self._row(row) for row in range(self.rows, self.rows + count)])
        self.rows += count
        return {"peaks": rows}

    def snapshot(self) -> Snapshot:
        return Snapshot(rows=self.rows)

    def _row(self, row: int) -> Vector:
        phase, target = self.phase, self.density.target
        rng = self.density.frame.rng
        fresh = generator_for(self.seed, self.number, phase.index, row)
        rng.bit_generator.state = fresh.bit_generator.state
        target.evaluations, turn = 0, row * phase.chains + self.number
        waiting = [at for at, peak in enumerate(phase.peaks) if not peak.is_measured]
        if phase.kind == "measure" and turn < len(waiting):
            peak = self._measure(phase.peaks, waiting[turn], rng)
        elif phase.kind == "survey" or (phase.kind == "scout" and turn == 0):
            peak = self._climb(self._start(rng, phase.progress.climbs + turn))
        else:  # nothing is left for this chain to do
            peak = self._nothing()
        facts = [target.evaluations, *(getattr(peak, name) for name in FACTS)]
        return np.concatenate([facts, peak.position, peak.factor.ravel()])

    def _nothing(self) -> Peak:
        """It fills a row, and `distinct` drops it."""
        factor = np.full((self.climber.moving.size,) * 2, np.nan)
        return Peak(self.phase.starts[self.number], -np.inf, factor, is_top=False)

    def _measure(self, peaks: list[Peak], at: int, rng: np.random.Generator) -> Peak:
        """`peaks` has the highest first."""
        peak = peaks[at]
        earlier = [p for i, p in enumerate(peaks) if (p.is_sound if p.is_measured else i < at)]
        if rough.is_part_of(self.climber, peak, earlier):
            return self._nothing()
        if not peak.is_rough:
            self.climber.has_met_a_wall = False
            normal = measured(self.climber, peak, rng)
            if normal.is_sound or not self.climber.has_met_a_wall:
                return normal
        return rough.measured(self.climber, peak)

    def _start(self, rng: np.random.Generator, turn: int) -> Vector:
        try:
            if self.phase.kind == "survey":
                # Starts around `initial` say nothing of modes far from it.
                every = 3 if self.density.program.initial else 5
                return draw_start(self.density, rng, wide=turn % every == 0)
        except InputError:
            pass  # finite starts are rare in this model, and the chain's own is one
        return np.asarray(self.phase.starts[self.number])

    def _climb(self, position: Vector) -> Peak:
        if self.phase.peaks and self.phase.peaks[0].misfit < np.inf and not self.climber.exact:
            position = self.climber.approach(position, self.phase.peaks)
        factor, height = None, -np.inf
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
    table = rows["peaks"].swapaxes(0, 1).reshape(-1, rows["peaks"].shape[2])
    peaks = []
    for row in table:
        facts, position, factor = np.split(row[1:], [len(FACTS), len(FACTS) + dimension])
        named: Any = {name: kind(x) for (name, kind), x in zip(FACTS.items(), facts, strict=True)}
        square = factor.reshape(math.isqrt(factor.size), -1)
        peaks.append(Peak(position=position, factor=square, **named))
    return peaks, int(table[:, 0].sum())
