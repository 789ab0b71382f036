"""A schedule as compiled stages, and a light way to run some of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from samplers.arrays import Indices, Vector
from samplers.chain.coordinates import Coordinates
from samplers.chain.instruction import Tuned
from samplers.chain.steps import fixed_step, step_of
from samplers.kernels import sweep
from samplers.kernels.density import Density
from samplers.kernels.random_walk import directions_of
from samplers.kernels.slice import slice_sweep
from samplers.kernels.stage import Stage, Step
from samplers.kernels.sweep import STATISTICS, Sweeps
from samplers.kernels.tempering import Ladder
from samplers.model.moves import Block
from samplers.model.program import Program
from samplers.model.schedule import Planned


def step_label(program: Program, planned: Planned, name: str) -> str:
    """A tuned step's name, with its parameters unless it is the only move."""
    alone = len(program.schedule.moves) == 1
    return name if alone else name + planned.label[planned.label.index("(") :]


def stages_of(
    density: Density, schedule: list[list[Planned]], tunings: Sequence[Tuned]
) -> tuple[list[Stage], dict[str, Step]]:
    """Also the steps by label. Each block takes the next tuning."""
    stages, labelled, remaining = [], dict[str, Step](), iter(tunings)
    for alternatives in schedule:
        steps: dict[str, Step] = {}
        for planned in alternatives:
            if isinstance(planned.move, Block):
                for name, step in next(remaining).steps(density).items():
                    steps[step_label(density.program, planned, name)] = step
            else:
                steps[planned.label] = fixed_step(density, planned)
        for step in steps.values():
            step.share /= len(alternatives)
        stages.append(Stage(steps=list(steps.values())))
        labelled |= steps
    return stages, labelled


@dataclass
class _AlongAxes:
    uses_gradient: ClassVar[bool] = False
    coordinates: Indices

    def steps(self, density: Density) -> dict[str, Step]:
        scale = np.full(self.coordinates.size, 0.4)
        axes = directions_of(self.coordinates, Coordinates().compiled(), scale, np.zeros((0, 0)))
        return {"slice": step_of(slice_sweep, axes, step_size=5.0)}


def untuned_stages(density: Density, schedule: list[list[Planned]]) -> list[Stage]:
    """With slices for every block, which suit any scale and temperature."""
    blocks = (p.move for stage in schedule for p in stage if isinstance(p.move, Block))
    layout = density.program.layout
    slices = [_AlongAxes(layout.coordinates(list(block.updates))) for block in blocks]
    return stages_of(density, schedule, slices)[0]


def no_ladder() -> Ladder:
    nothing = np.zeros(0)
    return Ladder(powers=nothing, points=[], stages=[], from_reference=nothing, prior_only=[])


def sweeps_of(stages: list[Stage], ladder: Ladder, thin: int) -> Sweeps:
    """With no room for rows yet."""
    empty = np.zeros((0, 0))
    return Sweeps(
        stages=stages,
        steps=[step for stage in stages for step in stage.steps],
        ladder=ladder,
        thin=thin,
        values=empty,
        statistics=empty,
        acceptances=empty,
        positions=empty,
        gradients=empty,
        tilts=empty,
    )


class Walker:
    """Moves a density's current point, and keeps no history."""

    def __init__(self, density: Density, schedule: list[list[Planned]]) -> None:
        self.density, layout = density, density.program.layout
        self._sweeps = sweeps = sweeps_of(untuned_stages(density, schedule), no_ladder(), 1)
        sweeps.values = np.zeros((1, layout.size))
        sweeps.statistics = np.zeros((1, len(STATISTICS)))
        sweeps.acceptances = np.zeros((1, len(sweeps.steps)))
        self.evaluations = 0

    def walk(self, steps: int = 1) -> Vector:
        """Returns where it ends."""
        self._sweeps.thin = steps
        sweep.run(self.density.target, self._sweeps)
        self.density.raise_fault()
        self.evaluations += int(self._sweeps.statistics[0, sweep.EVALUATIONS])
        return self.density.target.current.position.copy()
