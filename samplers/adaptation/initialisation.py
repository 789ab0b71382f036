"""From the first starting points, through the search, to the first window of warm-up."""

import math
import textwrap
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from samplers.adaptation import rough
from samplers.adaptation.climb import Climber
from samplers.adaptation.contest import entrants
from samplers.adaptation.families import FAMILIES, MOST_DENSE, Guess, Slicing, Tuning
from samplers.adaptation.ladder import first_ladder
from samplers.adaptation.mixture import Mixture, triangular
from samplers.adaptation.peaks import (
    Peak,
    as_mixture,
    distinct,
    real_modes,
    spread_out,
    with_second_chances,
    worth_measuring,
)
from samplers.adaptation.phase import Phase, Progress
from samplers.adaptation.search import STARTS, continuous_coordinates, read_peaks
from samplers.arrays import Matrix, Vector
from samplers.chain.snapshot import Rows, generator_for
from samplers.errors import InputError, suggestion
from samplers.kernels.density import Density
from samplers.model.moves import Block
from samplers.model.program import Program
from samplers.model.schedule import Automatic

SAMPLERS = ("auto", *FAMILIES, "tempering")
OVERDISPERSION = 2.0
GUIDES = 4
MOST_SINGLES = 2
MOST_SURVEYS = 5  # then a basin with a fiftieth of the starts is missed once in 150 runs
MOST_ABANDONED = 2  # climbs; more may all have been on their way to one mode
HOW_TO_GET_A_GRADIENT = "Define `gradient`, write the density in jax.numpy, or use a PyMC model."


class Settings(NamedTuple):
    """The settings that bear on tuning."""

    seed: int
    sampler: str = "auto"
    ess: float = 400
    warmup: int | None = None
    thin: int | None = None
    groups: int | None = None  # of chains that share a start, for nested R-hat


def check_sampler(program: Program, sampler: str) -> None:
    if cause := unfit(program, sampler):
        raise InputError(cause)


def unfit(program: Program, sampler: str) -> str:
    """Why the sampler cannot run this model; empty if it can."""
    if sampler not in SAMPLERS:
        return f"There is no sampler {sampler!r}. {suggestion(sampler, SAMPLERS)}"
    blocks = program.schedule.blocks
    if sampler in FAMILIES and not any(isinstance(block, Automatic) for block in blocks):
        return f"The model's `moves` leave no parameter for the sampler {sampler!r}."
    for name in (sampler, *(block.sampler for block in blocks)):
        if name in FAMILIES and FAMILIES[name].uses_gradient and not program.has_gradient:
            return f"The sampler {name!r} needs a gradient. {HOW_TO_GET_A_GRADIENT}"
    if sampler == "tempering" and not (program.is_split or program.layout.is_continuous):
        return "Tempering a model with Integers needs `log_prior` and `log_likelihood`."
    return ""


def is_searchable(program: Program) -> bool:
    layout = program.layout
    return (
        not layout.counts
        and layout.dimension <= MOST_DENSE
        and continuous_coordinates(program).size > 0
    )


class Initialiser:
    def __init__(self, program: Program, settings: Settings) -> None:
        self.program, self.settings = program, settings

    def after_search(self, phase: Phase, rows: Rows) -> Phase:
        reached, spent = read_peaks(rows, self.program.layout.dimension)
        known = phase.peaks
        if phase.kind == "measure":
            waiting = [peak for peak in known if not peak.is_measured]
            reached = [
                replace(new, visits=old.visits) for new, old in zip(reached, waiting, strict=False)
            ]
            known = [peak for peak in known if peak.is_measured]
        found = distinct([*known, *reached], continuous_coordinates(self.program))
        chosen = with_second_chances(worth_measuring(found))
        poor = sum(p.visits for p in found if p.is_top) - sum(p.visits for p in chosen)
        note = f"{poor} of the searches ended where the mass is negligible; no chain starts there."
        progress = replace(
            phase.progress,
            summit=max([phase.progress.summit, *(peak.log_density for peak in found)]),
            climbs=phase.progress.climbs + {"scout": 1, "survey": len(reached)}.get(phase.kind, 0),
            abandoned=phase.progress.abandoned + sum(p.visits for p in found if not p.is_top),
        )
        following = replace(
            phase,
            index=phase.index + 1,
            evaluations=phase.evaluations + spent,
            peaks=chosen,
            progress=progress,
            notes=[note] if poor else [],
        )
        if unmeasured := sum(not peak.is_measured for peak in chosen):
            return replace(following, kind="measure", rows=math.ceil(unmeasured / phase.chains))
        if progress.climbs < STARTS:
            # A few first, in case the scout's peak is a poor guide.
            wanted = GUIDES if progress.climbs == 1 else STARTS - progress.climbs
            return replace(following, kind="survey", rows=math.ceil(wanted / phase.chains))
        # Modes that one climb alone has reached mean that others like them are still unseen (Good
        # and Turing), and one of those may be the heaviest.
        singles = sum(peak.visits == 1 for peak in real_modes(chosen, progress.summit))
        if singles > MOST_SINGLES and progress.climbs < MOST_SURVEYS * STARTS:
            return replace(following, kind="survey", rows=math.ceil(STARTS / phase.chains))
        return self.first_window(following, chosen)

    def first_window(self, phase: Phase, measured: list[Peak]) -> Phase:
        """`phase` holds the first starts and the count of evaluations so far."""
        program = self.program
        density = Density(program, generator_for(self.settings.seed, phase.chains, phase.index))
        climber = Climber(density, continuous_coordinates(program))
        peaks = rough.apart(climber, real_modes(measured, phase.progress.summit))
        notes, modes = [], None
        starts = phase.starts
        if peaks:
            starts = np.array(
                [self._start(density, peaks, c, phase.starts[c]) for c in range(phase.chains)]
            )
        if self.settings.groups:
            starts = starts[np.arange(phase.chains) % self.settings.groups]
        if peaks and program.layout.is_continuous:
            modes = as_mixture(peaks)
            if len(peaks) > 1:
                notes.append(
                    f"The search found {len(peaks)} modes: {_describe_modes(program, modes)}."
                )
        fields = [self._field(block, starts, peaks, modes) for block in program.schedule.blocks]
        if not program.has_gradient and any(field[0].dimension > MOST_DENSE for field in fields):
            notes.append(
                f"With this many parameters a gradient is far faster. {HOW_TO_GET_A_GRADIENT}"
            )
        tempering = None
        if self.settings.sampler == "tempering":
            means = modes.means if modes else starts
            scales = np.linalg.norm(modes.factors, axis=2) if modes else np.ones_like(starts)
            tempering = first_ladder(
                starts, *((None, None) if program.is_split else (means, scales))
            )
        return replace(
            phase,
            kind="warmup",
            starts=starts,
            start_densities=np.array([density.at(start) for start in starts]),
            tunings=[field[0] for field in fields],
            peaks=[],
            modes=modes if len(peaks) > 1 else None,
            tempering=tempering,
            evaluations=phase.evaluations + density.target.evaluations,
            progress=Progress(
                summit=peaks[0].log_density if peaks else phase.progress.summit,
                has_gaps=not (peaks and _was_thorough(phase, measured)),
                rivals=[rival for field in fields for rival in field[1:]],
            ),
            notes=[*phase.notes, *notes],
        )

    def without_modes(self, phase: Phase) -> Phase:
        """Warm-up afresh from where the chains are, as if the search had found nothing."""
        fresh, spent = self.first_window(phase, []), phase.progress
        note = "The chains have left the search's modes, which lie in a funnel."
        progress = replace(fresh.progress, steps=spent.steps, evaluations=spent.evaluations)
        return replace(fresh, progress=progress, notes=[note])

    def _start(self, density: Density, peaks: list[Peak], chain: int, fallback: Vector) -> Vector:
        """A point well out on a peak. Chains take the peaks in turn, the farthest apart first."""
        peak, moving = spread_out(peaks)[chain % len(peaks)], continuous_coordinates(self.program)
        for attempt in range(30):
            position, reach = peak.position.copy(), OVERDISPERSION * 0.9**attempt
            position[moving] += reach * peak.factor @ density.frame.rng.standard_normal(moving.size)
            if density.at(position) > peak.log_density - 2 * OVERDISPERSION**2 * (moving.size + 2):
                return position
        return fallback

    def _field(
        self, block: Block, starts: Matrix, peaks: list[Peak], modes: Mixture | None
    ) -> list[Tuning]:
        """The families that compete for a block; the first starts."""
        program, layout = self.program, self.program.layout
        coordinates = np.sort(layout.coordinates(list(block.updates)))
        if any(layout.slots[name].variable.count for name in block.updates):
            return [Slicing.along_axes(coordinates)]
        centre, factor, near_normal = starts.mean(axis=0)[coordinates], None, False
        whole = coordinates.size == layout.dimension
        if peaks:
            chosen = np.isin(continuous_coordinates(program), coordinates)
            centre, factor = peaks[0].position[coordinates], triangular(peaks[0].factor[chosen])
            near_normal = peaks[0].misfit < 3 or (
                coordinates.size < 20 and not program.has_gradient
            )
        names = [self.settings.sampler if isinstance(block, Automatic) else block.sampler]
        if names[0] not in FAMILIES:
            names = entrants(
                coordinates.size, program.has_gradient, near_normal, whole and len(peaks) > 1
            )
        if self.settings.sampler == "tempering":
            # A gradient gives the density whole, and the ladder needs its parts.
            names = entrants(coordinates.size, False, near_normal, whole and len(peaks) > 1)[:1]
        guess = Guess(coordinates, centre, factor, modes if whole else None)
        return [FAMILIES[name].first(guess) for name in names]


def _was_thorough(search: Phase, measured: list[Peak]) -> bool:
    return search.progress.abandoned <= MOST_ABANDONED and all(p.is_sound for p in measured)


def describe_place(program: Program, position: Vector) -> str:
    values = Density(program, generator_for(0)).values_of(position)
    return f"({textwrap.shorten(program.layout.describe(values, 3), 90, placeholder=' ...')})"


def mode_places(program: Program, modes: Mixture) -> list[str]:
    return [describe_place(program, mean) for mean in modes.means]


def _describe_modes(program: Program, modes: Mixture) -> str:
    each = zip(modes.weights[:4], mode_places(program, modes), strict=False)
    return "; ".join(f"about {weight:.0%} of the mass near {place}" for weight, place in each)
