"""The galaxy mixture in Eryn, for a Python that has it. Saves k, and prints the seconds it took."""

import sys
import time

import numpy as np
from eryn.ensemble import EnsembleSampler
from eryn.moves import GaussianMove
from eryn.prior import ProbDistContainer
from eryn.state import State
from scipy import stats

WALKERS, MOST, STEPS, BURN_IN = 64, 30, 4000, 1500
y = np.loadtxt(sys.argv[1], skiprows=1)
centre, span = (y.min() + y.max()) / 2, np.ptp(y)
# A component is (weight, mean, precision times beta), whose priors are then independent.
priors = {
    "component": ProbDistContainer(
        {0: stats.expon(), 1: stats.norm(centre, span), 2: stats.gamma(2)}
    ),
    "log_beta": ProbDistContainer({0: stats.loggamma(0.2, loc=np.log(span**2 / 10))}),
}


def log_likelihood(values, groups):
    (weight, mean, scaled), owner = values[0].T, groups[0]
    precision = scaled / np.exp(values[1][owner, 0])
    terms = (weight * np.sqrt(precision))[:, None] * np.exp(
        -0.5 * precision[:, None] * (y - mean[:, None]) ** 2
    )
    firsts = np.flatnonzero(np.diff(owner, prepend=-1))
    mixed = np.add.reduceat(terms, firsts) / np.add.reduceat(weight, firsts)[:, None]
    return np.log(mixed + 1e-300).sum(axis=1)


steps = {"component": np.diag([0.15, 0.2, 0.2]) ** 2, "log_beta": np.array([[0.15**2]])}
sampler = EnsembleSampler(
    WALKERS,
    {"component": 3, "log_beta": 1},
    log_likelihood,
    priors,
    branch_names=list(priors),
    nbranches=2,
    nleaves_max={"component": MOST, "log_beta": 1},
    nleaves_min={"component": 1, "log_beta": 1},
    moves=GaussianMove(steps),
    rj_moves=True,
    vectorize=True,
    provide_groups=True,
)
coordinates = {
    "component": priors["component"].rvs((1, WALKERS, MOST)),
    "log_beta": np.zeros((1, WALKERS, 1, 1)),
}
coordinates["component"][:, :, :6, 1] = [10, 19, 20, 22, 24, 33]
in_use = {
    "component": np.tile(np.arange(MOST) < 6, (1, WALKERS, 1)),
    "log_beta": np.ones((1, WALKERS, 1), bool),
}
state = sampler.run_mcmc(State(coordinates, inds=in_use), BURN_IN)
began = time.perf_counter()
sampler.run_mcmc(state, STEPS)
print(time.perf_counter() - began)
np.save(sys.argv[2], sampler.get_nleaves()["component"][BURN_IN:, 0].T)
