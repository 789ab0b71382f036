"""A chain in one phase, as a pure function: (snapshot, n) -> (n rows, snapshot)."""

import copy
import itertools

import numpy as np

from samplers.arrays import Array, Vector, same_to_rounding
from samplers.chain.instruction import Instruction
from samplers.chain.snapshot import (
    Rows,
    Snapshot,
    generator_for,
    joined,
    proposal_generator,
    restore,
    words_of,
)
from samplers.chain.stages import no_ladder, stages_of, sweeps_of, untuned_stages
from samplers.errors import RunError
from samplers.kernels import sweep
from samplers.kernels.conversions import derive
from samplers.kernels.density import Density
from samplers.kernels.sweep import STATISTICS
from samplers.kernels.target import Point
from samplers.kernels.tempering import Ladder
from samplers.model.program import Program

GENERATED = 0  # ends the key of the stream that seeds generated quantities
AHEAD = 128  # steps whose proposals a vectorised density gets in one call
POINT_NUMBERS = ("log_jacobian", "log_prior", "log_likelihood", "log_reference", "has_gradient")


class Chain:
    def __init__(self, program: Program, phase: Instruction, seed: int, number: int) -> None:
        """Compiles what it needs, and calls nothing of the user's until `begin`."""
        self.phase, self.seed, self.number, self.rows = phase, seed, number, 0
        self.rng = generator_for(seed, number, phase.index)
        self.density = Density(program, self.rng)
        self.density.proposal_rng = proposal_generator(seed, number, phase.index)
        schedule = program.schedule.stages
        if phase.is_first_window:
            schedule = program.schedule.without_jumps()
        stages, self.steps = stages_of(self.density, schedule, phase.tunings)
        if phase.kind == "sampling":
            for step in self.steps.values():
                step.wanted_acceptance = 0.0
        self.ladder = self._ladder()
        self.points = [self.density.target.current, *self.ladder.points, *self.ladder.prior_only]
        self.sweeps = sweeps_of(stages, self.ladder, phase.thin)
        assert sweep.run.address and derive.address

    @np.errstate(all="ignore")
    def begin(self, snapshot: Snapshot | None = None) -> "Chain":
        if snapshot:
            self._restore(snapshot)
        else:
            self._start(self.number)
        target = self.density.target
        target.evaluations, target.undefined, target.floor = 0, 0, self.phase.floor
        return self

    def _ladder(self) -> Ladder:
        tempering = self.phase.tempering
        if not tempering:
            return no_ladder()
        target, rungs = self.density.target, tempering.powers.size
        target.reference_mean = tempering.reference_mean
        target.reference_scale = tempering.reference_scale
        return Ladder(
            powers=tempering.powers,
            points=[self.density.new_point() for _ in range(rungs)],
            stages=untuned_stages(self.density, self.density.program.schedule.hot_stages),
            from_reference=np.zeros(rungs),
            prior_only=[] if tempering.reference_mean.size else [self.density.new_point()],
        )

    def _start(self, number: int) -> None:
        if self.phase.tempering:
            starts = itertools.cycle(self.phase.tempering.starts[number])
            for point, position in zip(self.points[1:], starts, strict=False):
                self.density.at(position, point)
        self._reproduce(self.phase.starts[number], self.phase.start_densities[number])

    def _reproduce(self, position: Vector, stored: float) -> None:
        found = self.density.at(position)
        if not same_to_rounding(found, stored):
            point = self.density.program.layout.describe(self.density.target.current.values)
            raise RunError(f"The log-density at {point} was {stored} and is now {found}.")

    def _widths(self) -> dict[str, int]:
        layout, phase = self.density.program.layout, self.phase
        learns = phase.kind == "warmup" and any(tuning.uses_gradient for tuning in phase.tunings)
        return {
            "values": layout.size + self.density.program.blob_size,
            "statistics": len(STATISTICS),
            "acceptances": len(self.steps),
            "positions": layout.dimension if phase.kind != "sampling" or phase.modes else 0,
            "gradients": layout.dimension if learns else 0,
            "tilts": phase.tempering.powers.size + 2 if phase.tempering else 0,
        }

    def advance(self, count: int) -> Rows:
        if not (self.density.batched and self.phase.is_independent):
            return self._swept(count)
        # The batches begin at fixed rows, since a row's rounding may depend on its company.
        stretch, parts, goal = -(-AHEAD // self.phase.thin), [], self.rows + count
        while self.rows < goal:
            if not self.rows % stretch:
                with np.errstate(all="ignore"):
                    rng = copy.deepcopy(self.density.proposal_rng)
                    self.density.evaluate_ahead(self.phase.proposals(rng, stretch))
            parts.append(self._swept(min(stretch - self.rows % stretch, goal - self.rows)))
        return joined(parts)

    def _swept(self, count: int) -> Rows:
        rows = {name: np.empty((count, width)) for name, width in self._widths().items()}
        for name, array in rows.items():
            setattr(self.sweeps, name, array)
        with np.errstate(all="ignore"):
            sweep.run(self.density.target, self.sweeps)
            self.density.raise_fault()
            if self.phase.gives_draws:
                rows["values"] = self.density.stored_row_values(rows["values"], self._seeds(count))
        self.rows += count
        if self.phase.kind == "sampling":
            positions = rows.pop("positions")
            if self.phase.modes:
                rows["mode"] = self.phase.modes.nearest(positions)[:, None].astype(float)
        return rows

    def _seeds(self, count: int) -> Vector:
        """For the generated quantities of the next rows, whatever stretches those come in."""
        if not any(variable.generated for variable in self.density.program.derived):
            return np.zeros(0)
        stream = generator_for(self.seed, self.number, self.phase.index, GENERATED)
        stream.bit_generator.advance(self.rows)  # type: ignore[attr-defined]
        return np.floor(stream.random(count) * 2**32)

    def snapshot(self) -> Snapshot:
        return Snapshot(
            rows=self.rows,
            generator=words_of(self.rng),
            proposal_generator=words_of(self.density.proposal_rng),
            points=np.array([_packed(point) for point in self.points]),
            positions=np.array([point.position for point in self.points]),
            adaptation={
                label: (step.step_size, step.adaptations, step.mean_log_step_size)
                for label, step in self.steps.items()
            },
            counters=[self.ladder.sweeps, *self.ladder.from_reference.tolist()],
            log_weight=self.density.target.log_weight,
            known=self.density.target.known if self.density.batched else np.zeros((0, 0)),
        )

    def adapt_from(self, states: dict[str, tuple[float, int, float]]) -> None:
        for label, step in self.steps.items():
            step.step_size, step.adaptations, step.mean_log_step_size = states[label]

    def _restore(self, snapshot: Snapshot) -> None:
        self._reproduce(snapshot.positions[0], log_density_of(snapshot))
        self.rows = snapshot.rows
        restore(self.rng, snapshot.generator)
        restore(self.density.proposal_rng, snapshot.proposal_generator)
        # Snapshots of 0.1.0 have no chain on the prior alone, and any point will do to start it.
        saved = itertools.cycle(zip(snapshot.positions, snapshot.points, strict=True))
        for point, (position, packed) in zip(self.points, saved, strict=False):
            point.position[:], point.has_density = position, True
            ends = np.cumsum([len(POINT_NUMBERS), point.values.size, point.gradient.size])
            numbers, point.values[:], point.gradient[:], point.blobs[:] = np.split(packed, ends)
            for name, number in zip(POINT_NUMBERS, numbers, strict=True):
                setattr(point, name, number)
        self.adapt_from(snapshot.adaptation)
        self.ladder.sweeps, *self.ladder.from_reference[:] = snapshot.counters
        self.density.target.log_weight = snapshot.log_weight
        if snapshot.known.size:
            self.density.target.known = snapshot.known


def _packed(point: Point) -> Array:
    numbers = [getattr(point, name) for name in POINT_NUMBERS]
    return np.concatenate([numbers, point.values, point.gradient * point.has_gradient, point.blobs])


def log_density_of(snapshot: Snapshot) -> float:
    log_jacobian, log_prior, log_likelihood = snapshot.points[0, :3]
    return float(log_prior + log_likelihood + log_jacobian)
