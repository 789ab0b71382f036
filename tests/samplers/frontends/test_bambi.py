"""Bambi's models give the tree that its own `fit` gives."""

import arviz_stats
import numpy as np
import pandas
import pytest

import runner
from tests.answers import assert_mean, assert_same_posterior

bambi = pytest.importorskip("bambi", reason="Bambi needs Python 3.12")

RNG = np.random.default_rng(0)
TABLE = pandas.DataFrame(
    {
        "x": RNG.normal(50, 5, 80),
        "kind": RNG.choice(["a", "b", "c"], 80),
        "site": np.repeat(list("ABCDEFGH"), 10),
    }
)
TABLE["y"] = RNG.normal(0.2 * TABLE.x + np.repeat(RNG.normal(0, 0.5, 8), 10), 1)
TABLE["choice"] = np.array(["low", "middle", "top"])[np.digitize(TABLE.y, [9.3, 10.6])]
TABLE["is_high"] = (TABLE.y > 10).astype(int)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("is_high ~ x + (0 + kind | site)", "bernoulli"),
        ("choice ~ x + kind", "categorical"),
    ],
)
@pytest.mark.slow
def test_the_tree_is_that_of_its_own_fit(sample, formula, family):
    model = bambi.Model(formula, TABLE, family=family)
    tree = sample(model)
    options = {"inference_method": "pymc", "progressbar": False, "nuts": {"target_accept": 0.9}}
    own = model.fit(1000, 500, chains=2, cores=1, random_seed=1, **options)
    assert tree.attrs["status"] == "converged"
    assert_same_posterior(tree.posterior, own.posterior.data_vars)
    for name, theirs in own.posterior.data_vars.items():
        assert tree.posterior[name].dims == theirs.dims
        assert all(list(tree.posterior[d]) == list(theirs[d]) for d in theirs.dims[2:])
    assert set(tree.observed_data) == set(own.observed_data)


@pytest.mark.slow
def test_its_own_predictions_and_plots_work_and_so_do_ours(sample, nodes):
    model = bambi.Model("y ~ x + kind + (1 | site)", TABLE)
    tree = sample(model, out="run", inline=False, address=nodes.address)
    new = TABLE.iloc[[0, 79]]
    predicted = model.predict(tree, data=new, inplace=False).posterior.mu
    assert np.allclose(predicted.mean(("chain", "draw")), 0.2 * new.x, atol=1.5)
    assert bambi.interpret.plot_predictions(model, tree, "x") is not None

    tree = runner.predict("run", model=model, log_likelihood=True)
    assert_mean(tree.posterior_predictive.y.mean("__obs__"), TABLE.y.mean())
    assert -130 < arviz_stats.loo(tree).elpd < -100
    ours = runner.predict("run", new.drop(columns="y"), model=model).predictions.y
    assert_mean(ours.values - predicted.values, 0)
    assert runner.resume("run", model, ess=500, inline=True).attrs["status"] == "converged"
