"""A straight line, with everything that a command can ask of a model. Data: x, y."""

import numpy as np

from samplers import Gibbs, Positive, Real

parameters = {"level": Real(), "slope": Real(), "sigma": Positive()}


def log_prior(sigma):
    return -sigma


def log_likelihood(level, slope, sigma, x, y):
    return -np.log(sigma) - 0.5 * ((y - level - slope * x) / sigma) ** 2


def predict(rng, level, slope, sigma, x):
    return {"y": rng.normal(level + slope * x, sigma)}


def draw_level(rng, slope, sigma, x, y):
    return rng.normal(np.mean(y - slope * x), sigma / np.sqrt(y.size))


moves = [Gibbs("level", draw_level)]
