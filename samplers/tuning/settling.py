"""How long the windows of warm-up are, and when it ends."""

from msgspec.structs import replace

from samplers.phase import Phase, Progress
from samplers.tuning.outset import Aims
from samplers.tuning.window import Window

GROWTH = 1.7  # of the evaluations from one window to the next
WARMUP_SHARE = 0.25  # of the projected cost of sampling, beyond which tuning no longer pays
MOST_EVALUATIONS = 2_000_000  # of a chain in one window; warm-up then ends, settled or not


def updated(progress: Progress, window: Window, efficiency: float, is_open: bool) -> Progress:
    mixes_alone = window.own_ess > 30 and window.rhat > 1.3
    return replace(
        progress,
        best=max(progress.best, efficiency) if window.worst_ess > 20 else 0.0,
        stalls=progress.stalls + 1 if efficiency < 1.15 * progress.best else 0,
        apart=progress.apart + 1 if mixes_alone else 0,
        budget=progress.budget * (1.0 if is_open else GROWTH),
    )


def has_settled(phase: Phase, aims: Aims, window: Window, efficiency: float, may_end: bool) -> bool:
    progress = phase.progress
    if aims.warmup is not None:
        return progress.steps >= aims.warmup
    if progress.apart >= 3 or max(progress.budget, phase.rows * phase.thin) > MOST_EVALUATIONS:
        return True
    enough = efficiency * max(window.evaluations, 1) >= max(60, 4 * phase.chains)
    if not (enough and window.rhat < 1.2 and may_end) or progress.evaluations < progress.least:
        return False
    if phase.tempering:
        return progress.steps > 300
    no_longer_pays = progress.evaluations > WARMUP_SHARE * max(aims.ess, 600) / efficiency
    return not phase.tunings or progress.stalls >= 3 or no_longer_pays


def window_steps(phase: Phase, last: Window | None, has_one_move: bool) -> int:
    least = min((tuning.first_steps for tuning in phase.tunings), default=100)
    if last and not phase.tunings:
        return max(int(GROWTH * phase.rows * phase.thin), least)
    cost = sum(tuning.cost for tuning in phase.tunings) or 1.0
    if last and (phase.tempering or not has_one_move):
        cost = max(last.evaluations / last.steps, 1.0)
    return max(int(phase.progress.budget / cost), least)
