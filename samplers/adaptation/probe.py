"""Probes: short chains from fresh starts, which end on reaching the region that warm-up found.

They stand in for the search where it is not made, or cannot measure what it finds. A row is one
stage of one probe.
"""

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.phase import Phase
from samplers.adaptation.probing import PROBES, Ending
from samplers.adaptation.starts import at_initial
from samplers.adaptation.tasks import Tasks
from samplers.arrays import Vector
from samplers.chain.advancing import Chain
from samplers.kernels.sweep import EVALUATIONS, LP
from samplers.model.program import Program

MOST_ROWS = 32  # that a stretch keeps
STILL = 1e-3  # of the region's spread
STRETCHING = 0.3  # the next stretch, as a share of the steps so far


class Prober(Tasks):
    def __init__(self, program: Program, phase: Phase, seed: int, number: int) -> None:
        assert phase.probing
        self.probing = phase.probing
        own = replace(phase, tunings=self.probing.tunings, floor=np.inf)
        self.chain = Chain(program, own, seed, number)
        self._adaptation = self.chain.snapshot().adaptation
        super().__init__(self.chain.density, phase, seed, number)

    def _outcome(self, turn: int) -> Vector:
        density, travelling = self.density, self.probing.travelling
        if turn >= (len(travelling) or PROBES):
            return np.zeros(density.program.layout.dimension + 2)  # no ending
        density.at(travelling[turn].position if travelling else self._first_position(turn))
        self.chain.adapt_from(self._adaptation)
        ending, position = self._follow(), density.target.current.position.copy()
        return np.concatenate([[ending, density.at(position)], position])

    def _first_position(self, turn: int) -> Vector:
        """The first probes set out from the places that are known to need explaining."""
        found = self.phase.progress.found
        if turn < len(found):
            return np.asarray(found[turn])
        if turn == len(found) and self.density.program.initial:
            return at_initial(self.density, self.phase.starts[0])  # typical in all else
        # No wider than a chain's start: from farther out a hierarchical model is slow to return.
        return self._start(1.0 if turn % 5 else 0.0)

    def _follow(self) -> Ending:
        probing, region = self.probing, self.probing.region
        layout = self.density.program.layout
        steady = layout.steady_coordinates
        # Components are not compared, so it may be in the region and yet on its way far higher.
        least = 0.5 if layout.counts else 0.0
        steps, evaluations, used, is_home = 0, 0, 0.0, False
        start = self.density.target.current.position[steady]
        # A narrow peak may lie within the region, and then holds the probe nearly still.
        is_continuous = np.isin(steady, layout.coordinates(layout.continuous))
        needed, moved = STILL * region.spread * is_continuous, np.zeros(steady.size)
        while used < (least if is_home else 1):
            stretch = 2 + int(STRETCHING * steps)
            self.chain.sweeps.thin = thin = -(-stretch // MOST_ROWS)
            rows = self.chain.advance(stretch // thin)
            positions, log_densities = rows["positions"][:, steady], rows["statistics"][:, LP]
            steps += thin * len(log_densities)
            evaluations += int(rows["statistics"][:, EVALUATIONS].sum())
            used = max(steps / probing.steps, evaluations / probing.evaluations)
            moved = np.maximum(moved, np.abs(positions - start).max(axis=0))
            is_home = region.is_reached_by(positions, log_densities) and bool(
                np.all(moved >= needed)
            )
        self.density.target.evaluations = evaluations  # each row took the count over
        if is_home:
            return Ending.RETURNED
        return Ending.LOST if region.has_stranded(positions, log_densities) else Ending.OUTSIDE
