"""Enzyme kinetics with a competitive inhibitor, in molar units. Two constants trade off."""

import numpy as np

NAMES = ["top_rate", "michaelis", "inhibition", "noise"]
LOW, HIGH = np.zeros(4), np.array([1e-4, 1e-2, 1e-3, 1.0])
START = np.array([2e-6, 3e-4, 4e-5, 0.08])

substrate, inhibitor = (
    grid.ravel() for grid in np.meshgrid(np.geomspace(2e-5, 4e-4, 7), [0, 3e-5, 1e-4])
)


def rate(theta):
    return theta[0] * substrate / (substrate + theta[1] * (1 + inhibitor / theta[2]))


seen = np.log(rate(START)) + START[3] * np.random.default_rng(1).standard_normal(21)


def log_prob(theta):
    if np.any(theta <= LOW) or np.any(theta > HIGH):
        return -np.inf
    return -0.5 * np.sum(((seen - np.log(rate(theta))) / theta[3]) ** 2) - 21 * np.log(theta[3])
