"""Checks of a model for the errors that no diagnostic shows: a wrong move mixes just as well."""

from collections.abc import Iterator

import numpy as np

from samplers.adaptation.preflight import find_starts
from samplers.arrays import Matrix, Vector
from samplers.chain.compiling import compile_agreeing
from samplers.chain.snapshot import generator_for
from samplers.chain.stages import Walker
from samplers.checks import balance, derivatives, proposals
from samplers.checks.outcome import Outcome
from samplers.errors import InputError, RunError
from samplers.kernels.density import Density
from samplers.model.moves import OWN_MOVES, BirthDeath, SplitMerge
from samplers.model.program import Program
from samplers.model.schedule import default_stages

SETTLING = 100  # sweeps from a start to a typical point
BRIEF_SETTLING = 10  # where no move is to be tested there
SETTLING_STEPS = 20_000  # of single coordinates, at most


def _has_own_gradient(program: Program) -> bool:
    return program.has_gradient and program.functions["gradient"].is_translated


def has_checks(program: Program) -> bool:
    moves = (planned.move for planned in program.schedule.moves)
    return _has_own_gradient(program) or any(isinstance(move, OWN_MOVES) for move in moves)


def _direct_checks(density: Density, points: list[Vector]) -> Iterator[Outcome]:
    """Those that need no chain."""
    program = density.program
    if _has_own_gradient(program):
        yield derivatives.check_gradient(density, points)
    for planned in program.schedule.moves:
        if isinstance(planned.move, SplitMerge):
            yield from derivatives.check_split(density, planned, points)
        if isinstance(planned.move, BirthDeath | SplitMerge):
            yield proposals.check_log_q(density, planned, points[-1])


@np.errstate(all="ignore")
def check_cheaply(program: Program, starts: Matrix) -> int:
    """Refuse a model that fails a direct check. Returns the evaluations spent."""
    density = Density(program, generator_for(0))
    try:
        failed = [
            each for each in _direct_checks(density, list(starts[:2])) if each.passed is False
        ]
    except RunError as error:
        raise InputError(str(error)) from None
    if failed:
        raise InputError("\n".join(f"{each.subject}: {each.detail}" for each in failed))
    return density.target.evaluations


@np.errstate(all="ignore")
def check_thoroughly(program: Program, seed: int) -> list[Outcome]:
    starts, _ = find_starts(program, seed, 4)
    compile_agreeing(program, starts)
    density = Density(program, generator_for(seed, 4))
    outcomes = [Outcome("density", True, "It is finite at the starts, and repeats itself.")]
    moves = [planned for planned in program.schedule.moves if isinstance(planned.move, OWN_MOVES)]
    if not (moves or _has_own_gradient(program)):
        return outcomes
    density.at(starts[2])
    layout = program.layout
    sweeps = np.clip(SETTLING_STEPS // layout.dimension, 3, SETTLING if moves else BRIEF_SETTLING)
    typical = Walker(density, default_stages(layout, list(layout.slots))).walk(sweeps)
    outcomes += _direct_checks(density, [*starts[:2], typical])
    for number, planned in enumerate(moves):
        try:
            rng = generator_for(seed, 5, number)
            outcomes.append(balance.check_balance(Density(program, rng), planned, typical))
        except RunError as error:
            outcomes.append(Outcome(planned.label, False, str(error)))
    return outcomes
