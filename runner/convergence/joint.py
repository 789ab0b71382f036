"""Whether the chains can be told apart by a combination of scalars, though by no single one.

The directions in which they differ most are found in the first half of the draws, and R-hat is
taken along those in the second. Holding draws out is what allows for many parameters.
"""

from typing import NamedTuple

import numpy as np

from runner.columns import Sample
from samplers import diagnostics
from samplers.arrays import Array, Indices, Matrix

BLOCK = 256  # columns considered together
MOST_DRAWS = 8000  # of all chains, evenly spaced
PAIRS = 2


class Difference(NamedTuple):
    rhat: float
    columns: list[int]  # those that weigh most in it


def largest_difference(sample: Sample, columns: Indices, groups: int | None) -> Difference:
    worst = Difference(1.0, [])
    stride = max(sample.draws // max(MOST_DRAWS // sample.chains, 32), 1)
    for start in range(0, len(columns) - 1, BLOCK):
        block = columns[start : start + BLOCK]
        draws = sample.spaced(block, stride)
        if sample.chains == 1:
            draws = diagnostics.halves(diagnostics.halves(draws))
        if draws.shape[2] < 2 * diagnostics.FEWEST_DRAWS:
            break
        # Ranks tame heavy tails, but bend a thin linear ridge; so both scales are tried.
        for scores in (
            diagnostics.normal_scores(diagnostics.halves(draws))[0],
            _standardised(draws),
        ):
            first, second = np.split(scores.reshape(*draws.shape[:2], -1), 2, axis=2)
            directions = _directions(first, groups or draws.shape[1])
            rhats = np.nan_to_num(
                diagnostics.measure(np.tensordot(directions, second, 1), groups).rhat
            )
            if rhats.max() > worst.rhat:
                weights = np.abs(directions[rhats.argmax()])
                heavy = [i for i in np.argsort(-weights)[:4] if weights[i] > 0.3 * weights.max()]
                worst = Difference(float(rhats.max()), sorted(block[heavy].tolist()))
    return worst


def _standardised(draws: Array) -> Array:
    centred = diagnostics.halves(draws - draws.mean(axis=(1, 2), keepdims=True))
    centred /= np.abs(centred).max(axis=(1, 2), keepdims=True) + 1e-300
    return np.asarray(centred / (centred.std(axis=(1, 2), keepdims=True) + 1e-300))


def _directions(scores: Array, units: int) -> Matrix:
    """Those of the greatest difference in mean, in variance, and in one correlation."""
    size = len(scores)
    members = [scores[:, unit::units].reshape(size, -1) for unit in range(units)]
    means = np.array([member.mean(axis=1) for member in members])
    covariances = np.array([np.cov(member) for member in members])
    within = covariances.mean(axis=0)
    variances, axes = np.linalg.eigh(within)
    whiten = axes / np.sqrt(np.abs(variances) + 1e-9)  # derived quantities may be collinear

    shifts = np.linalg.svd((means - means.mean(axis=0)) @ whiten, full_matrices=False)[2]
    excesses = whiten.T @ (covariances - within) @ whiten
    stretches = np.linalg.eigh((excesses @ excesses).sum(axis=0))[1]
    directions = [whiten @ shifts[0], whiten @ stretches[:, -1]]
    disagreement = np.triu(covariances.var(axis=0), 1)
    for pair in np.argsort(-disagreement, axis=None)[: min(PAIRS, size - 1)]:
        first, second = np.eye(size)[list(divmod(pair, size))]
        directions += [first + second, first - second]
    return np.array(directions)
