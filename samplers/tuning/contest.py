"""The automatic choice of sampler: families take turns in warm-up, and are judged by counts."""

from msgspec.structs import replace

from samplers.tuning.families import (
    MOST_DENSE,
    Fitted,
    FixedLength,
    Hamiltonian,
    NoUTurn,
    Tuning,
)
from samplers.tuning.window import Window

MOST_FITTED_WITH_GRADIENT = 60  # dimensions; beyond this only a near-normal posterior suits it
RETRIAL = 6  # a loser is tried again when warm-up has grown this many times


def entrants(
    dimension: int, has_gradient: bool, near_normal: bool, several_modes: bool
) -> list[str]:
    """The first of them starts."""
    if several_modes:
        return ["fitted"]  # the only one that crosses between modes
    robust = ["nuts", "hmc"] if has_gradient else ["slice"]
    if near_normal:
        return ["fitted", *robust]
    return robust + ["fitted"] * (
        dimension <= (MOST_FITTED_WITH_GRADIENT if has_gradient else MOST_DENSE)
    )


def leader(field: list[Tuning]) -> Tuning:
    return max(field, key=lambda tuning: tuning.efficiency)


def challenger(field: list[Tuning], active: Tuning, window: Window, spent: int) -> Tuning | None:
    """A family that might beat the leader and is due a window, fitted to the latest draws."""
    best = leader(field)
    for tuning in field:
        due = tuning.tried_at < 0 or spent > RETRIAL * tuning.tried_at
        if tuning.name in (active.name, best.name) or not due:
            continue
        if tuning.ceiling < 1.5 * best.efficiency:
            continue
        if isinstance(tuning, FixedLength):
            # It has no safeguard against a poor metric, so it inherits one that NUTS has settled.
            if isinstance(active, NoUTurn) and window.worst_ess > 15:
                return _inheriting(tuning, active)
        elif isinstance(tuning, Fitted):
            if window.typical_ess > 3 * tuning.dimension + 10:
                return tuning.refitted(window)
        elif not isinstance(active, Hamiltonian) and active.tried_at > 2000:
            return tuning.refitted(window)
    return None


def _inheriting(tuning: FixedLength, source: NoUTurn) -> FixedLength:
    return replace(
        tuning,
        metric=source.metric,
        width=source.width,
        cost=source.cost / 2,
        wanted_acceptance=source.wanted_acceptance,
        step_sizes={tuning.name: source.step_sizes[source.name]},
    )
