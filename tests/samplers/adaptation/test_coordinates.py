"""The learnt change of coordinates: its calculus, what it learns, and what that does for a run."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from samplers.adaptation.hubs import relearnt
from samplers.chain.coordinates import Coordinates, Draws
from scripts.measure.targets import TARGETS
from tests.answers import assert_mean


@given(seed=st.integers(0, 10**6), hubs=st.integers(1, 4), is_rotated=st.booleans())
def test_the_inverse_jacobian_and_gradient_agree_with_differences(seed, hubs, is_rotated):
    rng, size, bending = np.random.default_rng(seed), hubs + 4, min(hubs, 3)
    order = rng.permutation(size)
    change = Coordinates(
        hubs=order[:hubs],
        effects=order[hubs + 1 :],
        centre=rng.normal(size=size),
        scale=rng.uniform(0.5, 2, size),
        basis=stats.ortho_group.rvs(3, random_state=rng) if is_rotated else np.zeros((0, 0)),
        terms=0.4 * rng.normal(size=(3, 5, hubs + 1)),
        bends=0.2 * rng.normal(size=(3, bending * (bending + 1) // 2)),
    )

    def learnt(x):
        return change.of(Draws(x, -0.5 * np.sum(x**2, axis=-1), -x))

    position = rng.normal(size=(1, size))
    point, height, gradient = learnt(position)
    np.testing.assert_allclose(change.positions(point), position, atol=1e-9)
    up, down = (change.positions(point + step * np.eye(size)) for step in (1e-6, -1e-6))
    log_jacobian = np.linalg.slogdet((up - down) / 2e-6)[1]
    assert height[0] + 0.5 * np.sum(position**2) == pytest.approx(log_jacobian, abs=1e-5)
    slopes = (learnt(up).log_densities - learnt(down).log_densities) / 2e-6
    np.testing.assert_allclose(gradient[0], slopes, rtol=1e-4, atol=1e-5)


def groups(rng, count, is_centred):
    """Effects given a mean and a log-scale, in groups of unequal size."""
    y, precision = np.linspace(-2, 2, 12), np.geomspace(0.2, 30, 12)
    mean, log_scale = rng.normal(size=(2, count, 1))
    scale = np.exp(log_scale)
    total = scale**-2 + precision
    centre = (mean / scale**2 + y * precision) / total
    theta = centre + rng.normal(size=(count, 12)) / np.sqrt(total)
    pulls, z = total * (centre - theta), (theta - mean) / scale

    # The hubs' own gradients, by differences of the conditional density.
    def log_density(mean, log_scale):
        total = np.exp(-2 * log_scale) + precision
        centre = (mean * np.exp(-2 * log_scale) + y * precision) / total
        value = theta if is_centred else mean + np.exp(log_scale) * z
        terms = np.log(total) / 2 - total * (value - centre) ** 2 / 2 + log_scale * (not is_centred)
        return terms.sum(axis=1, keepdims=True) - (mean**2 + log_scale**2) / 2

    base = log_density(mean, log_scale)
    slopes = [(log_density(mean + a, log_scale + b) - base) / 1e-7 for a, b in 1e-7 * np.eye(2)]
    points = np.hstack([mean, log_scale, theta if is_centred else z])
    return Draws(points, base[:, 0], np.hstack([*slopes, pulls * (1 if is_centred else scale)]))


@pytest.mark.parametrize("is_centred", [True, False])
def test_gradients_open_a_funnel_in_either_form(is_centred):
    rng = np.random.default_rng(0)
    change = relearnt(Coordinates(), groups(rng, 300, is_centred))
    fresh = change.of(groups(rng, 3000, is_centred))
    assert {0, 1} <= set(change.hubs)
    assert np.abs(fresh.points + fresh.gradients)[:, change.effects].mean() < 0.1


@pytest.mark.parametrize("has_gradients", [True, False])
def test_a_correlated_normal_is_left_as_it_is(has_gradients):
    covariance = 0.3 * np.eye(8) + 0.7
    points = np.random.default_rng(1).multivariate_normal(np.zeros(8), covariance, 400)
    gradients = -points @ np.linalg.inv(covariance) if has_gradients else None
    assert not relearnt(Coordinates(), Draws(points, np.zeros(400), gradients))


@pytest.mark.parametrize("name", ["funnel", "funnel with a gradient"])
def test_the_neck_of_a_funnel_gets_its_share(sample, name):
    tree = sample(TARGETS[name].model)
    assert tree.attrs["status"] == "converged"
    assert_mean(tree.posterior.v < stats.norm.ppf(0.05, scale=3), 0.05)
