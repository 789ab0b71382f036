"""The evidence from a temperature ladder, and whether its error bar can be believed."""

from typing import NamedTuple

import numpy as np

from samplers import diagnostics
from samplers.adaptation.ladder import rejection_rates
from samplers.arrays import Array, Vector

WIDEST_GAP = 0.9  # a rejection rate beyond which a few draws carry the whole bridge
RUNG_RHAT, RUNG_ESS = 1.05, 100
HIT_ERROR = 0.2  # relative; beyond it the logarithm's error is far from normal


class Evidence(NamedTuple):
    value: float | None = None  # its logarithm
    error: float | None = None
    why_withheld: str = ""


@np.errstate(all="ignore")
def evidence_from(powers: Vector, tilts: Array, hit_rate: Array) -> Evidence:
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
