"""A phase: one immutable instruction from the coordinator to every chain.

A chain's rows in a phase depend only on the seed, the chain's number and this record.
"""

from typing import Literal

import msgspec
import numpy as np

from samplers.adaptation.families import Fitted, Hamiltonian, Tuning
from samplers.adaptation.mixture import Mixture
from samplers.adaptation.region import Region
from samplers.arrays import Matrix
from samplers.chain.instruction import Tempering

Kind = Literal["search", "warmup", "probe", "sampling", "stopped"]
STORED_AS = {
    "log_density": "height",
    "highest_density": "summit",
    "has_funnel": "has_neck",
    "alternatives": "rivals",
}


class Probe(msgspec.Struct, frozen=True, rename=STORED_AS):
    """As it stands after a stage that it ended outside the region."""

    position: np.ndarray
    log_density: float
    nearest: float  # its distance from the region, when it last came clearly closer
    idle: int = 0  # stages since then


class Probing(msgspec.Struct, frozen=True):
    region: Region  # of the coordinates whose length is fixed
    tunings: list[Tuning]
    steps: float  # a stage ends at these or the evaluations, whichever come first
    evaluations: float
    sampling_rows: int  # for the phase that follows
    sampling_notes: list[str]
    travelling: list[Probe] = []  # none before the first stage
    apart: list[Probe] = []
    returned: int = 0
    lost: int = 0


class Progress(msgspec.Struct, frozen=True, rename=STORED_AS):
    """What warm-up remembers from one window to the next."""

    highest_density: float = (
        -np.inf
    )  # the top of the heaviest mode, or the highest point that was found
    has_funnel: bool = False
    has_gaps: bool = False  # the search was not made, or could not account for its ascents
    has_probed: bool = False
    finds: int = 0  # rounds of probes in which one settled apart
    found: list[np.ndarray] = []  # where those were, which the next round's probes set out from
    unvisited: str = ""  # such a place, if in the end the chains kept away from it
    learnt: float = 0.0  # the efficiency of the search's proposal, if chains may sample with it
    inherited: float = 0.0  # the efficiency of an earlier run's tuning, in that run
    steps: int = 0  # of a chain
    calm: int = 0  # windows in a row in which a fitted proposal did not stick in a tail
    evaluations: int = 0
    budget: float = 0.0  # evaluations of a chain in the latest window
    best: float = 0.0  # efficiency
    stalls: int = 0  # windows since it last rose
    apart: int = 0  # windows in a row in which the chains mixed well but disagreed
    returns: int = 0  # from sampling to warm-up
    least: int = 0  # evaluations before which warm-up may not end
    alternatives: list[Tuning] = []  # for the automatic block


class Phase(msgspec.Struct, frozen=True, kw_only=True):
    index: int
    kind: Kind
    starts: np.ndarray  # chain by coordinate
    start_densities: np.ndarray  # which a model must reproduce to go on with this run
    rows: int = 0  # of each chain; for sampling, the fewest on which to judge
    thin: int = 1
    tunings: list[Tuning] = []  # one for each block of the schedule
    modes: Mixture | None = None  # where several hold real mass
    tempering: Tempering | None = None
    probing: Probing | None = None
    floor: float = np.inf
    evaluations: int = 0  # in all earlier phases
    progress: Progress = Progress()
    uncompiled: list[str] = []  # the functions whose compiled code proved to differ from Python
    seams: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))  # see `Span`
    is_inherited: bool = False  # its starts and any tunings are an earlier run's
    notes: list[str] = []  # what was decided, in words

    @property
    def chains(self) -> int:
        return len(self.starts)

    @property
    def is_first_window(self) -> bool:
        return self.kind == "warmup" and not self.progress.steps

    @property
    def gives_draws(self) -> bool:
        return self.kind in ("warmup", "sampling")

    @property
    def is_independent(self) -> bool:
        """Whether its chains propose whole positions from a fitted mixture."""
        fits = [tuning for tuning in self.tunings if isinstance(tuning, Fitted)]
        is_whole = [fit.dimension for fit in fits] == [self.starts.shape[1]]
        return is_whole and self.gives_draws and not self.tempering

    def proposals(self, rng: np.random.Generator, rows: int) -> Matrix:
        """About as many independent ones as these rows will take."""
        (fit,) = self.tunings
        assert isinstance(fit, Fitted)
        steps, share = rows * self.thin, fit.shares[0]
        return fit.draw(rng, int(steps * share + np.sqrt(steps * share * (1 - share))))

    @property
    def has_funnel(self) -> bool:
        """A neck that the sampler must squeeze into.

        Learnt coordinates have opened it if trajectories pass with steps of the usual length: they
        would diverge in one that was still closed.
        """
        opened = [
            isinstance(tuning, Hamiltonian) and tuning.learnt and tuning.wanted_acceptance <= 0.9
            for tuning in self.tunings
        ]
        return self.progress.has_funnel and not (opened and all(opened))
