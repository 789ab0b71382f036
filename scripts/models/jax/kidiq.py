"""Children's test scores against their mothers' IQ: an uncentred regression."""

import jax.numpy as jnp

from samplers import Positive, Real

parameters = {"beta": Real(shape=2), "sigma": Positive()}


def log_density(beta, sigma, kid_score, mom_iq):
    residual = (kid_score - beta[0] - beta[1] * mom_iq) / sigma
    prior = -jnp.log1p((sigma / 2.5) ** 2)
    return prior - residual.size * jnp.log(sigma) - 0.5 * jnp.sum(residual**2)
