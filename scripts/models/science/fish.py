"""Growth of two sexes of a fish, from a catch with few old ones."""

import numpy as np

NAMES = [f"{name}_{sex}" for sex in "fm" for name in ("longest", "rate", "birth")] + ["scatter"]
LOW = np.array([20, 0.01, -5] * 2 + [0.0])
HIGH = np.array([200, 2, 0.9] * 2 + [1.0])
START = np.array([72, 0.22, -0.6, 61, 0.28, -0.4, 0.09])

rng = np.random.default_rng(8)
age, sex = 1 + rng.gamma(2.5, 1.4, 150), rng.integers(2, size=150)


def log_length(theta):
    longest, rate, birth = theta[:6].reshape(2, 3)[sex].T
    return np.log(-longest * np.expm1(-rate * (age - birth)))


seen = log_length(START) + 0.09 * rng.standard_normal(150)


def log_prob(theta):
    if np.any(theta <= LOW) or np.any(theta > HIGH):
        return -np.inf
    return -0.5 * np.sum(((seen - log_length(theta)) / theta[6]) ** 2) - 150 * np.log(theta[6])
