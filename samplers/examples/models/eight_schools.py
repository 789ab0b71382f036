"""Coaching effects in eight schools, non-centred. The data are from Rubin (1981)."""

import numpy as np

from samplers import Positive, Real

parameters = {
    "mu": Real(),
    "tau": Positive(),
    "z": Real(shape=8, dims="school", coords={"school": list("ABCDEFGH")}),
}
derived_dims = {"theta": "school"}


def prepare():
    return {
        "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
        "sigma": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
    }


def log_prior(mu, tau, z):
    return -0.5 * (mu / 5) ** 2 - np.log1p((tau / 5) ** 2) - 0.5 * np.sum(z**2)


def log_likelihood(mu, tau, z, y, sigma):
    """One term a school."""
    return -0.5 * ((y - mu - tau * z) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))


def derived(mu, tau, z):
    return {"theta": mu + tau * z}


def predict(rng, mu, tau, z, sigma):
    return {"y": rng.normal(mu + tau * z, sigma)}
