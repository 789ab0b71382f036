"""NumPyro's models as they are, against known answers and NumPyro's own sampler."""

from pathlib import Path

import arviz_stats
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.contrib.control_flow import scan
from numpyro.infer import MCMC, NUTS
from numpyro.infer.reparam import LocScaleReparam
from scipy import stats

import runner
from samplers import InputError
from tests.answers import STANDARD_ERRORS, assert_mean, assert_same_posterior
from tests.conftest import mcmc, write_model

RNG = np.random.default_rng(0)
GROUP, X = np.repeat(np.arange(6), 8), RNG.normal(size=48)
Y = RNG.normal(1 + RNG.normal(size=6)[GROUP] + 0.5 * X, 0.8)


@numpyro.handlers.reparam(config={"level": LocScaleReparam(0)})
def varying_intercepts(group, x, y=None):
    mean, spread = (
        numpyro.sample("mean", dist.Normal(0, 5)),
        numpyro.sample("spread", dist.HalfNormal(2)),
    )
    slope, sigma = (
        numpyro.sample("slope", dist.Normal(0, 2)),
        numpyro.sample("sigma", dist.Exponential()),
    )
    with numpyro.plate("groups", 6):
        level = numpyro.sample("level", dist.Normal(mean, spread))
    with numpyro.plate("rows", len(x)):
        numpyro.sample("y", dist.Normal(level[group] + slope * x, sigma), obs=y)


def correlated_counts(group, x, y=None):
    factor = numpyro.sample("factor", dist.LKJCholesky(2, 3.0))
    scales = numpyro.sample("scales", dist.LogNormal(-1, 0.4).expand([2]).to_event(1))
    with numpyro.plate("groups", 6):
        z = numpyro.sample("z", dist.Normal().expand([2]).to_event(1))
    effects = numpyro.deterministic("effects", z @ factor.T * scales)
    numpyro.sample("y", dist.Poisson(jnp.exp(effects[group, 0] + effects[group, 1] * x)), obs=y)


def autoregression(y):
    rho, sigma = (
        numpyro.sample("rho", dist.Uniform(-1, 1)),
        numpyro.sample("sigma", dist.HalfCauchy(1)),
    )
    numpyro.factor("shrinkage", -(rho**2))

    def step(previous, seen):
        return numpyro.sample("y", dist.Normal(rho * previous, sigma), obs=seen), None

    scan(step, 0.0, jnp.asarray(y))


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (varying_intercepts, {"group": GROUP, "x": X, "y": Y}),
        (correlated_counts, {"group": GROUP, "x": X, "y": np.abs(Y).astype(int)}),
        (autoregression, {"y": Y}),
    ],
)
@pytest.mark.slow
def test_it_agrees_with_numpyros_own_sampler(sample, model, data):
    tree = sample(model, data, ess=1000)
    assert tree.attrs["status"] == "converged" and set(tree.observed_data) == {"y"}
    kernel = NUTS(model, target_accept_prob=0.95)
    own = MCMC(kernel, num_warmup=500, num_samples=3000, progress_bar=False)
    own.run(jax.random.key(0), **data)
    assert_same_posterior(tree.posterior, own.get_samples(group_by_chain=True))


@pytest.mark.slow
def test_a_file_with_plates_predictions_and_loo():
    text = """
        import numpyro
        import numpyro.distributions as dist
        def model(x, y=None):
            slope = numpyro.sample("slope", dist.Normal(1e4, 1))
            with numpyro.plate("row", len(x)):
                mean = numpyro.deterministic("mean", (slope - 1e4) * x)
                numpyro.sample("y", dist.Normal(mean, 1), obs=y)
    """
    np.savetxt("data.csv", np.c_[X, Y], delimiter=",", header="x,y")
    mcmc("run", write_model(text), "--data", "data.csv", "--inline", "--out", "run", "--ess", 2000)
    tree, precision = runner.predict("run", log_likelihood=True), 1 + X @ X
    assert_mean(tree.posterior.slope - 1e4, X @ Y / precision)
    assert np.any(tree.posterior.slope != tree.posterior.slope.astype("float32"))
    assert tree.posterior["mean"].dims == tree.log_likelihood.y.dims == ("chain", "draw", "row")
    others = precision - X**2
    exact = stats.norm.logpdf(Y, X * (X @ Y - X * Y) / others, np.sqrt(1 + X**2 / others)).sum()
    np.testing.assert_allclose(tree.log_likelihood.y, stats.norm.logpdf(Y, tree.posterior["mean"]))
    loo = arviz_stats.loo(tree)  # its Monte Carlo error is that of its penalty, a sum of variances
    assert loo.elpd == pytest.approx(exact, abs=STANDARD_ERRORS * loo.p * np.sqrt(2 / 2000))
    assert_mean((tree.posterior_predictive.y - tree.posterior["mean"]).mean("row") ** 2, 1 / 48)
    Path("new.csv").write_text("x\n10\n-10\n")
    assert_mean(
        runner.predict("run", "new.csv").predictions.y, [10, -10] * (X @ Y / precision)[None]
    )


@pytest.mark.slow
def test_discrete_sites_and_a_maximum_on_the_natural_scale(sample):
    def model():
        count = numpyro.sample("count", dist.Poisson(4.0))
        numpyro.sample("part", dist.Binomial(count, 0.25))
        with numpyro.plate("pair", 2):
            kind = numpyro.sample("kind", dist.Categorical(jnp.array([0.2, 0.3, 0.5])))
        flag = numpyro.sample("flag", dist.Bernoulli(0.3), infer={"enumerate": "parallel"})
        numpyro.sample("y", dist.Normal(flag, 1), obs=1.0)
        numpyro.sample("scale", dist.Gamma(3, 2))
        numpyro.deterministic("both", kind.sum())

    tree, odds = sample(model), 0.3 / 0.7 * np.exp(0.5)
    truth = {"count": 4, "part": 1, "kind": 1.3, "flag": odds / (1 + odds), "both": 2.6}
    for name, value in truth.items():
        assert_mean(tree.posterior[name], value)
    assert tree.posterior["kind"].dtype.kind == "i"
    best = runner.optimize(model, inline=True, seed=1, starts=2, steps=10)
    assert best.point["scale"] == pytest.approx(1.0, abs=1e-4)


def subsampled():
    with numpyro.plate("rows", 100, subsample_size=10):
        numpyro.sample("x", dist.Normal())


def branching():
    if numpyro.sample("x", dist.Normal()) > 0:
        numpyro.factor("tilt", -1.0)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (subsampled, "subsample"),
        (branching, "cannot trace"),
        (lambda: numpyro.sample("x", dist.Multinomial(3, jnp.ones(2) / 2)), "joint constraint"),
        (lambda: numpyro.sample("x", dist.Delta(1.0)), "point masses"),
        (lambda: numpyro.sample("y", dist.Normal(), obs=1.0), "no latent"),
        (lambda absent: None, "'absent'"),
        (
            lambda: numpyro.factor("f", numpyro.sample("x", dist.Normal().expand([3]))[np.r_[1:4]]),
            "index 3 is out of bounds",
        ),
    ],
)
def test_what_cannot_be_sampled_is_refused_with_the_cause(sample, model, cause):
    with pytest.raises(InputError, match=cause):
        sample(model)


def test_data_under_another_name_are_not_ignored(sample):
    def model(y=None):
        numpyro.sample("obs", dist.Normal(numpyro.sample("mu", dist.Normal()), 1), obs=y)

    with pytest.raises(InputError, match="takes 'y', which the data lack"):
        sample(model, {"obs": [5.0, 5.0]})


def test_a_batched_while_loop_runs(sample):
    def model():
        counts = jax.vmap(lambda n: jax.lax.while_loop(lambda i: i < n, lambda i: i + 1, 0))
        numpyro.sample("x", dist.Normal(counts(jnp.arange(2)), 1))

    assert_mean(sample(model).posterior.x, [0, 1])
