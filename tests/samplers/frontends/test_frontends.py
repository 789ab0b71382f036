import arviz_stats
import numpy as np
import pandas
import pytest
from scipy import stats

import runner
from runner.store.run import Run
from samplers import InputError, RunError
from tests.answers import assert_mean
from tests.conftest import write_model

Y = np.array([0.3, 1.9, 1.2, 0.7, 2.4, 1.1])


def test_emcees_function_runs_unchanged_and_resumes(sample, nodes):
    def log_prob(theta, y, options, scale=1.0):
        mean, sd = theta
        if not 0.99 < sd < options["top"]:
            return -np.inf, "blob"
        return stats.norm.logpdf(y, mean, scale).sum(), "blob"

    ball = [1.0, 1.5] + 1e-4 * np.random.default_rng(0).normal(size=(32, 2))
    given = {"initial": ball, "args": (Y, {"top": 2.01}), "kwargs": {"scale": 2.0}}
    tree = sample(log_prob, **given, out="run", inline=False, address=nodes.address)
    assert_mean(tree.posterior.theta, [Y.mean(), 1.5])
    assert_mean((tree.posterior.theta[..., 0] - Y.mean()) ** 2, 4 / 6)
    with pytest.raises(InputError, match="Pass it again"):
        runner.resume("run", ess=3000)
    longer = runner.resume("run", log_prob, **given, ess=3000, inline=True)
    assert longer.posterior.sizes["draw"] > tree.posterior.sizes["draw"]


def test_jax_gives_a_gradient_in_float64(sample):
    text = """
        import jax.numpy as jnp
        CENTRE = jnp.array(1e4 + 1e-4)
        parameters = {"x": Real(shape=3), "k": Integer(0, 1)}
        def log_density(x, k):
            return -0.5 * jnp.sum(((x - CENTRE) / 1e-4) ** 2) + k * jnp.log(3.0)
    """
    tree = sample(write_model(text), sampler="nuts")
    assert_mean(tree.posterior.x, 1e4 + 1e-4)
    assert_mean(tree.posterior.k, 0.75)


@pytest.mark.slow
def test_pymc_keeps_its_names_and_predicts(sample, nodes):
    import pymc as pm

    with pm.Model(coords={"side": ["left", "right"], "row": range(6)}) as model:
        shift = pm.Data("shift", np.zeros(6), dims="row")
        mean = pm.Normal("mean", 0, 1)
        pm.Dirichlet("share", [1.0, 3.0], dims="side")
        pm.Bernoulli("flag", 0.3)
        pm.Poisson("count", 4.0)
        pm.Gamma("scale", 3, 2)
        pm.Deterministic("twice", 2 * mean)
        pm.Normal("y", mean + shift, 1, observed=Y, dims="row")
    tree = sample(model, out="run", ess=1500, inline=False, address=nodes.address, workers=2)
    truth = {
        "mean": Y.sum() / 7,
        "share": [0.25, 0.75],
        "flag": 0.3,
        "count": 4,
        "twice": 2 * Y.sum() / 7,
    }
    for name, value in truth.items():
        assert_mean(tree.posterior[name], value)
    assert tree.posterior["flag"].dtype.kind == "i"
    assert list(tree.posterior.side.values) == ["left", "right"]
    np.testing.assert_array_equal(tree.observed_data.y, Y)
    assert tree.posterior.equals(sample(model, ess=1500).posterior)

    tree = runner.predict("run", model=model, log_likelihood=True)
    assert_mean(tree.posterior_predictive.y, Y.sum() / 7)
    assert tree.log_likelihood.y.dims == ("chain", "draw", "row")
    exact = stats.norm.logpdf(Y, (Y.sum() - Y) / 6, np.sqrt(7 / 6)).sum()
    assert arviz_stats.loo(tree).elpd == pytest.approx(exact, abs=0.1)
    shifted = runner.predict("run", {"shift": np.full(6, 10.0)}, model=model)
    assert_mean(shifted.predictions.y, 10 + Y.sum() / 7)
    assert (shift.get_value() == 0).all()
    assert runner.optimize(model, inline=True, seed=1, starts=2).point["scale"] == pytest.approx(
        1.0, abs=1e-4
    )


def test_a_users_ray_is_left_as_it_was(sample, nodes):
    import ray

    ray.init(address=nodes.address, log_to_driver=False)
    try:
        kept = ray.put("mine")
        sample("example:mixture", out="run", inline=False)
        assert Run("run").status().status == "converged" and ray.get(kept) == "mine"
    finally:
        ray.shutdown()


def test_pymcs_open_model_is_sampled_and_scored_on_new_observations(sample):
    import pymc as pm

    with pm.Model(coords={"row": range(3)}):
        seen = pm.Data("seen", np.array([1, 0, 1], dtype="int32"), dims="row")
        pm.Bernoulli("y", pm.Beta("chance", 1, 1), observed=seen, dims="row")
        tree = sample(None, sampler="nuts", ess=2000)
        tree = runner.predict(tree, {"seen": np.array([1, 0])})
    assert tree.predictions.y.dims == ("chain", "draw", "row")
    scores = tree.predictive_density
    assert np.all(np.abs(scores.y - np.log([0.6, 0.4])) < 4 * scores.y_mcse)
    assert_mean(tree.sample_stats.energy + tree.sample_stats.lp, 0.5)  # the kinetic part


class Kilometres(np.ndarray):
    """An array with a unit, as astropy's are."""


def test_args_arrive_as_the_objects_given_on_actors_and_after_a_resume(sample, nodes):
    def log_prob(theta, distances, masked, series, frame, terms, *, pair):
        kinds = [type(each) for each in (masked, series, frame, terms, pair)]
        assert kinds == [np.ma.MaskedArray, pandas.Series, pandas.DataFrame, list, tuple]
        metres = 1000 if type(distances).__name__ == "Kilometres" else 1
        centre = metres * float(distances[0]) + masked.sum() + series[0] + frame.at["b", "y"]
        return -0.5 * (theta[0] - centre - len(terms + terms) - pair[1]) ** 2

    args = (
        np.array([0.002]).view(Kilometres),
        np.ma.masked_greater([1.0, 500.0], 9),
        pandas.Series([100.0, 3.0], index=[1, 0]),
        pandas.DataFrame({"y": [0.0, 4.0]}, index=["a", "b"]),
        [7, 7],
    )
    given = {"args": args, "kwargs": {"pair": (0, 6)}}
    tree = sample(log_prob, initial=[0.0], **given, out="run", inline=False, address=nodes.address)
    assert_mean(tree.posterior.theta, 20)
    with pytest.raises(InputError, match="Pass `args`, `kwargs` or `prior_transform` again"):
        runner.resume("run", log_prob, ess=1500, inline=True)
    assert_mean(runner.resume("run", log_prob, **given, ess=1500, inline=True).posterior.theta, 20)


def test_a_run_keeps_lists_as_lists(sample):
    def log_prob(theta, terms, options):
        return -0.5 * (theta[0] - len(terms + terms) - options["shift"][0]) ** 2

    sample(log_prob, initial=[0.0], args=([1.0, 2.0], {"shift": (3, None)}), out="run")
    assert_mean(runner.resume("run", log_prob, ess=1500, inline=True).posterior.theta, 7)


JAX_LEVELS = """
    import jax
    import jax.numpy as jnp
    parameters = {"level": Real(3), "k": Integer(0, 3)}
    def log_density(level, k, codes):
        level = jnp.asarray(level)
        return -0.5 * (jnp.sum(level**2) + jnp.sum((%s) ** 2))
"""


@pytest.mark.parametrize(
    "use", ["level[codes]", "level[3]", "jax.ops.segment_sum(level, codes, 3)", "level[k]"]
)
def test_an_index_out_of_range_in_jax_is_refused(sample, use):
    with pytest.raises((InputError, RunError), match="index 3 is out of bounds"):
        sample(write_model(JAX_LEVELS % use), {"codes": [1, 2, 3]})


def test_an_index_that_jax_is_told_to_clip_or_drops_for_its_own_ends_is_not(sample):
    use = 'level.at[codes].get(mode="clip") - 0 * jnp.repeat(level, np.array([1, 2, 0]))'
    tree = sample(write_model(JAX_LEVELS % use), {"codes": [1, 2, 3]}, sampler="nuts")
    assert_mean(tree.posterior["level"] ** 2, [1, 1 / 2, 1 / 3])
