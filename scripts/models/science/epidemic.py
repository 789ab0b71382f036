"""Daily cases of an outbreak with a latent period, of which an unknown share is reported."""

import numpy as np

NAMES = ["contact", "latency", "recovery", "log_seed", "reported"]
LOW, HIGH = np.array([0.05, 1.0, 2.0, -2.0, 0.01]), np.array([3.0, 8.0, 12.0, 6.0, 1.0])
START = np.array([0.55, 3.0, 5.0, 2.0, 0.3])


def cases(theta):
    contact, latency, recovery, log_seed, reported = theta.tolist()
    susceptible, exposed, infectious, daily = 2e4, np.exp(log_seed), 0.0, []
    for _ in range(90):
        infected, ill = susceptible * min(contact * infectious / 2e4, 1), exposed / latency
        susceptible, exposed = susceptible - infected, exposed + infected - ill
        infectious += ill - infectious / recovery
        daily.append(reported * ill + 0.1)
    return np.array(daily)


seen = np.random.default_rng(2).poisson(cases(START))


def log_prob(theta):
    if np.any(theta <= LOW) or np.any(theta > HIGH):
        return -np.inf
    expected = cases(theta)
    return np.sum(seen * np.log(expected) - expected)
