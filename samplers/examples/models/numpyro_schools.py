"""Eight schools in NumPyro (Rubin 1981)."""

import numpy as np
import numpyro
import numpyro.distributions as dist

Y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
SIGMA = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def model(y=Y, sigma=SIGMA):
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", len(sigma)):
        theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("z", dist.Normal()))
        numpyro.sample("y", dist.Normal(theta, sigma), obs=y)
