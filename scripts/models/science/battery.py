"""The impedance of a cell: two arcs and diffusion, on scales from microfarads to ohms."""

import numpy as np

NAMES = ["series", "film", "film_capacity", "transfer", "layer", "exponent", "diffusion"]
LOW, HIGH = np.array([0, 0, 0, 0, 0, 0.5, 0]), np.array([100, 100, 1e-4, 500, 1e-1, 1, 200])
START = np.array([4.0, 9.0, 6e-6, 35.0, 4e-4, 0.88, 14.0])

frequency = 2j * np.pi * np.geomspace(0.1, 1e5, 45)


def impedance(theta):
    film = 1 / (1 / theta[1] + frequency * theta[2])
    slow = theta[3] + theta[6] / np.sqrt(frequency)
    return theta[0] + film + 1 / (1 / slow + theta[4] * frequency ** theta[5])


error = 0.03 * np.abs(impedance(START))
seen = impedance(START) + error * ([1, 1j] @ np.random.default_rng(7).standard_normal((2, 45)))


def log_prob(theta):
    if np.any(theta <= LOW) or np.any(theta > HIGH):
        return -np.inf
    return -0.5 * np.sum(np.abs((seen - impedance(theta)) / error) ** 2)
