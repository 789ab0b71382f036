"""Log price on 24 strongly correlated predictors, 5,000 rows."""

import jax.numpy as jnp

from samplers import Positive, Real

parameters = {"b": Real(shape=24), "Intercept": Real(), "sigma": Positive()}


def prepare(X):
    return {"centred": X[:, 1:] - X[:, 1:].mean(axis=0)}


def log_density(b, Intercept, sigma, Y, centred):
    prior = -0.5 * jnp.sum(b**2)
    prior -= 2 * (jnp.log1p((Intercept - 8) ** 2 / 300) + jnp.log1p(sigma**2 / 300))
    residual = Y - Intercept - centred @ b
    return prior - Y.size * jnp.log(sigma) - 0.5 * jnp.sum(residual**2) / sigma**2
