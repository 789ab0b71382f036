"""Daily returns with clustered volatility and heavy tails, close to the edge of stationarity."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import gammaln

NAMES = ["drift", "base", "reaction", "memory", "freedom"]
LOW, HIGH = np.array([-0.01, 0, 0, 0, 2.1]), np.array([0.01, 1e-3, 1, 1, 40])
START = np.array([4e-4, 3e-6, 0.09, 0.89, 6.0])

returns, variance = np.zeros(1200), 1.5e-4
for day, shock in enumerate(np.random.default_rng(10).standard_t(6, 1200) * np.sqrt(4 / 6)):
    returns[day] = 4e-4 + np.sqrt(variance) * shock
    variance = 3e-6 + (0.09 * shock**2 + 0.89) * variance


def log_prob(theta):
    drift, base, reaction, memory, freedom = theta
    if np.any(theta <= LOW) or np.any(theta > HIGH) or reaction + memory >= 1:
        return -np.inf
    squares = (returns - drift) ** 2
    news = np.append(1.5e-4, base + reaction * squares[:-1])
    scale = (freedom - 2) * lfilter([1], [1, -memory], news)
    constant = gammaln((freedom + 1) / 2) - gammaln(freedom / 2)
    return np.sum(constant - 0.5 * np.log(scale) - (freedom + 1) / 2 * np.log1p(squares / scale))
