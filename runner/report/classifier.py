"""R*, the skill of a classifier at telling chains apart (Lambert and Vehtari 2022)."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from runner.columns import Sample
from samplers import diagnostics
from samplers.arrays import Indices

MOST_DRAWS = 6000
MOST_CLASSES = 8


def r_star(sample: Sample, columns: Indices) -> tuple[float, float]:
    """With its standard error. Later draws are held out: neighbours would give a chain away."""
    stride = max(sample.chains * sample.draws // MOST_DRAWS, 1)
    draws = sample.spaced(columns, stride)
    classes, cut = min(sample.chains, MOST_CLASSES), draws.shape[2] * 2 // 3
    labels = np.broadcast_to(np.arange(sample.chains)[:, None] % classes, draws.shape[1:])
    train, test = (part.reshape(len(columns), -1).T for part in np.split(draws, [cut], axis=2))
    classifier = HistGradientBoostingClassifier(max_iter=30, max_depth=4, random_state=0)
    guesses = classifier.fit(train, labels[:, :cut].ravel()).predict(test)
    hits = classes * (guesses.reshape(sample.chains, -1) == labels[:, cut:]).astype(float)
    return float(hits.mean()), float(diagnostics.standard_error(hits.reshape(1, 1, -1))[0])
