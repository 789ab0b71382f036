"""A dose-response curve whose upper plateau is barely reached."""

import numpy as np

NAMES = ["floor", "ceiling", "log_potency", "steepness", "noise"]
LOW, HIGH = np.array([-50, 20, -10, 0.1, 0]), np.array([50, 200, -3, 5, 50.0])
START = np.array([4.0, 96.0, -6.2, 1.1, 6.0])

log_dose = np.repeat(np.linspace(-9, -5.2, 9), 3)


def response(theta):
    return theta[0] + (theta[1] - theta[0]) / (1 + 10 ** (theta[3] * (theta[2] - log_dose)))


seen = response(START) + 6 * np.random.default_rng(6).standard_normal(27)


def log_prob(theta):
    if np.any(theta <= LOW) or np.any(theta > HIGH):
        return -np.inf
    return -0.5 * np.sum(((seen - response(theta)) / theta[4]) ** 2) - 27 * np.log(theta[4])
