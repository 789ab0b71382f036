"""The evidence from importance weights or a temperature ladder, where its error bar holds."""

import functools
from typing import NamedTuple

import numpy as np

from samplers import diagnostics
from samplers.adaptation.batches import LOG_DENSITY, Batch, Space, completed, evaluated
from samplers.adaptation.ladder import rejection_rates
from samplers.adaptation.search import Search
from samplers.adaptation.settings import Settings
from samplers.arrays import Array, Vector
from samplers.chain.snapshot import generator_for
from samplers.errors import RunError
from samplers.kernels.density import Density
from samplers.model.program import Program

WIDEST_GAP = 0.9  # a rejection rate beyond which a few draws carry the whole bridge
RUNG_RHAT, RUNG_ESS = 1.05, 100
HIT_ERROR = 0.2  # relative; beyond it the logarithm's error is far from normal
LARGEST_ERROR = 0.15  # of a mean weight, relative; such errors are themselves uncertain
HEAVIEST_SHARE = 0.05  # of the weight in one draw, beyond which the tail is unknown
PRIOR_DRAWS = 4000


class Evidence(NamedTuple):
    value: float | None = None  # its logarithm
    error: float | None = None
    why_withheld: str = ""


@np.errstate(all="ignore")
def from_weights(log_sums: Array, counts: Array) -> Evidence:
    """Each of `log_sums` is over the weights of `counts` independent proposals."""
    sums = np.exp(log_sums - log_sums.max()).ravel()
    mean = sums.sum() / counts.sum()
    error = np.linalg.norm(sums - mean * counts.ravel()) / sums.sum()
    if not (error < LARGEST_ERROR and sums.max() < HEAVIEST_SHARE * sums.sum()):
        return Evidence(why_withheld="a few proposals carry much of the weight. Raise --ess.")
    return Evidence(float(np.log(mean) + log_sums.max()), float(error))


@np.errstate(all="ignore")
def over_the_prior(integral: Evidence, program: Program, start: Vector, seed: int) -> Evidence:
    """The evidence under `log_prior` once normalised, which it need not be."""
    rng, (value, error, _) = generator_for(seed), integral
    if value is None or error is None or program.is_prior_normalised:
        return integral
    density, space = Density(program, rng), Space(program, np.arange(start.size), rng)
    density.drop_likelihood()
    space.has_gradient, evaluate = False, functools.partial(evaluated, density)
    search = Search(
        space, Settings(seed, ess=PRIOR_DRAWS / 4, explore="off"), start, density.at(start)
    )
    try:
        learnt, prior = completed(search.run(1), evaluate).learnt, Evidence()
        if learnt and learnt.is_good:
            draws = learnt.fit.draw(rng, PRIOR_DRAWS)
            logs = evaluate(Batch(draws))[:, LOG_DENSITY] - learnt.fit.log_density(draws)
            prior = from_weights(logs, np.ones(PRIOR_DRAWS))
    except RunError:  # it need only work where the posterior is
        prior = Evidence()
    if prior.value is None or prior.error is None:
        return Evidence(
            why_withheld="the integral of `log_prior` could not be measured. If the prior is "
            "proper, try --sampler tempering."
        )
    return Evidence(value - prior.value, float(np.hypot(error, prior.error)))


@np.errstate(all="ignore")
def from_ladder(powers: Vector, tilts: Array, hit_rate: Array) -> Evidence:
    """By geometric bridges. `tilts` is chain by draw by rung.

    The rungs only go where the likelihood is positive, and `hit_rate` is the share of the reference
    that lies there.
    """
    if reason := _doubt(powers, tilts, hit_rate):
        return Evidence(why_withheld=reason)
    half_gaps = np.diff(powers) / 2
    estimate, influence = float(np.log(hit_rate.mean())), hit_rate / hit_rate.mean()
    for sign, exponents in ((1, half_gaps * tilts[..., :-1]), (-1, -half_gaps * tilts[..., 1:])):
        highest = exponents.max(axis=(0, 1))
        terms = np.exp(exponents - highest)
        means = terms.mean(axis=(0, 1))
        estimate += sign * float(np.sum(highest + np.log(means)))
        influence = influence + sign * (terms / means).sum(axis=2)
    return Evidence(estimate, float(diagnostics.standard_error(influence[None])[0]))


def _doubt(powers: Vector, tilts: Array, hit_rate: Array) -> str:
    if not diagnostics.standard_error(hit_rate[None])[0] < HIT_ERROR * hit_rate.mean():
        return (
            "the likelihood is zero on nearly all of the prior, and too few draws of the prior "
            "fell in the rest to measure it. Narrow the prior, or raise --ess."
        )
    if rejection_rates(powers, tilts).max() > WIDEST_GAP:
        return (
            "neighbouring temperatures hardly overlap, since the prior is far wider than the "
            "posterior. Narrow the prior, or leave out --warmup if you gave it."
        )
    rungs = diagnostics.measure(np.moveaxis(tilts, 2, 0))  # NaN for a rung whose tilt is constant
    if np.any(rungs.rhat > RUNG_RHAT) or np.any(rungs.ess_bulk < RUNG_ESS):
        return "the hot chains have not settled. Raise --ess, and check that the prior is proper."
    return ""
