"""Whole runs against exact and published answers."""

import arviz_stats
import numpy as np
import pytest
import xarray

import runner
from runner.analysis.summary import summarise
from runner.store.reader import open_sample
from runner.store.run import Run
from scripts.measure import posteriordb
from tests.answers import PUMPS, assert_mean


def test_the_mixture(sample):
    tree = sample("example:mixture", ess=8000)
    x = tree.posterior.x.values
    assert_mean(x, 1.2)
    assert_mean((x - 1.2) ** 2, 0.545714)
    assert_mean(x < 1, 0.609100)
    assert_mean(tree.sample_stats.acceptance_rate, 0.482469)
    assert runner.optimize("example:mixture", inline=True, seed=1).point["x"] == pytest.approx(
        0.752607, abs=1e-5
    )


def test_arviz_agrees_with_what_is_printed(sample):
    sample("example:eight_schools", out="run")
    status = Run("run").status()
    posterior = xarray.open_datatree("run/trace.zarr", engine="zarr")["posterior"].to_dataset()

    def each(result):
        return np.concatenate([np.ravel(values) for values in result.data_vars.values()])

    assert status.rhat == pytest.approx(each(arviz_stats.rhat(posterior)).max())
    assert status.ess_bulk == pytest.approx(each(arviz_stats.ess(posterior, method="bulk")).min())
    tails = arviz_stats.ess(posterior, method="tail", prob=(0.05, 0.95))
    assert status.ess_tail == pytest.approx(each(tails).min())
    assert list(posterior.school.values) == list("ABCDEFGH")


def test_the_pumps(sample):
    posterior = sample("example:pumps", PUMPS, ess=20_000).posterior
    assert_mean(posterior.beta, 2.470975)
    assert_mean((posterior.beta - 2.470975) ** 2, 0.713249**2)
    rates = [0.07028, 0.15426, 0.1041, 0.12323, 0.62788, 0.6137, 0.82829, 0.82829, 1.3003, 1.84327]
    assert_mean(posterior.rate, rates)
    found = runner.optimize("example:pumps", PUMPS, inline=True, seed=1)
    assert found.point["beta"] == pytest.approx(2.824005, abs=1e-5)
    assert found.agreeing == found.starts and not found.unbounded


def test_the_coal_mines(sample, reference):
    data = reference / "data/coal.csv"
    posterior = sample("example:coal", data, out="run", ess=4000).posterior
    assert_mean(posterior.switch == 1892, 0.245020)
    assert_mean(posterior.early, 3.064235)
    assert_mean(posterior.late, 0.922368)
    assert_mean(runner.predict("run").posterior_predictive.next_year == 0, 0.400247)
    point = runner.optimize("example:coal", data, inline=True, seed=1).point
    assert list(point.values()) == pytest.approx([1892, 3.023810, 0.888889], abs=1e-5)


def test_the_order_of_a_polynomial(sample, reference):
    posterior = sample(
        "example:polynomial", reference / "data/polynomial.csv", out="run", ess=4000
    ).posterior
    truth = [0.0785, 0.0142, 0.3479, 0.2358, 0.1653, 0.1583]
    for odds, probability in zip(
        summarise(open_sample(Run("run"))).models["k"], truth, strict=True
    ):
        assert abs(odds.probability - probability) < 4.5 * odds.mcse
    np.testing.assert_array_equal(posterior.coef.notnull().sum("coef_dim_0"), posterior.k)


@pytest.mark.slow
def test_the_galaxies(sample, reference):
    k = sample("example:gaussians", reference / "data/galaxy.csv", ess=3000).posterior.k.values
    published = [0.061, 0.128, 0.182, 0.199, 0.160, 0.109, 0.071]  # Richardson and Green (1997)
    assert [np.mean(k == n) for n in range(3, 10)] == pytest.approx(published, abs=0.02)
    assert_mean(k, 6.41)


@pytest.mark.parametrize(
    ("language", "name"),
    [("numpy", name) for name in posteriordb.names("numpy")]
    + [("pymc", "eight_schools"), ("pymc", "gauss_mix"), ("jax", "kidiq")],
)
@pytest.mark.slow
def test_posteriordb(sample, reference, language, name):
    folder = reference / "posteriordb"
    tree = sample(
        posteriordb.model_file(language, name),
        posteriordb.data_file(folder, name),
        out="run",
        ess=4000,
    )
    assert tree.attrs["status"] == "converged"
    found = posteriordb.moments(tree.posterior.data_vars)
    assert max(posteriordb.errors(found, posteriordb.reference(folder, name))) < 0.1
    assert ("is compiled" in Run("run").status().notes[0]) == (name != "lotka_volterra")
