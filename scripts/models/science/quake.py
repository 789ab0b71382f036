"""An earthquake outside its network, from arrival times with outliers. Depth meets the surface."""

import numpy as np

NAMES = ["east", "north", "depth", "origin", "speed"]
LOW, HIGH = np.array([-200, -200, 0, 43190, 4.0]), np.array([200, 200, 60, 43220, 8.0])
START = np.array([48.0, -31.0, 8.0, 43205.0, 6.0])
BALL = np.full(5, 1e-4)

rng = np.random.default_rng(5)
stations = rng.uniform(-40, 40, (14, 2))


def arrivals(theta):
    distance = np.sqrt(np.sum((stations - theta[:2]) ** 2, axis=1) + theta[2] ** 2)
    return theta[3] + np.concatenate([distance, 1.73 * distance]) / theta[4]


seen = arrivals(START) + 0.15 * rng.standard_t(4, 28)


def log_prob(theta):
    if np.any(theta <= LOW) or np.any(theta > HIGH):
        return -np.inf
    return -2.5 * np.sum(np.log1p(((seen - arrivals(theta)) / 0.15) ** 2 / 4))
