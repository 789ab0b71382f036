"""Coaching effects in eight schools, non-centred."""

import jax.numpy as jnp

from samplers import Positive, Real

parameters = {"mu": Real(), "tau": Positive(), "z": Real(shape="J")}


def log_density(mu, tau, z, y, sigma):
    prior = -0.5 * (mu / 5) ** 2 - jnp.log1p((tau / 5) ** 2) - 0.5 * jnp.sum(z**2)
    return prior - 0.5 * jnp.sum(((y - mu - tau * z) / sigma) ** 2)


def derived(mu, tau, z):
    return {"theta": mu + tau * z}
