"""Signs in the sampler's own statistics that chains which agree may still be wrong."""

from collections.abc import Iterator

import numpy as np

from runner.columns import Sample
from runner.convergence.findings import Circumstances, Finding, chains_named
from samplers import mixing
from samplers.tuning.contest import DIVERGENT_SHARE

UNDEFINED_SHARE = 0.01
WEIGHTY_MODE = 0.02
NEGLECT = 0.1  # of the mass that the search gave a mode
ROUND_TRIPS = 25  # of each chain
EXCURSION_ESS = 200


def hazards(sample: Sample, given: Circumstances, ess: float) -> Iterator[Finding]:
    steps = sample.chains * sample.draws * given.thin

    counts = sample.statistic("diverging").sum(axis=(0, 2))
    # Of kept draws, since a slow chain takes many steps between its approaches to a neck.
    allowed = 0 if given.has_neck else DIVERGENT_SHARE * sample.chains * sample.draws
    if counts.sum() > allowed:
        yield Finding(
            f"{counts.sum():,.0f} draws diverged, in {chains_named(np.flatnonzero(counts))}: the "
            "posterior has a neck or an edge that the sampler cannot enter, so the draws miss it. "
            "Reparameterise (for a hierarchical model, non-centre it) or tighten the priors.",
            need=1.3,
            hopeless=counts.sum() > 2 * allowed + 10,
            cure="divergences" if counts.sum() > allowed + 2 else "",
        )

    weights = sample.statistic("log_weight")
    if weights.size and (size := mixing.tail_size(weights, 0.95)[0]) < min(ess, EXCURSION_ESS):
        yield Finding(
            "The chains make rare, long excursions into a tail that the fitted proposal misses "
            f"(their ESS is {size:.0f}). More draws are needed, or --sampler slice or nuts.",
            need=min(ess, EXCURSION_ESS) / size,
        )

    if given.mode_weights:
        visits = np.bincount(sample.statistic("mode").astype(int).ravel(), minlength=64)
        for weight, place, seen in zip(given.mode_weights, given.mode_places, visits, strict=False):
            if weight > WEIGHTY_MODE and (share := seen / visits.sum()) < NEGLECT * weight:
                yield Finding(
                    f"The mode near {place} seems to hold {weight:.0%} of the mass, and has "
                    f"{share:.1%} of the draws. Try --sampler auto or --sampler tempering.",
                    hopeless=steps > 20_000,
                )

    trips = sample.statistic("round_trips").sum(axis=2)
    if trips.size and trips.min() < ROUND_TRIPS:
        yield Finding(
            f"Chain {trips.argmin()} has made {trips.min():.0f} round trips of the temperature "
            f"ladder, and {ROUND_TRIPS} are needed to weigh the modes.",
            need=ROUND_TRIPS / max(trips.min(), 1),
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
