"""Forty annual floods under an extreme-value law with a trend. Its support moves with it."""

import numpy as np

NAMES = ["location", "trend", "scale", "shape"]
LOW, HIGH = np.array([0, -50, 0, -0.6]), np.array([5000, 50, 2000, 1.0])
START = np.array([820.0, 2.0, 240.0, 0.15])

year, chance = np.arange(40) - 20.0, np.random.default_rng(3).random(40)
flow = 820 + 2 * year + 240 * ((-np.log(chance)) ** -0.15 - 1) / 0.15


def log_prob(theta):
    if np.any(theta <= LOW) or np.any(theta > HIGH):
        return -np.inf
    base = 1 + theta[3] * (flow - theta[0] - theta[1] * year) / theta[2]
    if np.any(base <= 0):
        return -np.inf
    exponent = -np.log(base) / theta[3]
    return np.sum((1 + theta[3]) * exponent - np.exp(exponent)) - 40 * np.log(theta[2])
