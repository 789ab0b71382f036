"""How long the windows of warm-up are, and when it ends."""

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.families import Fitted
from samplers.adaptation.phase import Phase, Progress
from samplers.adaptation.settings import Settings
from samplers.adaptation.window import Window

GROWTH = 1.7  # of the evaluations from one window to the next
STICKING = 0.25
THOROUGH_ESS = 2000  # by warm-up's estimate, which misses rare long excursions
KEEPING = 4.0  # the cost of keeping a draw, in sweeps of a compiled Gibbs sampler
APART_STEPS = 3000
LADDER_STEPS, MOST_LADDER_STEPS = 300, 5000  # under an improper prior no ladder is ever spaced
WARMUP_SHARE = 0.15  # of the projected cost of sampling, beyond which tuning no longer pays
MOST_EVALUATIONS = 2_000_000  # of a chain in one window; warm-up then ends, settled or not


def updated(phase: Phase, window: Window, efficiency: float, is_open: bool) -> Progress:
    progress, mixes_alone = phase.progress, window.own_ess > 30 and window.rhat > 1.3
    return replace(
        progress,
        best=max(progress.best, efficiency) if window.worst_ess > 20 else 0.0,
        stalls=progress.stalls + 1 if efficiency < 1.15 * progress.best else 0,
        apart=progress.apart + 1 if mixes_alone else 0,
        calm=0 if _sticks(window) else progress.calm + 1,
        budget=progress.budget * (1.0 if is_open else GROWTH),
    )


def _sticks(window: Window) -> bool:
    """Whether the worst direction mixes far more slowly than the acceptance rate promises."""
    accepted = window.acceptances.get("independent", 0.0)
    return window.worst_ess < STICKING * window.steps * accepted / (2 - accepted)


def is_plain(phase: Phase) -> bool:
    return all(tuning.is_plain for tuning in phase.tunings if isinstance(tuning, Fitted))


def has_settled(
    phase: Phase, settings: Settings, window: Window, efficiency: float, may_end: bool
) -> bool:
    progress = phase.progress
    if settings.warmup is not None:
        return progress.steps >= settings.warmup
    if max(progress.budget, phase.rows * phase.thin) > MOST_EVALUATIONS:
        return True
    if progress.apart >= 3 and progress.steps > APART_STEPS:
        return True
    enough = efficiency * max(window.evaluations, 1) >= max(55, 3 * phase.chains)
    if not (enough and window.rhat < 1.2 and may_end) or progress.evaluations < progress.least:
        return False
    if phase.tempering:
        return progress.steps > (LADDER_STEPS if phase.tempering.is_spaced else MOST_LADDER_STEPS)
    if efficiency > progress.inherited / 2 > 0:
        return True
    # A proposal that misses a tail looks efficient, so an intricate one gets time to find it.
    ess = max(settings.ess, 600 if is_plain(phase) else 4000)
    share = progress.evaluations * efficiency / ess
    if not is_plain(phase) and progress.calm < 2:
        return share > 4 * WARMUP_SHARE
    return not phase.tunings or progress.stalls >= 3 or share > WARMUP_SHARE


def fewest_steps(phase: Phase, window: Window) -> int:
    """Of sampling. A tail that warm-up took long to find takes as long to be met again."""
    if phase.progress.learnt:
        return 0
    thorough = int(THOROUGH_ESS * window.steps / window.worst_ess / phase.chains)
    if phase.has_funnel:
        return min(thorough, 20 * phase.progress.steps)
    return 0 if is_plain(phase) else min(phase.progress.steps, thorough)


def thinning_of_gibbs(time: float) -> int:
    """The most efficient for this autocorrelation time (Owen 2017).

    A sweep never evaluates the density, but a kept draw does, and is stored and diagnosed.
    """
    thins = np.arange(1, max(time, 1) + 2)
    correlations = max((time - 1) / (time + 1), 0) ** thins
    return int(thins[np.argmin((thins + KEEPING) * (1 + correlations) / (1 - correlations))])


def window_steps(phase: Phase, last: Window | None, has_one_move: bool) -> int:
    if phase.progress.learnt:  # enough for several proposals to be accepted
        return int(8 / phase.progress.learnt)
    least = min((tuning.first_steps for tuning in phase.tunings), default=100)
    if last and not phase.tunings:
        return max(int(GROWTH * phase.rows * phase.thin), least)
    cost = sum(tuning.cost for tuning in phase.tunings) or 1.0
    if last and (phase.tempering or not has_one_move):
        cost = max(last.evaluations / last.steps, 1.0)
    return max(int(phase.progress.budget / cost), least)
