"""Scalars whose trouble is of a kind that more draws may never mend."""

import math
from collections.abc import Iterator

import numpy as np

from runner.columns import Sample
from runner.convergence.findings import Circumstances, Finding, chains_named, listed
from runner.convergence.scalars import Scalars
from samplers import diagnostics

APART = 1.1  # R-hat
OWN_ESS = 400  # of each chain by itself, at which it has plainly settled
FEWEST_STEPS = 5000  # before a run is given up
STALLED_ESS = 25
STALLED_STEPS = 200_000


def faults(sample: Sample, scalars: Scalars, given: Circumstances) -> Iterator[Finding]:
    steps = sample.draws * given.thin
    patience = max(2 * given.warmup_steps, FEWEST_STEPS)
    patient = steps >= patience
    if names := [sample.label(column) for column in scalars.columns[~scalars.finite]]:
        yield Finding(
            f"{listed(names)}: some draws are NaN or infinite, so nothing can be said of them. "
            "Repair the quantity, or leave it out with --monitor.",
            hopeless=True,
        )
    yield from _motionless(sample, scalars, given, patient)

    varying = scalars.where(scalars.rhat > APART)
    if not varying.columns.size:
        return
    worst = varying.columns[np.argsort(-varying.rhat)]
    names = [sample.label(column) for column in worst]
    draws = sample.read(worst[:1])[0]
    own = diagnostics.effective_size(
        diagnostics.normal_scores(diagnostics.halves(draws[:, None]))[0]
    )
    # Chains that keep far from each other need not know their own places so well.
    gap = draws.min(axis=1).max() - draws.max(axis=1).min()
    settled = STALLED_ESS if gap > np.ptp(draws, axis=1).max() else OWN_ESS
    if sample.chains > 1 and own.min() > min(settled, sample.draws / 10) and sample.draws >= 100:
        places = listed(f"{median:.4g}" for median in np.median(draws, axis=1))
        found = listed(given.mode_places)
        modes = f" The search found modes near {found}." if found else ""
        yield Finding(
            f"The chains have settled apart in {listed(names)}: by chain, the medians of "
            f"{names[0]} are {places}.{modes} There are several modes, "
            "or moves that cannot reach everywhere. Rule all but one mode out in the prior, as by "
            f"ordering parameters that are symmetric.{given.suggest('tempering')}",
            need=4,
            hopeless=patient and own.min() > settled,
            enough=patience / steps if own.min() > settled else math.inf,
        )
    elif varying.ess.min() < STALLED_ESS and steps >= max(3 * given.warmup_steps, STALLED_STEPS):
        yield Finding(
            f"{listed(names)}: after {steps:,} steps the chains are still wandering. Their priors "
            "may leave them too free, or the moves be far too small. Check both.",
            hopeless=True,
        )


def _motionless(
    sample: Sample, scalars: Scalars, given: Circumstances, patient: bool
) -> Iterator[Finding]:
    still = scalars.lowest == scalars.highest
    stuck, chains = [], np.zeros(sample.chains, dtype=bool)
    for at in np.flatnonzero(still.any(axis=1) & scalars.finite):
        variable, element = sample.place(scalars.columns[at])
        value = scalars.lowest[at, 0]
        if variable.name in given.resting and scalars.constant[at]:
            low, high = (bound[element] for bound in given.resting[variable.name])
            if not low <= value <= high:
                yield Finding(
                    f"{variable.label(element)} never leaves {value:g}, and nothing shows that its "
                    "other values are negligible. Its proposals may be too poor to be accepted.",
                    hopeless=patient,
                )
        elif (
            given.is_foreign and np.all(scalars.lowest[at] % 1 == 0) and not scalars.constant.all()
        ):
            continue  # an indicator, or the fixed zeros and ones of a matrix
        elif scalars.constant[at] and not given.stores_values:
            continue  # chains from different starts agree on it
        elif not (variable.derived or variable.integer or variable.fixed):
            stuck.append(variable.label(element))
            chains |= still[at]
    if stuck:
        checked = "the moves with `mcmc check`, and " if given.has_own_moves else ""
        yield Finding(
            f"{listed(stuck)} never move{'s' * (len(stuck) == 1)} in "
            f"{chains_named(np.flatnonzero(chains))}. Every proposal is rejected or leaves the "
            f"value as it is: check {checked}the density near that point.",
            need=4,
            hopeless=patient,
        )
