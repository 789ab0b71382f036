"""Sending out probes once warm-up has settled, and what follows from where they end."""

import enum

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.families import Fitted, Guess, Hamiltonian, NoUTurn, Slicing, Tuning
from samplers.adaptation.phase import Phase, Probe, Probing
from samplers.adaptation.places import describe_place
from samplers.adaptation.region import Region
from samplers.adaptation.settling import is_plain
from samplers.adaptation.tasks import read_outcomes
from samplers.adaptation.window import Window
from samplers.arrays import Array, Indices, Matrix
from samplers.chain.snapshot import Rows, generator_for
from samplers.kernels.density import Density
from samplers.model.program import Program

PROBES = 20
STAGE = 0.5  # of a chain's warm-up
IDLE_STAGES = 5  # after which a probe has settled apart
MOST_FINDS = 3
CLOSER = 0.85  # of its distance
DESCENT_DEPTH = 4  # short trajectories shed the energy of a far start soonest


class Ending(enum.IntEnum):
    RETURNED = 1
    LOST = 2  # where the mass is negligible
    OUTSIDE = 3


def are_needed(phase: Phase) -> bool:
    """Whether the chains, though they agree, may have missed or left a mode unnoticed."""
    progress = phase.progress
    if progress.has_probed or progress.finds >= MOST_FINDS or progress.apart or phase.tempering:
        return False
    # The draws are assigned to modes by normal approximations, which mislead where they fit ill.
    return progress.has_gaps or progress.has_funnel or bool(phase.modes and not is_plain(phase))


def sent_out(program: Program, sampling: Phase, window: Window) -> Phase:
    """The first stage, which comes before this phase."""
    probing = Probing(
        region=_region(program, window),
        tunings=[_local(tuning, window) for tuning in sampling.tunings],
        steps=STAGE * sampling.progress.steps,
        evaluations=max(STAGE * sampling.progress.evaluations / sampling.chains, 1),
        sampling_rows=sampling.rows,
        sampling_notes=sampling.notes,
    )
    rows, progress = -(-PROBES // sampling.chains), sampling.progress
    progress = replace(progress, has_probed=True)
    return replace(sampling, kind="probe", rows=rows, probing=probing, progress=progress, notes=[])


def with_finds_judged(program: Program, sampling: Phase, window: Window) -> Phase:
    """No more probes follow, so the verdict is told of a find that the chains have left."""
    progress, steady = sampling.progress, program.layout.steady_coordinates
    if not progress.found:
        return sampling
    region, density = _region(program, window), Density(program, generator_for(0))
    left = (
        position
        for position in progress.found
        if not region.is_reached_by(position[None, steady], np.array([density.at(position)]))
    )
    place = next((describe_place(program, position) for position in left), "")
    return replace(sampling, progress=replace(progress, unvisited=place))


def _region(program: Program, window: Window) -> Region:
    def pooled(draws: Array) -> Matrix:
        return np.concatenate(draws[..., program.layout.steady_coordinates])

    gradients = None if window.gradients is None else pooled(window.gradients)
    return Region.of(pooled(window.positions), window.log_densities.ravel(), gradients)


def _local(tuning: Tuning, window: Window) -> Tuning:
    if isinstance(tuning, Hamiltonian):
        local = NoUTurn.first(Guess(tuning.coordinates, np.zeros(0)))
        if tuning.learnt:  # far from the draws they mislead
            return replace(local.refitted(window.as_given()), depth=DESCENT_DEPTH)
        return replace(
            local,
            metric=tuning.metric,
            step_sizes={local.name: tuning.step_size},
            depth=DESCENT_DEPTH,
        )
    if isinstance(tuning, Fitted) or tuning.learnt:  # it would carry a probe to the known mode
        draws = np.concatenate(window.positions[..., tuning.coordinates])
        guess = Guess(tuning.coordinates, draws.mean(axis=0), np.diag(draws.std(axis=0) + 1e-300))
        return Slicing.first(guess).refitted(window.as_given())
    return tuning


def after_stage(program: Program, phase: Phase, rows: Rows, groups: int) -> Phase:
    """Another stage, or sampling, or a window of warm-up that has no length yet."""
    assert phase.probing
    outcomes, spent = read_outcomes(rows)
    probing = _moved_on(phase.probing, outcomes, program.layout.steady_coordinates)
    phase = replace(phase, index=phase.index + 1, evaluations=phase.evaluations + spent)
    if probing.travelling:
        return replace(phase, probing=probing, rows=-(-len(probing.travelling) // phase.chains))
    phase = replace(phase, probing=None, notes=[_tally(probing)])
    if probing.apart and groups == 1:
        place = describe_place(program, probing.apart[0].position)
        reason = f"A probe settled apart from the chain, near {place}. Run several chains."
        return replace(phase, kind="stopped", notes=[reason])
    if probing.apart:
        # Tuning may draw the chains back into one mode, so probes follow it again.
        found = _most_telling(probing.apart)[: groups // 2]
        positions = [probe.position for probe in found]
        progress = replace(phase.progress, finds=phase.progress.finds + 1, found=positions)
        phase = _with_chains_at(program, phase, found, groups)
        progress = replace(progress, has_probed=False)
        return replace(phase, kind="warmup", floor=np.inf, progress=progress)
    phase = replace(phase, progress=replace(phase.progress, found=[], unvisited=""))
    notes = phase.notes + probing.sampling_notes
    return replace(phase, kind="sampling", rows=probing.sampling_rows, notes=notes)


def _moved_on(probing: Probing, outcomes: Matrix, steady: Indices) -> Probing:
    endings, log_densities, positions = outcomes[:, 0], outcomes[:, 1], outcomes[:, 2:]
    distances, outside = probing.region.distances(positions[:, steady], log_densities), []
    for turn in np.flatnonzero(endings == Ending.OUTSIDE):
        probe = Probe(positions[turn], log_densities[turn], distances[turn])
        before = probing.travelling[turn] if probing.travelling else None
        if before and not probe.nearest < CLOSER * before.nearest:
            probe = replace(probe, nearest=before.nearest, idle=before.idle + 1)
        outside.append(probe)
    return replace(
        probing,
        tunings=[_deeper(tuning) for tuning in probing.tunings],
        travelling=[probe for probe in outside if probe.idle < IDLE_STAGES],
        apart=probing.apart + [probe for probe in outside if probe.idle == IDLE_STAGES],
        returned=probing.returned + int(np.sum(endings == Ending.RETURNED)),
        lost=probing.lost + int(np.sum(endings == Ending.LOST)),
    )


def _deeper(tuning: Tuning) -> Tuning:
    return tuning.deeper() if isinstance(tuning, NoUTurn) else tuning


def _tally(probing: Probing) -> str:
    counts = {
        "joined the chains": probing.returned,
        "found little mass": probing.lost,
        "settled apart": len(probing.apart),
    }
    parts = (f"{count} {words}" for words, count in counts.items() if count)
    return f"Of {sum(counts.values())} probes from other starts, {', '.join(parts)}."


def _most_telling(apart: list[Probe]) -> list[Probe]:
    highest = max(apart, key=lambda probe: probe.log_density)
    farthest = max(apart, key=lambda probe: probe.nearest)
    return [highest, farthest][: len(apart)]


def _with_chains_at(program: Program, phase: Phase, found: list[Probe], groups: int) -> Phase:
    """Up to half the chains move to these probes, so that the verdict compares the places."""
    place = describe_place(program, found[0].position)
    starts, densities = phase.starts.copy(), phase.start_densities.copy()
    for group, probe in enumerate(found):
        starts[group::groups], densities[group::groups] = probe.position, probe.log_density
    notes = [*phase.notes, f"Chain 0 goes on from one that settled apart, near {place}."]
    return replace(phase, starts=starts, start_densities=densities, notes=notes)
