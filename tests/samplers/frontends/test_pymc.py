"""PyMC models as their authors write them."""

import datetime
import warnings

import numpy as np
import pandas
import pymc as pm
import pytensor
import pytest
import xarray
from scipy import stats

import runner
from samplers import InputError
from samplers.frontends import pymc_cholesky
from scripts.measure import pymc_families, sweep_pymc
from tests.answers import assert_mean


def test_the_sweep_has_every_distribution():
    others = {"Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"}
    aliases = {"DensityDist", "Lognormal"}
    covered = pymc_families.FAMILIES | pymc_families.SPECIAL
    assert set(pm.distributions.__all__) - others - aliases <= covered.keys()


@pytest.mark.parametrize(
    ("case", "outcome"),
    [
        ("LKJCholeskyCov as a prior", "right"),
        ("VonMises as a prior", "right"),
        ("Censored as a likelihood", "right"),
        ("Censored as a prior", "refused"),
        ("HurdleGamma as a prior", "refused"),
    ],
)
@pytest.mark.slow
def test_a_sample_of_the_sweep(case, outcome):
    found, detail = sweep_pymc.attempt(case)
    assert found == outcome, detail


def test_mass_against_bounds(sample):
    with pm.Model() as model:
        pm.Binomial("five", 5, pm.Beta("p", 0.1, 0.1), observed=5)
        pm.Poisson("none", pm.Gamma("rate", 0.001, 0.001), observed=0)
    tree = sample(model)
    assert tree.attrs["status"] == "converged"
    assert_mean(tree.posterior.p < 0.99, stats.beta.cdf(0.99, 5.1, 0.1))
    assert_mean(tree.posterior.rate > 1e-100, stats.gamma.sf(1e-100, 0.001))


def test_bounds_come_from_observed_values(sample):
    with pm.Model() as model:
        total = pm.Poisson("total", 2, observed=30)
        pm.Binomial("part", total, 0.5)
        pm.DiscreteUniform("pick", 0, total)
        pm.Uniform("share", 0, total)
    for draws in sample(model).posterior.data_vars.values():
        assert_mean(draws, 15)


def test_coordinates_and_constant_data_keep_their_types(sample):
    days = pandas.date_range("2024-03-01", periods=4)
    coords = {
        "day": days,
        "local": days.tz_localize("Asia/Tokyo"),
        "date": [datetime.date(1900, 1, day) for day in range(1, 5)],
        "lag": pandas.to_timedelta([0, 1, 2, 36], unit="h"),
        "dose": np.array([0.1, 0.2, 0.4, 0.8], dtype="float32"),
        "treated": np.array([False, True]),
    }
    with pm.Model(coords=coords) as model:
        shifts = {
            dim: pm.Data(f"by_{dim}", np.zeros(len(at)), dims=dim) for dim, at in coords.items()
        }
        level = pm.Normal("level", sum(shift.sum() for shift in shifts.values()), 1, dims="day")
        pm.Deterministic("again", level, dims="local")
        pm.Normal("y", level, 1, observed=np.ones(4), dims="day")
    tree = sample(model, out="run")
    for group, name in (("posterior", "level"), ("observed_data", "y")):
        assert tree[group][name].sel(day=slice("2024-03-01", "2024-03-03")).sizes["day"] == 3
    assert tree.posterior.indexes["local"].equals(coords["local"])
    for dim, labels in coords.items():
        stored = tree.constant_data.indexes[dim]
        assert (
            [each.date() for each in stored] == labels
            if dim == "date"
            else list(stored) == list(labels)
        )
    assert (tree.constant_data.dose.dtype, tree.constant_data.treated.dtype) == ("float32", bool)
    runner.export("run", "run.nc")
    assert xarray.open_datatree("run.nc").posterior.indexes["day"].equals(days)
    if pm.__version__ >= "6":  # earlier ones do not take a DataTree
        with warnings.catch_warnings(action="error", category=pm.exceptions.ImplicitFreezeWarning):
            drawn = pm.sample_posterior_predictive(tree, model, progressbar=False, random_seed=0)
        assert_mean(drawn.posterior_predictive.y, 0.5)


def test_named_dimensions(sample):
    import pymc.dims as pmd

    with pm.Model(coords={"site": ["north", "south"]}) as model:
        seen = pmd.Data("seen", np.array([1.0, 3.0]), dims="site")
        scale = pmd.HalfNormal("scale", 1, dims="site")
        level = pmd.Normal("level", 0, 1, dims="site")
        pmd.Deterministic("both", level + scale)
        pmd.Normal("y", level, 1, observed=seen, dims="site")
    tree = sample(model)
    assert_mean(tree.posterior["level"].sel(site=["south", "north"]), [1.5, 0.5])
    assert_mean(tree.posterior.both, np.array([0.5, 1.5]) + np.sqrt(2 / np.pi))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (
            lambda x: pm.Simulator(
                "y", lambda rng, x, size: rng.normal(x, 1, size), x, observed=[1.0]
            ),
            "pm.sample_smc",
        ),
        (
            lambda x: pm.Normal(
                "y", x, 1, observed=pm.Minibatch(np.arange(50.0), batch_size=5), total_size=50
            ),
            "Minibatch",
        ),
        (lambda x: pm.Deterministic("noisy", pm.Normal.dist(x)), "'noisy' draws random numbers"),
        (lambda x: pm.Potential("noisy", -(pm.Normal.dist(x) ** 2)), "random"),
        (
            lambda x: pm.Normal(
                "y", pm.Normal("z", x, shape=3)[pm.Data("at", [1, 2, 3])], observed=[0, 1, 2]
            ),
            "out of bounds",
        ),
    ],
)
def test_what_cannot_be_sampled_is_refused_with_the_cause(sample, build, cause):
    with pm.Model() as model:
        build(pm.Normal("x"))
    with pytest.raises(InputError, match=cause):
        sample(model)


def test_an_initial_point_that_breaks_a_check_of_parameters_is_only_a_rejection(sample):
    with pm.Model() as model:
        pm.Exponential("y", pm.Normal("rate", 0, 1000), observed=[0.5, 1.5])
    assert_mean(sample(model).posterior.rate, 1.5)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_a_cholesky_factor_moves_by_its_sds_and_partial_correlations(order):
    size, rng = order * (order + 1) // 2, np.random.default_rng(order)
    free, at = pytensor.tensor.vector(shape=(size,)), rng.normal(size=size)
    outputs = list(pymc_cholesky.to_packed(free, size))
    mapped = pytensor.function([free], outputs, mode="FAST_COMPILE")
    packed, log_jacobian = mapped(at)
    assert pymc_cholesky.from_packed(packed) == pytest.approx(at)

    factor = np.zeros((order, order))
    factor[np.tril_indices(order)] = packed
    np.fill_diagonal(factor, np.exp(np.diag(factor)))
    diagonal = np.cumsum(np.arange(1, order + 1)) - 1
    assert np.linalg.norm(factor, axis=1) == pytest.approx(np.exp(at[diagonal]))
    slopes = [(mapped(at + step)[0] - mapped(at - step)[0]) / 2e-6 for step in 1e-6 * np.eye(size)]
    assert np.linalg.slogdet(slopes)[1] == pytest.approx(log_jacobian, abs=1e-6)
