"""Mass at the limits of floating point, and overflows far from the mass."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import runner
from samplers import Gibbs, Interval, Model, Positive, Real, RunError, Simplex
from samplers.kernels.density import Density
from samplers.model.program import bind
from scripts.measure.targets import TARGETS
from tests.answers import assert_mean


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_mass_within_rounding_of_a_bound(sample, seed):
    tree = sample(TARGETS["pressed against a bound"].model, seed=seed, ess=2000)
    assert tree.attrs["status"] == "converged" and tree.posterior.p.max() < 1
    assert_mean(tree.posterior.p < 0.99, stats.beta.cdf(0.99, 3.01, 0.01))


@given(
    low=st.sampled_from([0.0, -1.0, 2.0, 2459000.5]),
    width=st.sampled_from([1.0, 0.125, 3.0, 100.0]),
    shapes=st.tuples(st.floats(0.005, 3), st.floats(0.005, 3)),
    position=st.floats(-3000, 3000),
)
def test_a_beta_density_is_followed_to_any_depth(low, width, shapes, position):
    (a, b), high = shapes, low + width

    def log_density(p):
        return (a - 1) * np.log(p - low) + (b - 1) * np.log(high - p)

    def gradient(p):
        return log_density(p), (a - 1) / (p - low) - (b - 1) / (high - p)

    model = Model(parameters={"p": Interval(low, high)}, log_density=log_density, gradient=gradient)
    density = Density(bind(model, {}), np.random.default_rng(0))
    exact = a * special.log_expit(position) + b * special.log_expit(-position)
    found = density.at(np.array([position]), gradient=True) - (a + b - 1) * np.log(width)
    assert found == pytest.approx(exact, abs=0.02 + 2e-4 * abs(position))
    slope = a - (a + b) * special.expit(position)
    assert density.target.current.gradient[0] == pytest.approx(slope, abs=1e-3)


def test_a_model_that_rescales_before_it_subtracts(sample):
    def log_density(p):
        share = (p - 2) / 3
        return -0.98 * np.log(share) - 0.99 * np.log(1 - share)

    tree = sample(Model(parameters={"p": Interval(2, 5)}, log_density=log_density), ess=4000)
    assert_mean(tree.posterior.p < 3.5, stats.beta.cdf(0.5, 0.02, 0.01))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_a_vague_gamma_prior_and_a_count_of_zero(sample, seed):
    model = Model(
        parameters={"r": Positive()}, log_density=lambda r: -0.999 * np.log(r) - 1.001 * r
    )
    tree = sample(model, seed=seed)
    assert tree.attrs["status"] == "converged"
    assert_mean(tree.posterior.r > 1e-100, stats.gamma.sf(1.001e-100, 0.001))


def test_shares_of_a_simplex_that_underflow(sample):
    alpha = np.array([0.001, 0.002, 0.004])
    model = Model(
        parameters={"w": Simplex(3)}, log_density=lambda w: np.sum((alpha - 1) * np.log(w))
    )
    assert_mean(sample(model, ess=2000).posterior.w, alpha / alpha.sum())


def test_a_gibbs_draw_of_another_parameter_leaves_a_pressed_one_at_its_depth(sample):
    model = Model(
        parameters={"p": Interval(0, 1), "x": Real()},
        log_density=lambda p, x: -0.99 * np.log(1 - p) - 0.5 * x**2,
        moves=[Gibbs("x", lambda rng: rng.normal())],
    )
    assert_mean(sample(model, ess=2000).posterior.p < 1 - 1e-12, 1 - 1e-12**0.01)


def test_infinity_is_a_rejection_far_from_the_mass_and_an_error_beside_it(sample):
    def beyond(edge):
        return Model(parameters={"x": Real()}, log_density=lambda x: np.inf if x > edge else -x * x)

    assert_mean(sample(beyond(7.0), sampler="slice").posterior.x, 0)
    assert runner.optimize(beyond(7.0), inline=True, seed=1, starts=2).point["x"] == pytest.approx(
        0, abs=1e-4
    )
    with pytest.raises(RunError, match=r"\+inf at x="):
        sample(beyond(1.0))


@pytest.mark.parametrize(
    ("kind", "log_density"),
    [
        (Real(), lambda x: 0.0),
        (Positive(), lambda x: -np.log(x) - x),
        (Positive(), lambda x: -0.5 * np.log(x**2) - 1 / x),
        (Interval(0, 1), lambda x: -np.log(1 - x)),
    ],
)
@pytest.mark.slow
def test_an_improper_posterior_is_named(sample, kind, log_density):
    tree = sample(Model(parameters={"x": kind}, log_density=log_density))
    assert tree.attrs["status"] == "not_converged" and "improper" in tree.attrs["reasons"]


def test_a_proper_posterior_is_never_called_improper(sample):
    huge = sample(lambda x: -0.5 * (x[0] / 1e68 - 100) ** 2, initial=[1e70])
    assert_mean(huge.posterior.theta / 1e68, 100)

    def thin_ridge(a, b):
        return -0.5 * (((a + b) / 1e-4) ** 2 + ((a - b) / 1e4) ** 2)

    ridge = sample(Model(parameters={"a": Real(), "b": Real()}, log_density=thin_ridge))
    assert_mean((ridge.posterior.a - ridge.posterior.b) ** 2, 1e8)

    vague = Model(parameters={"v": Positive()}, log_density=lambda v: -1.001 * np.log(v) - 1e-3 / v)
    reasons = sample(vague).attrs["reasons"]
    assert "floating point" in reasons and "improper" not in reasons
