"""Whether a model is the one that drew a stored run. Draws of two models are never joined."""

import itertools

import numpy as np

from runner.coordinator.ledger import decision, published_phase
from runner.store.bucket import StoreError
from runner.store.reader import open_sample
from runner.store.run import Run
from samplers.chain.snapshot import generator_for
from samplers.errors import InputError, RunError
from samplers.kernels.density import Density
from samplers.model.program import Program

SPACED = 6  # draws compared in each of two chains, besides the extreme ones
THOROUGH = 150  # for a model that was passed again
EXTREME_COLUMNS = 4
TOLERANCE = 1e-6  # stored values pass through their transforms once more


def check_continuity(
    run: Run, program: Program, changes: list[str], *, thorough: bool = False
) -> None:
    try:
        with np.errstate(all="ignore"):
            difference = _first_difference(run, program, THOROUGH if thorough else SPACED)
    except StoreError:
        raise
    except RunError as error:
        difference = str(error)
    if difference:
        changed = f" Changed since the run began: {', '.join(changes)}." if changes else ""
        raise InputError(
            f"This is not the model that drew {run.url}. {difference}{changed} "
            "Start a new run for it."
        )


def _first_difference(run: Run, program: Program, count: int) -> str:
    density, layout = Density(program, generator_for(0)), program.layout
    manifest, moves = run.manifest(), [planned.label for planned in program.schedule.moves]
    stored = {variable.name: variable.shape for variable in manifest.variables}
    present = {variable.name: variable.shape for variable in program.variables}
    if list(stored.items()) != list(present.items()):
        return f"It has the quantities {present}, and the run has {stored}."
    if moves != manifest.moves:
        return f"It has the moves {moves}, and the run has {manifest.moves}."

    def moved(position: np.ndarray, was: float) -> str:
        now = density.at(position)
        if np.isclose(now, was, rtol=1e-9, atol=TOLERANCE):
            return ""
        point = layout.describe(density.target.current.values)
        return f"The log-density at {point} was {was:.10g} and is now {now:.10g}."

    if first := decision(run, 0):
        for position, was in zip(first.starts[:4], first.start_densities, strict=False):
            if difference := moved(position, was):
                return difference
    try:
        sample = open_sample(run)
    except InputError:
        return ""
    if layout.periodic.size and (phase := published_phase(run)):
        layout.place_seams(phase.seams)
    densities = sample.statistic("lp")[0, :2]
    spaced = np.linspace(0, sample.draws - 1, count).astype(int)
    blocks = sample.blocks(np.arange(min(sample.posterior_width, EXTREME_COLUMNS)))
    series = itertools.chain([densities], (column[:2] for block in blocks for column in block))
    extremes = [[*each.argmin(axis=1), *each.argmax(axis=1)] for each in series]
    draws = np.unique([*spaced, *np.ravel(extremes)])
    for draw in draws if program.stores_values else ():
        for row, was in zip(sample.rows(draw, draw + 1)[:2, 0], densities[:, draw], strict=True):
            values = program.values_from(row)
            position = density.position_of(values)
            if position is None:
                return f"The stored draw {layout.describe(values)} is outside its bounds."
            if not layout.is_beside_a_bound(position) and (difference := moved(position, was)):
                return difference
            again = density.stored_row_values(values[None])[0]
            again[again.size - program.blob_size :] = row[again.size - program.blob_size :]
            if not np.allclose(again, row, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True):
                return f"`derived` gives other values at {layout.describe(values)}."
    return ""
