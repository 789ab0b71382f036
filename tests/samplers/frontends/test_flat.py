"""Flat functions, as users of emcee, dynesty and nautilus bring them."""

from pathlib import Path

import emcee
import numpy as np
import pytest
from scipy import special, stats

import runner
from samplers import InputError
from samplers.frontends import flat_options, front_end_of
from tests.answers import assert_mean, assert_same_posterior
from tests.conftest import mcmc, write_model

RNG = np.random.default_rng(7)
X = np.sort(RNG.uniform(0, 10, 40))
ERRORS = RNG.uniform(0.2, 0.6, 40)
Y = (3 - 0.8 * X) * (1 + 0.3 * RNG.normal(size=40)) + ERRORS * RNG.normal(size=40)


def line(theta, x, y, errors):
    slope, intercept, log_scatter = theta
    if not (-5 < slope < 1 and 0 < intercept < 10 and -8 < log_scatter < 1):
        return -np.inf
    fitted = intercept + slope * x
    variance = errors**2 + (fitted * np.exp(log_scatter)) ** 2
    return -0.5 * np.sum((y - fitted) ** 2 / variance + np.log(variance))


def normal(theta):
    return -0.5 * np.sum((theta - 1) ** 2, axis=-1)


def test_a_line_fit_moves_over_from_emcee_with_the_same_answer(sample):
    walkers = [-0.8, 3, -1] + 1e-4 * RNG.normal(size=(32, 3))
    theirs = emcee.EnsembleSampler(32, 3, line, args=(X, Y, ERRORS))
    theirs.run_mcmc(emcee.State(walkers, random_state=np.random.RandomState(1).get_state()), 1500)
    chain = dict(zip(("m", "b", "log f"), theirs.get_chain(discard=300).T, strict=True))
    tree = sample(line, initial=walkers, args=(X, Y, ERRORS), names=list(chain))
    assert_same_posterior(tree.posterior, chain)


@pytest.mark.parametrize("seed", range(3))
def test_the_function_is_never_called_outside_its_bounds(sample, seed):
    seen = []

    def log_prob(theta):
        seen.append(theta.copy())
        return normal(theta)

    bounds = [(0, 0.5), (2, None), (None, -1), None]
    tree = sample(log_prob, initial=[0, 2.5, -3, 0], bounds=bounds, seed=seed)
    low, high = np.array([0, 2, -np.inf, -np.inf]), np.array([0.5, np.inf, -1, np.inf])
    assert np.all((low <= seen) & (seen <= high))
    assert_mean(tree.posterior.theta, stats.truncnorm.mean(low - 1, high - 1, loc=1))
    exact = np.log(np.sqrt(2 * np.pi) * (special.ndtr(high - 1) - special.ndtr(low - 1))).sum()
    assert abs(tree.attrs["log_evidence"] - exact) < 4.5 * tree.attrs["log_evidence_error"]


def with_blobs(theta):
    if theta[0] < 0:
        return -np.inf
    return normal(theta), theta.sum(), np.outer(theta, theta)


@pytest.mark.parametrize("sampler", ["auto", "slice", "tempering"])
def test_blobs_are_those_of_the_draw_and_cost_no_call(sample, sampler):
    calls = []

    def log_prob(theta):
        calls.append(1)
        return with_blobs(theta)

    options = {"initial": [-0.001, 1.0], "sampler": sampler, "ess": 100}
    posterior = (tree := sample(log_prob, blobs=["total", "outer"], **options)).posterior
    theta, count = posterior.theta.values, len(calls)
    np.testing.assert_allclose(posterior.total, theta.sum(axis=2))
    np.testing.assert_allclose(posterior.outer, theta[..., None] * theta[..., None, :])
    calls.clear()
    without = sample(log_prob, blobs=False, **options)
    assert count == len(calls) and list(without.posterior) == ["theta"]
    assert np.array_equal(without.posterior.theta, tree.posterior.theta)


def test_blobs_without_names_keep_their_numbers(sample):
    def log_prob(theta):
        return (
            normal(theta),
            "words",
            {"twice": 2 * theta[0], "kind": None},
            np.ones(1 + (theta[0] > 1)),
        )

    posterior = sample(log_prob, initial=[0.0]).posterior
    assert set(posterior) == {"theta", "blob_1_twice", "blob_2"}
    np.testing.assert_allclose(posterior.blob_1_twice, 2 * posterior.theta[..., 0])
    assert np.array_equal(np.isnan(posterior.blob_2[..., 0]), posterior.theta[..., 0] > 1)


def test_compiled_blobs(sample):
    tree = sample(lambda theta: (-0.5 * theta[0] ** 2, 3 * theta[0]), initial=[0.0], out="run")
    np.testing.assert_allclose(tree.posterior.blob_0, 3 * tree.posterior.theta[..., 0])
    assert "compiled by Numba" in mcmc("status", "run").out


FILE = """
initial, names, bounds = [1.0, 3.0], ["level", "phase"], [(0, None), (0, 2 * np.pi)]
periodic, blobs, covariance = ["phase"], ["height"], [0.3, 0.2]

def log_prob(theta, y):
    time.sleep(0.0006)
    return -0.5 * np.sum((y - theta[0]) ** 2) + 20 * np.cos(theta[1]), theta[0] * np.cos(theta[1])
"""


@pytest.mark.slow
def test_a_file_on_more_workers_than_chains_and_across_a_resume(sample, nodes):
    Path("data.csv").write_text("y\n4\n5\n6\n")
    words = "--data", "data.csv", "--seed", 1, "--address", nodes.address, "--workers", 6
    mcmc("run", write_model(FILE), "--out", "run", "--max-draws", 70, *words, code=3)
    resumed = runner.resume("run", max_draws=600, ess=10**5, inline=True)
    straight = sample("model.py", "data.csv", max_draws=600, out="straight")
    posterior = runner.resume("straight", ess=10**5, inline=True).posterior
    assert resumed.posterior.equals(posterior) and straight.attrs["status"] == "converged"
    np.testing.assert_allclose(posterior.height, posterior["level"] * np.cos(posterior.phase))
    assert_mean(posterior["level"], 5)
    assert_mean(np.sin(posterior.phase), 0)


@pytest.mark.parametrize("form", ["array", "rows", "columns"])
def test_a_vectorised_function_gets_batches(sample, form):
    shapes = []

    def log_prob(points):
        shapes.append(points.shape)
        both = np.where(points[:, 0] > 0, normal(points), -np.inf), points[:, 1]
        return {"array": both[0], "rows": list(zip(*both, strict=True)), "columns": both}[form]

    tree = sample(log_prob, initial=np.ones(3), vectorize=True)
    assert_mean(tree.posterior.theta, [stats.truncnorm.mean(-1, np.inf, 1), 1, 1])
    assert {shape[1:] for shape in shapes} == {(3,)} and len(shapes) < tree.attrs["evaluations"] / 4
    assert form == "array" or np.array_equal(tree.posterior.blob_0, tree.posterior.theta[..., 1])


def test_draws_are_the_same_though_rounding_depends_on_the_batch(sample, nodes):
    def log_prob(points):
        return normal(points) + 1e-11 * np.sin(len(points) + np.arange(len(points)))

    options = {"initial": np.zeros(2), "vectorize": True, "ess": 10**5}
    sample(
        log_prob, out="run", max_draws=77, inline=False, address=nodes.address, workers=5, **options
    )
    resumed, straight = (
        runner.resume("run", log_prob, max_draws=300, inline=True),
        sample(log_prob, max_draws=300, **options),
    )
    assert resumed.posterior.equals(straight.posterior)
    assert np.array_equal(resumed.sample_stats.lp, straight.sample_stats.lp)


def correlated(x):
    return stats.multivariate_normal.logpdf(x, cov=0.05 * np.eye(3) + 0.95)


def in_place(unit):
    unit *= 20
    unit -= 10
    return unit


def test_a_prior_transform_gives_the_evidence(sample):
    tree = sample(correlated, prior_transform=in_place, ndim=3, out="run")
    assert_mean(tree.posterior.theta**2, np.ones(3))
    assert abs(tree.attrs["log_evidence"] + 3 * np.log(20)) < 4.5 * tree.attrs["log_evidence_error"]
    with pytest.raises(InputError, match="prior_transform"):
        runner.resume("run", correlated, ess=900, inline=True)
    again = runner.resume("run", correlated, prior_transform=in_place, ess=900, inline=True)
    assert again.posterior.sel(draw=tree.posterior.draw).equals(tree.posterior)


@pytest.mark.slow
def test_a_prior_of_nautilus_names_the_parameters(sample, nodes):
    from nautilus import Prior

    prior = Prior()
    prior.add_parameter("a", dist=(-5, 5))
    prior.add_parameter("b", dist=stats.norm(0, 2))

    def likelihood(named):
        return stats.norm.logpdf(named["a"], 0.5, 0.1) + stats.norm.logpdf(named["b"], 1, 1)

    where = {"inline": False, "address": nodes.address}
    tree = sample(likelihood, prior_transform=prior.unit_to_dictionary, ndim=2, **where)
    assert_mean(tree.posterior.a, 0.5)
    assert_mean(tree.posterior.b, 0.8)
    exact = np.log(0.1) + stats.norm.logpdf(1, 0, np.sqrt(5))
    assert abs(tree.attrs["log_evidence"] - exact) < 4.5 * tree.attrs["log_evidence_error"]


@pytest.mark.parametrize("seed", range(3))
def test_modes_at_the_edges_of_the_prior_are_found(sample, seed):
    centres = np.array([[0.0, 0.0], [9.4, -9.4], [-9.4, 3.0]])

    def likelihood(x):
        return special.logsumexp(
            -0.5 * np.sum((x[:, None] - centres) ** 2, axis=2) / 0.1**2, axis=1
        )

    tree = sample(
        likelihood, prior_transform=in_place, ndim=2, names=["x", "y"], vectorize=True, seed=seed
    )
    assert_mean(np.stack([tree.posterior.x > 5, tree.posterior.x < -5], 2), [1 / 3] * 2)


def test_a_flat_function_in_jax_has_a_gradient(sample):
    import jax.numpy as jnp

    tree = sample(lambda t: -0.5 * jnp.sum((t - 1) ** 2), initial=np.ones(3), sampler="nuts")
    assert_mean(tree.posterior.theta, np.ones(3))


def test_a_jax_function_of_one_point_is_mapped_over_batches(sample):
    import jax.numpy as jnp

    def log_prob(theta):
        a, b = theta
        return -0.5 * (a - 1) ** 2 - jnp.cosh(b - a)

    tree = sample(log_prob, initial=np.ones(2), vectorize=True)
    assert_mean(tree.posterior.theta, np.ones(2))
    given = flat_options.as_data(np.ones(2), (), {}, vectorize=True)
    rows = np.random.default_rng(0).normal(size=(7, 2))
    batched = front_end_of(log_prob, given).program.batched
    np.testing.assert_allclose(batched(rows)[:, 0], [log_prob(row) for row in rows], rtol=1e-12)


def test_a_jitted_function_of_rows_is_compiled_for_few_sizes(sample):
    import jax

    sizes = []

    @jax.jit
    def log_prob(rows):
        total = -0.5 * (rows[:, 0] - 1) ** 2 - 0.5 * rows[:, 1] ** 2
        sizes.append(len(rows))
        return total

    assert_mean(sample(log_prob, initial=np.ones(2), vectorize=True).posterior.theta, [1, 0])
    assert set(sizes) <= {1, 4, 16, 64, 256} and max(sizes) > 16


@pytest.mark.parametrize("factor", [1e-5, 1, 1e5])
def test_a_covariance_is_only_a_guess(sample, factor):
    tree = sample(
        correlated,
        initial=np.ones(3),
        covariance=np.eye(3) * factor**2,
        bounds=[(-9, 9), (None, 9), None],
    )
    assert_mean(tree.posterior.theta**2, np.ones(3))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"names": ["a"]}, "`names` is for 1 parameters.*has 2"),
        ({"names": ["a", "a"]}, "'a' is the name of two"),
        ({"names": ["a", "b/c"]}, "slash"),
        ({"names": {"a", "b"}}, "list of names"),
        ({"names": ["a", "b"], "blobs": ["a"]}, "'a' is the name of two"),
        ({"bounds": [0, 1]}, "one .low, high. pair"),
        ({"bounds": [(0, 1)] * 3}, "`bounds` is for 3"),
        ({"bounds": [(0, 1), (1, 0)]}, r"low end of theta\[1\]"),
        ({"bounds": [(0, 1), (2, 3)]}, r"outside the bounds of theta\[1\]"),
        ({"bounds": {"c": (0, 1)}, "names": ["a", "b"]}, "`bounds` has 'c'"),
        ({"periodic": [0]}, "both ends of its period"),
        ({"periodic": [2]}, "2, which is no parameter"),
        ({"periodic": ["phase"], "names": ["a", "phi"]}, "Did you mean 'phi'"),
        ({"covariance": np.eye(3)}, "2 by 2"),
        ({"covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"covariance": [1, -1]}, "positive sds"),
        ({"blobs": ["x"]}, "`blobs` has 1 names.*returned 0"),
        ({"vectorize": "yes"}, "True or False"),
        ({"ndim": 3}, "`ndim` is for 3"),
        ({"prior_transform": in_place, "ndim": 2}, "takes the place of `initial`"),
        ({"prior_transform": in_place, "initial": None}, "`prior_transform` and `ndim`"),
        ({"initial": "nowhere"}, "no run at"),
    ],
)
def test_a_wrong_argument_is_refused_before_any_work(sample, options, words):
    with pytest.raises(InputError, match=words):
        sample(normal, **{"initial": [0.5, 0.5], "out": "run"} | options)
    assert not Path("run").exists()


def test_a_function_that_is_not_vectorised_is_refused(sample):
    with pytest.raises(InputError, match="one result a row"):
        sample(lambda theta: -np.sum(theta**2), initial=[0.5, 0.5], vectorize=True)
