"""Three overlapping Lorentzian lines on a sloping baseline, kept in order."""

import numpy as np

NAMES = [f"{name}_{line}" for line in "abc" for name in ("centre", "width", "area")]
NAMES += ["level", "slope"]
LOW = np.array([1300, 1, 0] * 3 + [0, -1.0])
HIGH = np.array([1700, 100, 1e5] * 3 + [1000, 1.0])
START = np.array([1350, 25, 9000, 1580, 14, 12000, 1612, 10, 2200, 110, 0.04])

shift = np.linspace(1200, 1800, 240)


def counts(theta):
    centre, width, area = theta[:9].reshape(3, 3).T[..., None]
    lines = area * width / np.pi / ((shift - centre) ** 2 + width**2)
    return lines.sum(axis=0) + theta[9] + theta[10] * (shift - 1500)


seen = counts(START) + 11 * np.random.default_rng(4).standard_normal(240)


def log_prob(theta):
    if np.any(theta <= LOW) or np.any(theta > HIGH) or not theta[0] < theta[3] < theta[6]:
        return -np.inf
    return -0.5 * np.sum(((seen - counts(theta)) / 11) ** 2)
