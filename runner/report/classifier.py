"""R*, the skill of a classifier at telling chains apart (Lambert and Vehtari 2022)."""

import numpy as np
from scipy import stats

from runner.columns import Sample
from samplers import diagnostics
from samplers.arrays import Indices, Matrix, Vector

MOST_DRAWS = 6000
MOST_CLASSES = 8


def r_star(sample: Sample, columns: Indices) -> tuple[float, float]:
    """With its standard error. Later draws are held out: neighbours would give a chain away.

    The classifier is a quadratic discriminant on normal scores.
    """
    stride = max(sample.chains * sample.draws // MOST_DRAWS, 1)
    draws = sample.spaced(columns, stride)
    ranks = stats.rankdata(np.nan_to_num(draws).reshape(len(columns), -1), axis=1)
    scores = stats.norm.ppf(ranks / (ranks.shape[1] + 1)).T.reshape(*draws.shape[1:], -1)
    classes, cut = min(sample.chains, MOST_CLASSES), draws.shape[2] * 2 // 3
    fits = [
        _log_density(np.concatenate(scores[first::classes, :cut]), np.concatenate(scores[:, cut:]))
        for first in range(classes)
    ]
    guesses = np.argmax(fits, axis=0).reshape(sample.chains, -1)
    hits = classes * (guesses == np.arange(sample.chains)[:, None] % classes).astype(float)
    return float(hits.mean()), float(diagnostics.standard_error(hits.reshape(1, 1, -1))[0])


def _log_density(train: Matrix, test: Matrix) -> Vector:
    """Of a normal fitted to `train`, and drawn toward that of all the scores."""
    count, size = train.shape
    centred = train - train.mean(axis=0)
    covariance = (centred.T @ centred + size * np.eye(size)) / (count + size)
    return np.ravel(stats.multivariate_normal(train.mean(axis=0), covariance).logpdf(test))
