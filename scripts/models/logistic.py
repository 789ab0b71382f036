"""Logistic regression on 25,000 simulated rows: a density that costs real time."""

import numpy as np

from samplers import Real

parameters = {"beta": Real(shape=4)}


def prepare():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25_000, 4))
    return {"signed": x * np.sign(x @ [1, -2, 0.5, 0] + rng.logistic(size=len(x)))[:, None]}


def log_density(beta, signed):
    return -np.sum(np.log1p(np.exp(-(signed @ beta)))) - np.sum(beta**2) / 50
