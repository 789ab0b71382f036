"""Signs in the sampler's own statistics that chains which agree may still be wrong."""

import math
from collections.abc import Iterator

import numpy as np

from runner.columns import Sample
from runner.convergence.findings import Circumstances, Finding, chains_named
from runner.store.status import POOR_BFMI
from samplers import diagnostics
from samplers.adaptation.ladder import rejection_rates
from samplers.adaptation.selection import DIVERGENT_SHARE
from samplers.arrays import Matrix

UNDEFINED_SHARE = 0.01
WEIGHTY_MODE = 0.02
NEGLECT = 0.1  # of the mass that the search gave a mode
ROUND_TRIPS = 25  # of each chain
BROKEN_LADDER, LATEST_SWAPS = 0.95, 5000  # a rejection rate that warm-up would have mended
BY_CHANCE = 1e-5  # a hundredth of the share of draws that may be stuck
EXCURSION_ESS = 200
ENERGY_ESS = 1000  # then needed, so that the tails of the energy have been met many times


def bfmi(sample: Sample, given: Circumstances) -> float | None:
    """The mean square change of energy in one step, over the energy's variance.

    That change is the difference of two kinetic energies, and its mean square the number of
    momenta. Taking it from kept draws would let thinning hide a poor value.
    """
    energy = sample.statistic("energy")
    return given.momenta / float(energy.var()) if given.momenta and energy.size > 1 else None


def stuck_stretches(densities: Matrix) -> tuple[int, int]:
    """Where a chain stands still far longer than its rate of rejection explains.

    Returns the draws beyond that length, and the number of such stretches.
    """
    is_still = np.diff(densities) == 0
    if not 0 < (rate := is_still.mean() if is_still.size else 0) < 1:
        return 0, 0
    lag = math.ceil(math.log(BY_CHANCE) / math.log(rate))
    is_stuck = densities[:, lag:] == densities[:, :-lag]
    return int(is_stuck.sum()), int(np.sum(np.diff(is_stuck, prepend=False) & is_stuck))


def hazards(sample: Sample, given: Circumstances, ess: float) -> Iterator[Finding]:
    steps = sample.chains * sample.draws * given.thin

    counts = sample.statistic("diverging").sum(axis=(0, 2))
    # Of kept draws, since a slow chain takes many steps between its approaches to a funnel.
    allowed = 0 if given.has_funnel else DIVERGENT_SHARE * sample.chains * sample.draws
    if counts.sum() > allowed:
        yield Finding(
            f"{counts.sum():,.0f} draws diverged, in {chains_named(np.flatnonzero(counts))}: the "
            "posterior has a funnel or an edge that the sampler cannot enter, so the draws miss "
            "it. Reparameterise (for a hierarchical model, non-centre it) or tighten the priors.",
            need=1.3,
            hopeless=counts.sum() > 2 * allowed + 10,
            cure="divergences" if counts.sum() > allowed + 2 * bool(allowed) else "",
        )

    # Where learnt coordinates are wrong, steps are divided and rejected, and so never diverge.
    stuck, times = stuck_stretches(sample.statistic("lp")[0]) if given.has_learnt else (0, 0)
    if stuck > DIVERGENT_SHARE * sample.chains * sample.draws and times < EXCURSION_ESS:
        yield Finding(
            f"The chains have stuck {times} times at the mouth of a funnel, which is too seldom to "
            f"weigh what lies in it. More draws are needed.{given.suggest('slice')}",
            need=min(EXCURSION_ESS / times, 2),
            cure="slow mixing",
        )

    weights = sample.statistic("log_weight")
    if weights.size and (size := diagnostics.tail_size(weights, 0.95)[0]) < min(ess, EXCURSION_ESS):
        yield Finding(
            "The chains make rare, long excursions into a tail that the fitted proposal misses "
            f"(their ESS is {size:.0f}). More draws are needed.{given.suggest('slice', 'nuts')}",
            need=min(ess, EXCURSION_ESS) / size,
        )

    if given.mode_weights:
        visits = np.bincount(sample.statistic("mode").astype(int).ravel(), minlength=64)
        # Chains may have found a mode far above the search's, whose shares are then stale.
        discount = np.exp(min(given.mode_top - np.median(sample.statistic("lp")), 0))
        weights = discount * np.array(given.mode_weights)
        for weight, place, seen in zip(weights, given.mode_places, visits, strict=False):
            if weight > WEIGHTY_MODE and (share := seen / visits.sum()) < NEGLECT * weight:
                yield Finding(
                    f"The mode near {place} seems to hold {weight:.0%} of the mass, and has "
                    f"{share:.1%} of the draws.{given.suggest('auto', 'tempering')}",
                    hopeless=steps > 20_000,
                )

    if given.unvisited:
        yield Finding(
            f"A probe settled near {given.unvisited}, where the mass may matter, and the chains "
            f"keep away from there. Start there with `initial` to compare the two, or rule it out "
            f"in the prior.{given.suggest('tempering')}",
            hopeless=True,
        )

    if (fraction := bfmi(sample, given)) is not None and fraction < POOR_BFMI:
        energy = diagnostics.measure(sample.statistic("energy"))
        if (size := min(energy.ess_bulk[0], energy.ess_tail[0])) < ENERGY_ESS:
            yield Finding(
                f"The BFMI is {fraction:.2f}, so the chains are slow to reach the highest and "
                f"lowest energies (their ESS is {size:.0f}, and {ENERGY_ESS:,} is needed). More "
                "draws will do; non-centring a hierarchical model is quicker.",
                need=ENERGY_ESS / size,
            )

    trips = sample.statistic("round_trips").sum(axis=2)
    if trips.size and trips.min() < ROUND_TRIPS:
        powers = next(v.coords["power"] for v in sample.statistics if v.name == "tilt")
        tilts = np.moveaxis(sample.latest(LATEST_SWAPS).statistic("tilt"), 0, 2)
        is_broken = rejection_rates(np.array(powers), tilts).max() > BROKEN_LADDER
        advice = " Two rungs have drifted apart: tempering needs a proper `log_prior`."
        yield Finding(
            f"Chain {trips.argmin()} has made {trips.min():.0f} round trips of the temperature "
            f"ladder, and {ROUND_TRIPS} are needed to weigh the modes.{advice * int(is_broken)}",
            need=ROUND_TRIPS / max(trips.min(), 1),
            hopeless=bool(is_broken) and steps > 20_000,
        )

    if any(variable.count for variable in sample.posterior):
        undefined = sample.statistic("n_undefined").sum()
        if undefined > UNDEFINED_SHARE * steps + 10:
            yield Finding(
                f"The density was undefined (NaN or an arithmetic error) at {undefined:,.0f} "
                "proposals, which may shut whole models out. Repair it, or return -inf where a "
                "point is truly impossible.",
                hopeless=True,
            )
