"""Phases whose rows are not draws, but whole jobs that each set out from a start of their own."""

from typing import Self

import numpy as np

from samplers.adaptation.phase import Phase
from samplers.adaptation.starts import draw_start
from samplers.arrays import Matrix, Vector
from samplers.chain.snapshot import Rows, Snapshot, generator_for
from samplers.errors import InputError
from samplers.kernels.density import Density


class Tasks:
    """Has a Chain's interface. Each row has a generator of its own, so no state is carried."""

    def __init__(self, density: Density, phase: Phase, seed: int, number: int) -> None:
        self.density, self.phase, self.seed, self.number = density, phase, seed, number
        self.rows = 0

    def begin(self, snapshot: Snapshot | None = None) -> Self:
        self.rows = snapshot.rows if snapshot else 0
        return self

    def advance(self, count: int) -> Rows:
        with np.errstate(all="ignore"):
            rows = np.array([self._row(row) for row in range(self.rows, self.rows + count)])
        self.rows += count
        return {"outcomes": rows}

    def snapshot(self) -> Snapshot:
        return Snapshot(rows=self.rows)

    def _row(self, row: int) -> Vector:
        fresh = generator_for(self.seed, self.number, self.phase.index, row)
        self.density.frame.rng.bit_generator.state = fresh.bit_generator.state
        self.density.target.evaluations = 0
        outcome = self._outcome(row * self.phase.chains + self.number)
        return np.append(self.density.target.evaluations, outcome)

    def _outcome(self, turn: int) -> Vector:
        raise NotImplementedError

    def _start(self, width: float) -> Vector:
        try:
            return draw_start(self.density, self.density.frame.rng, width=width)
        except InputError:  # finite starts are rare in this model, and the chain's own is one
            return np.asarray(self.phase.starts[self.number])


def read_outcomes(rows: Rows) -> tuple[Matrix, int]:
    """In the order of their turns, and the evaluations that they took."""
    table = rows["outcomes"].swapaxes(0, 1).reshape(-1, rows["outcomes"].shape[2])
    return table[:, 1:], int(table[:, 0].sum())
