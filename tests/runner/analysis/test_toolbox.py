"""Optimisation, prediction, Monte Carlo EM and plain Monte Carlo."""

import math

import arviz_stats
import numpy as np
import pytest
from scipy import special, stats

import runner
from samplers import Gibbs, InputError, Interval, Model, Positive, Real, monte_carlo
from tests.answers import PUMPS, assert_mean
from tests.conftest import mcmc, write_model

X = np.linspace(-1, 2, 12)
LINE = {"x": X, "y": 2 * X + np.sin(9 * X)}
REGRESSION = """
    parameters = {"slope": Real()}
    def log_prior(slope): return 0.0
    def log_likelihood(slope, x, y): return -0.5 * ((y - slope * x)**2 + np.log(2 * np.pi))
    def predict(rng, slope, x): return {"y": rng.normal(slope * x)}
"""
SLOPE, VARIANCE = X @ LINE["y"] / (X @ X), 1 / (X @ X)


@pytest.mark.parametrize("cooling", ["geometric", "linear", "logarithmic"])
def test_annealing_finds_the_highest_of_many_peaks(cooling):
    model = Model(
        parameters={"x": Real(4)},
        log_density=lambda x: np.sum(3 * np.cos(2 * np.pi * (x - 3)) - (x - 3) ** 2),
    )
    found = runner.optimize(model, inline=True, seed=1, cooling=cooling)
    assert found.point["x"] == pytest.approx([3] * 4, abs=1e-5)
    assert found.log_density == pytest.approx(12)


@pytest.mark.parametrize(
    ("parameter", "log_density", "unbounded"),
    [
        (Positive(), lambda x: -0.5 * np.log(x) - x, True),
        (Interval(1, 2), lambda x: -0.5 * np.log(x - 1), True),
        (Real(), lambda x: x, True),
        (Positive(), lambda x: -x, False),
        (Positive(), lambda x: -0.5 * np.log(x / 1e-12) ** 2, False),
    ],
)
@pytest.mark.slow
def test_an_unbounded_density_is_reported(parameter, log_density, unbounded):
    model = Model(parameters={"x": parameter}, log_density=log_density)
    assert runner.optimize(model, inline=True, seed=1, starts=4).unbounded == unbounded


@pytest.mark.slow
def test_optimize_on_actors_equals_inline(nodes):
    found = mcmc(
        "optimize", "example:eight_schools", "--seed", 1, "--address", nodes.address, "--json"
    ).json
    assert (
        found["log_density"]
        == runner.optimize("example:eight_schools", seed=1, inline=True).log_density
    )


def test_a_gibbs_conditional_is_never_tempered():
    def never(rng):
        raise AssertionError

    model = Model(
        parameters={"x": Real()}, log_density=lambda x: -((x - 1) ** 2), moves=[Gibbs("x", never)]
    )
    assert runner.optimize(model, inline=True, seed=1).point["x"] == pytest.approx(1, abs=1e-5)


def test_prediction_on_fitted_and_new_data(sample):
    sample(write_model(REGRESSION), LINE, out="run", ess=4000)
    tree = runner.predict("run", log_likelihood=True)
    assert_mean(tree.posterior_predictive.y, SLOPE * X)
    rest = X @ X - X**2
    exact = stats.norm.logpdf(
        LINE["y"], X * (X @ LINE["y"] - X * LINE["y"]) / rest, np.sqrt(1 + X**2 / rest)
    )
    assert arviz_stats.loo(tree).elpd == pytest.approx(exact.sum(), abs=0.05)

    x, y = np.array([3.0, -2.0]), np.array([5.0, -4.5])
    np.savez("new.npz", x=x, y=y)
    mcmc("predict", "run", "--data", "new.npz")
    tree = runner.load("run")
    assert_mean((tree.predictions.y - SLOPE * x) ** 2, 1 + x**2 * VARIANCE)
    density = tree.predictive_density
    assert np.all(
        np.abs(density.y - stats.norm.logpdf(y, SLOPE * x, np.sqrt(1 + x**2 * VARIANCE)))
        < 4.5 * density.y_mcse
    )
    assert "predictive_density" not in runner.predict("run", {"x": X + 1}).children, (
        "it used the old y"
    )
    assert "posterior_predictive" in runner.resume("run", ess=5000, inline=True).children

    square = runner.expectation("run", lambda slope, x: (slope * x[-1]) ** 2)
    assert abs(square.value - 4 * (SLOPE**2 + VARIANCE)) < 4.5 * square.error < 0.3


def test_new_data_are_never_centred_on_themselves(sample):
    text = REGRESSION.replace("slope * x", "slope * centred").replace(", x", ", centred")
    sample(
        write_model(text + "    def prepare(x): return {'centred': x - x.mean()}"), LINE, out="run"
    )
    with pytest.raises(InputError, match="all the rows together"):
        runner.predict("run", {"x": np.array([5.0, 6.0])})
    assert runner.predict("run", {"centred": np.array([4.5, 5.5])}).predictions.y.shape[2] == 2


@pytest.mark.slow
def test_monte_carlo_em_reaches_the_marginal_maximum():
    def log_density(shape, beta, rate, failures, time):
        prior = shape * np.log(beta) - math.lgamma(shape) + (shape - 1) * np.log(rate) - beta * rate
        return np.sum(prior + failures * np.log(rate) - rate * time)

    model = Model(
        parameters={"shape": Positive(), "beta": Positive(), "rate": Positive(10)},
        log_density=log_density,
        moves=[
            Gibbs(
                "rate",
                lambda rng, shape, beta, failures, time: rng.gamma(
                    shape + failures, 1 / (beta + time)
                ),
            )
        ],
    )
    found = runner.monte_carlo_em(model, PUMPS, estimate=["shape", "beta"], seed=1)
    assert list(found.point.values()) == pytest.approx([0.822269, 1.258954], rel=0.01)
    assert found.ess > 400


def test_integration_meets_its_error():
    estimate = monte_carlo.integrate(
        lambda x: np.exp(-np.sum(x**2, axis=1)), [0, 0], [1, 2], error=5e-4, rng=1
    )
    assert (
        abs(estimate.value - np.pi / 4 * special.erf(1) * special.erf(2))
        < 4.5 * estimate.error
        <= 4.5 * 5e-4
    )


def test_discrete_and_approximately_normal_draws():
    assert_mean(monte_carlo.inverse_cdf([1, 0, 3], 10_000, rng=1)[None], 1.5)
    draws = monte_carlo.twelve_uniforms(100_000, rng=1)[None]
    assert_mean(np.stack([draws, draws**2, draws**4], axis=2), [0, 1, 2.9])


def test_rejection_reports_its_rate_and_refuses_a_low_envelope():
    def sampled(height):
        beta = stats.beta(4, 2).logpdf
        return monte_carlo.rejection(
            beta, lambda rng, n: rng.random(n), lambda x: np.log(height) + 0 * x, 50_000, rng=1
        )

    assert_mean(sampled(2.5).draws[None], 2 / 3)
    assert sampled(2.5).acceptance_rate == pytest.approx(0.4, abs=0.01)
    with pytest.raises(InputError, match="too low"):
        sampled(2.0)


def test_the_map_in_many_dimensions_follows_the_gradient_without_any_jacobian():
    shapes = np.linspace(2, 50, 300)

    def log_density(x):
        return np.sum((shapes - 1) * np.log(x) - x)

    model = Model(
        parameters={"x": Positive(300)},
        log_density=log_density,
        gradient=lambda x: (log_density(x), (shapes - 1) / x - 1),
    )
    found = runner.optimize(model, starts=1, seed=1, inline=True)
    np.testing.assert_allclose(found.point["x"], shapes - 1, rtol=1e-5)
