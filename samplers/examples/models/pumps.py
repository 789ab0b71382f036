"""Failure rates of ten pumps, by Gibbs sampling. Data: failures, time."""

import numpy as np

from samplers import Gibbs, Positive

SHAPE = 1.802


def parameters(failures):
    return {"beta": Positive(), "rate": Positive(shape=failures.size)}


def log_prior(beta, rate):
    rates = SHAPE * np.log(beta) + (SHAPE - 1) * np.log(rate) - beta * rate
    return -0.99 * np.log(beta) - beta + np.sum(rates)


def log_likelihood(rate, failures, time):
    return np.sum(failures * np.log(rate) - rate * time)


def draw_rate(rng, beta, failures, time):
    return rng.gamma(SHAPE + failures, 1 / (beta + time))


def draw_beta(rng, rate):
    return rng.gamma(0.01 + SHAPE * rate.size, 1 / (1 + rate.sum()))


moves = [Gibbs("rate", draw_rate), Gibbs("beta", draw_beta)]
