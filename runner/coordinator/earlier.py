"""An earlier run, from which a new one starts."""

import os
from typing import Any

import numpy as np

from runner.coordinator.ledger import published_phase
from runner.inputs.bundle import unpack
from runner.store.reader import open_sample
from runner.store.run import Run, sealed, unsealed
from samplers.adaptation.phase import Phase
from samplers.arrays import Matrix
from samplers.errors import InputError
from samplers.frontends import flat_options
from samplers.model.program import Program
from samplers.records import decode, encode

WALKERS = 16  # draws of each chain


def is_a_run(initial: Any) -> bool:
    return isinstance(initial, str | os.PathLike) or "run" in getattr(initial, "attrs", {})


def was_flat(run: Run) -> bool:
    return flat_options.is_given(unpack(run, run.latest_epoch().inputs).data)


def latest_draws(run: Run) -> Matrix:
    """Of its parameters alone, one a row."""
    sample = open_sample(run)
    is_own = np.repeat(
        [not v.derived for v in sample.posterior], [v.size for v in sample.posterior]
    )
    return np.concatenate(sample.rows(max(sample.draws - WALKERS, 0), sample.draws))[:, is_own]


def sampling_phase(run: Run, program: Program) -> Phase:
    stored = {v.name: v.shape for v in open_sample(run).posterior if not v.derived}
    present = {v.name: v.shape for v in program.variables if not v.derived}
    phase = published_phase(run)
    if list(stored.items()) != list(present.items()):
        raise InputError(
            f"A run can only start from one with the same parameters. {run.url} has {stored}, and "
            f"this model has {present}."
        )
    if not phase or phase.starts.shape[1] != program.layout.dimension:
        raise InputError(f"The parameters of {run.url} are of other kinds than this model's.")
    return phase


def keep(run: Run, token: str, phase: Phase) -> None:
    """Before the new run exists, so that it resumes without the earlier one."""
    run.bucket.put(f"earlier-{token}", sealed(encode(phase)))


def kept(run: Run) -> Phase | None:
    body = unsealed(run.bucket.get(f"earlier-{run.manifest().first.token}"))
    return decode(body, Phase) if body else None
