"""A faint resonance over a falling background, with six constrained nuisances."""

import numpy as np

NAMES = ["signal", "background", "fall", *(f"nuisance_{number}" for number in range(6))]
LOW, HIGH = np.array([0, 0, 0] + [-5.0] * 6), np.array([2000, 1e5, 0.2] + [5.0] * 6)
START = np.array([60, 9000, 0.03] + [0.1] * 6)

mass = np.linspace(100, 160, 40)
ripples = 0.02 * np.cos(np.outer([1, 2, 3], mass - 100) * np.pi / 60)


def expected(theta):
    width, centre = 2 * np.exp(0.1 * theta[3]), 125 + 0.4 * theta[4]
    peak = theta[0] * 1.15 ** theta[5] * np.exp(-0.5 * ((mass - centre) / width) ** 2) * 0.6 / width
    smooth = np.exp(-theta[2] * (mass - 100) + theta[6:] @ ripples)
    return peak + theta[1] * smooth / smooth.sum()


seen = np.random.default_rng(9).poisson(expected(START))


def log_prob(theta):
    if np.any(theta <= LOW) or np.any(theta > HIGH):
        return -np.inf
    mean = expected(theta)
    return np.sum(seen * np.log(mean / seen) - mean + seen) - 0.5 * theta[3:] @ theta[3:]
