"""The first window of warm-up, from what the search found."""

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.families import FAMILIES, MOST_DENSE, Guess, Slicing, Tuning
from samplers.adaptation.importance import HOPELESS
from samplers.adaptation.ladder import first_ladder
from samplers.adaptation.mixture import Mixture, triangular
from samplers.adaptation.phase import Phase, Progress
from samplers.adaptation.places import mode_places
from samplers.adaptation.search import Found
from samplers.adaptation.selection import entrants
from samplers.adaptation.settings import HOW_TO_GET_A_GRADIENT, Settings
from samplers.arrays import Matrix
from samplers.model.moves import Block
from samplers.model.program import Program
from samplers.model.schedule import Automatic

CLOSE = 0.7  # an efficiency that only a fit to the whole of each mode reaches


def first_window(program: Program, settings: Settings, phase: Phase, found: Found | None) -> Phase:
    """With nothing found, the chains go on from the phase's own starts."""
    starts, densities, notes = phase.starts, phase.start_densities, list(phase.notes)
    progress, modes = Progress(highest_density=phase.progress.highest_density, has_gaps=True), None
    if found:
        starts, densities = found.starts, found.start_densities
        progress = Progress(highest_density=found.highest_density, has_gaps=found.has_gaps)
        modes = found.mixture if program.layout.is_continuous else None
        notes += _described(program, found, modes, settings.explore == "off")
    groups = np.arange(len(starts)) % (settings.groups or len(starts))
    starts, densities = starts[groups], densities[groups]
    fields = [_field(program, settings, block, starts, found) for block in program.schedule.blocks]
    if not program.has_gradient and any(field[0].dimension > MOST_DENSE for field in fields):
        notes.append(f"With this many parameters a gradient is far faster. {HOW_TO_GET_A_GRADIENT}")
    tempering = None
    if settings.sampler == "tempering":
        means = modes.means if modes else starts
        scales = np.linalg.norm(modes.factors, axis=2) if modes else np.ones_like(starts)
        tempering = first_ladder(starts, *((None, None) if program.is_split else (means, scales)))
    if found and (learnt := found.learnt) and learnt.is_good and not tempering:
        is_used = len(program.schedule.moves) == 1 and fields and fields[0][0] is learnt.fit
        # A part of one mode that no proposal has reached would skew the shares of all.
        is_close = learnt.efficiency > CLOSE and not learnt.fit.learnt
        if is_used and (len(found.modes) == 1 or is_close):
            progress = replace(progress, learnt=learnt.efficiency)
    if found and _can_cross(program, found) and not progress.learnt:
        # The chains' own fit may look plain only because it has given up a mode.
        is_plain = found.learnt is not None and found.learnt.fit.is_plain
        progress = replace(progress, has_gaps=progress.has_gaps or not is_plain)
    alternatives = [alternative for field in fields for alternative in field[1:]]
    tunings, progress = [field[0] for field in fields], replace(progress, alternatives=alternatives)
    is_as_before = not found or (found.is_informed and len(found.modes) < 2 and not phase.modes)
    if phase.is_inherited and phase.tunings and is_as_before and not progress.learnt:
        tunings = phase.tunings
        progress = replace(
            phase.progress, highest_density=progress.highest_density, has_gaps=progress.has_gaps
        )
    return replace(
        phase,
        kind="warmup",
        is_inherited=False,
        starts=starts,
        start_densities=densities,
        tunings=tunings,
        modes=modes if found and _can_cross(program, found) else None,
        tempering=tempering,
        progress=progress,
        notes=notes,
    )


def _can_cross(program: Program, found: Found) -> bool:
    """Between several modes. If not, the chains start in each, and the verdict compares them."""
    is_fitted = found.learnt and (
        found.learnt.fit.acceptance > HOPELESS or not program.has_gradient
    )
    return bool(len(found.modes) > 1 and is_fitted)


def _field(
    program: Program, settings: Settings, block: Block, starts: Matrix, found: Found | None
) -> list[Tuning]:
    """The families that compete for a block; the first starts."""
    layout = program.layout
    coordinates = np.sort(layout.coordinates(list(block.updates)))
    if any(layout.slots[name].variable.count for name in block.updates):
        return [Slicing.along_axes(coordinates)]
    guess, is_whole = Guess(coordinates, starts.mean(axis=0)[coordinates]), False
    learnt, near_normal = None, False
    if found and found.modes:
        mode, is_whole = found.modes[0], coordinates.size == layout.dimension
        chosen = np.isin(layout.coordinates(layout.continuous), coordinates)
        guess = Guess(coordinates, mode.position[coordinates], triangular(mode.factor[chosen]))
        learnt = found.learnt if is_whole else None
        near_normal = learnt.is_good if learnt else mode.misfit < 3
    has_modes = bool(is_whole and found and _can_cross(program, found))
    names = [settings.sampler if isinstance(block, Automatic) else block.sampler]
    if names[0] not in FAMILIES:
        names = entrants(coordinates.size, program.has_gradient, near_normal, has_modes)
    if settings.sampler == "tempering":
        # A gradient gives the density whole, and the ladder needs its parts.
        names = entrants(coordinates.size, False, near_normal, has_modes)[:1]
    return [learnt.fit if learnt and n == "fitted" else FAMILIES[n].first(guess) for n in names]


def _described(program: Program, found: Found, modes: Mixture | None, is_off: bool) -> list[str]:
    effort = f"{found.looks:,} looks and {found.ascents:,} ascent{'s' * (found.ascents > 1)}"
    if not (modes and modes.weights.size > 1):
        skipped = "No other modes were looked for; see --explore."
        return [f"The search for other modes made {effort}."] if found.looks else [skipped] * is_off
    each = zip(modes.weights[:4], mode_places(program, modes), strict=False)
    shares = "; ".join(f"about {weight:.0%} of the mass near {place}" for weight, place in each)
    return [f"The search found {modes.weights.size} modes, in {effort}: {shares}."]
