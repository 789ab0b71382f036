"""Beginning from where an earlier run's warm-up ended."""

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.families import Fitted
from samplers.adaptation.phase import Phase, Progress
from samplers.adaptation.search import Earlier
from samplers.adaptation.settings import Settings
from samplers.kernels.density import Density
from samplers.model.schedule import Automatic

FIRST_DRAWS = 90  # effective ones in the first window, which is then long enough to be the last


def inheriting(phase: Phase, earlier: Phase, density: Density, settings: Settings) -> Phase:
    """The first phase with that run's starts and tuning, if they are still possible."""
    program, starts = density.program, earlier.starts[: phase.chains]
    layout = program.layout
    if earlier.seams.size:  # they are placed anew, so its coordinates no longer hold
        layout.place_seams(earlier.seams)
        values = [density.values_of(start) for start in starts]
        layout.place_seams(phase.seams)
        starts = np.array([density.position_of(each) for each in values])
    densities = np.array([density.at(start) for start in starts])
    phase = replace(phase, evaluations=phase.evaluations + len(starts))
    if not (possible := np.flatnonzero(densities > -np.inf)).size:
        return replace(phase, notes=["The earlier run's draws are impossible now, and go unused."])
    turns = np.resize(possible, phase.chains)
    phase = replace(
        phase, starts=starts[turns], start_densities=densities[turns], is_inherited=True
    )
    blocks = program.schedule.blocks
    if earlier.seams.size or earlier.tempering or len(blocks) != len(earlier.tunings):
        return phase
    for block, tuning in zip(blocks, earlier.tunings, strict=True):
        wanted = settings.sampler if isinstance(block, Automatic) else block.sampler
        is_same = np.array_equal(
            np.sort(layout.coordinates(list(block.updates))), tuning.coordinates
        )
        if (
            not is_same
            or wanted not in ("auto", tuning.name)
            or tuning.uses_gradient > program.has_gradient
        ):
            return phase
    before = earlier.progress
    progress = Progress(
        inherited=before.best,
        has_funnel=before.has_funnel,
        budget=FIRST_DRAWS / before.best / phase.chains if before.best else 0.0,
        alternatives=[
            t
            for t in before.alternatives
            if settings.sampler == "auto" and t.uses_gradient <= program.has_gradient
        ],
    )
    return replace(phase, tunings=earlier.tunings, modes=earlier.modes, progress=progress)


def for_the_search(phase: Phase) -> Earlier | None:
    if not phase.is_inherited:
        return None
    fits = [t for t in phase.tunings if isinstance(t, Fitted)]
    is_whole = fits and fits[0].dimension == phase.starts.shape[1]
    return Earlier(fits[0] if is_whole else None, phase.modes)
