"""The automatic choice of sampler: families take turns in warm-up, and are judged by counts."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from samplers.adaptation.families import (
    MOST_DENSE,
    Fitted,
    FixedLength,
    Hamiltonian,
    NoUTurn,
    Slicing,
    Tuning,
)
from samplers.adaptation.window import Window

MOST_FITTED_WITH_GRADIENT = 60  # dimensions; beyond this only a near-normal posterior suits it
MOST_SLICED = 30  # dimensions in which slices stand in for a gradient down a neck
RETRIAL = 6  # a loser is tried again when warm-up has grown this many times
HMC_RETRIAL = 2  # it gains from each better metric
HMC_FAVOUR = 1.5  # a window is a noisy judge, and on one metric HMC mostly beats NUTS
ACCEPTANCES = (0.8, 0.9, 0.97, 0.995)  # wanted of a gradient step, as divergences persist
DIVERGENT_SHARE = 0.001  # of the draws, above which no run has converged


class Round(NamedTuple):
    following: Tuning  # for the next window
    final: Tuning  # for sampling, if there is no next window
    alternatives: list[Tuning]
    is_open: bool  # the next window is a trial, so warm-up may not end yet


def play(
    active: Tuning, alternatives: list[Tuning], window: Window, spent: int, has_funnel: bool
) -> Round:
    scored = replace(
        active,
        step_sizes=active.step_sizes | window.step_sizes,
        efficiency=window.efficiency,
        cost=max(window.evaluations / window.steps, 1.0),
        steps_per_draw=window.steps / window.typical_ess,
        tried_at=spent,
    )
    refitted = scored.refitted(window)
    # A gradient sampler's step size only fits the metric that it was adapted with.
    proven = scored if isinstance(scored, Hamiltonian) else refitted
    diverges = window.divergences > 1 + 2 * DIVERGENT_SHARE * window.steps and window.worst_ess > 30
    following = more_careful(refitted) if diverges else refitted
    field = [following, *alternatives]
    if has_funnel and alternatives:
        field = _for_a_funnel(field)
    trial = challenger(field, following, window, spent)
    chosen = trial or leader(field)
    if chosen is following:
        return Round(
            following,
            proven,
            [t for t in field if t is not following],
            is_open=following is not refitted,
        )
    others = [proven if t is following else t for t in field if t.name != chosen.name]
    return Round(chosen, chosen, others, is_open=trial is not None or chosen.tried_at < 0)


def _for_a_funnel(field: list[Tuning]) -> list[Tuning]:
    """NUTS shows by its divergences what it cannot enter. Slices along the axes enter anything."""
    slices: list[Tuning] = [
        replace(t, factor=np.zeros((0, 0))) for t in field if isinstance(t, Slicing)
    ]
    return [tuning for tuning in field if isinstance(tuning, NoUTurn)] or slices or field


def more_careful(tuning: Tuning) -> Tuning:
    if not isinstance(tuning, Hamiltonian):
        return tuning
    if not tuning.divides:
        return replace(tuning, divides=True)
    higher = [wanted for wanted in ACCEPTANCES if wanted > tuning.wanted_acceptance]
    return replace(tuning, wanted_acceptance=higher[0]) if higher else tuning


def entrants(
    dimension: int, has_gradient: bool, near_normal: bool, several_modes: bool
) -> list[str]:
    """The first of them starts."""
    if several_modes:
        return ["fitted"]  # the only one that crosses between modes
    robust = ["nuts", "hmc"] if has_gradient else []
    if not has_gradient or dimension <= MOST_SLICED:
        robust.append("slice")
    if near_normal:
        return ["fitted", *robust]
    may_fit = dimension <= (MOST_FITTED_WITH_GRADIENT if has_gradient else MOST_DENSE)
    return [*robust, "fitted"] if may_fit else robust


def leader(field: list[Tuning]) -> Tuning:
    def standing(tuning: Tuning) -> float:
        return tuning.efficiency * (HMC_FAVOUR if isinstance(tuning, FixedLength) else 1)

    return max(field, key=standing)


def challenger(field: list[Tuning], active: Tuning, window: Window, spent: int) -> Tuning | None:
    """A family that might beat the leader and is due a window, fitted to the latest draws."""
    best = leader(field)
    for tuning in field:
        wait = HMC_RETRIAL if isinstance(tuning, FixedLength) else RETRIAL
        due = tuning.tried_at < 0 or spent > wait * tuning.tried_at
        if tuning.name in (active.name, best.name) or not due:
            continue
        if tuning.ceiling < 1.5 * best.efficiency:
            continue
        if isinstance(tuning, FixedLength):
            # It has no safeguard against a poor metric, so it inherits one that NUTS has settled.
            if isinstance(active, NoUTurn) and window.worst_ess > 15 and window.rhat < 1.2:
                return _inheriting(tuning, active)
        elif isinstance(tuning, Fitted):
            if window.typical_ess > 3 * tuning.dimension + 10:
                return tuning.refitted(window).refitted(window)  # it grows by steps
        elif not isinstance(active, Hamiltonian) and active.tried_at > 2000:
            return tuning.refitted(window)
    return None


def _inheriting(tuning: FixedLength, source: NoUTurn) -> FixedLength:
    return replace(
        tuning,
        learnt=source.learnt,
        divides=source.divides,
        metric=source.metric,
        width=source.width,
        cost=source.cost / 2,
        wanted_acceptance=source.wanted_acceptance,
        step_sizes={tuning.name: source.step_sizes[source.name]},
    )
