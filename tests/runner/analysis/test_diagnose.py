from pathlib import Path

import emcee
import numpy as np
import pandas
import pytest
import xarray
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import runner
from samplers import InputError
from tests.conftest import mcmc


def as_netcdf(diverging=None, **arrays):
    groups = {
        "posterior": xarray.Dataset(
            {n: (("chain", "draw", "i")[: a.ndim], a) for n, a in arrays.items()}
        )
    }
    if diverging is not None:
        groups["sample_stats"] = xarray.Dataset({"diverging": (("chain", "draw"), diverging)})
    xarray.DataTree.from_dict(groups).to_netcdf("draws.nc", engine="h5netcdf")
    return "draws.nc"


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("others", [0, 150])
def test_chains_that_differ_only_in_a_correlation(others):
    x = noise(4, 1000, 2 + others)
    assert runner.diagnose(as_netcdf(x=x)).status == "converged"
    x[..., 1] = np.array([[0.9], [0.9], [-0.9], [-0.9]]) * x[..., 0] + np.sqrt(0.19) * x[..., 1]
    found = runner.diagnose(as_netcdf(x=x))
    assert found.rhat < 1.01 and found.status == "not_converged"
    assert "not jointly" in found.reasons[0] and (others or "x[0] and x[1]" in found.reasons[0])


def test_stuck_chains_infinities_and_divergences():
    for spoil, word in ((np.s_[2], "chain 2"), (np.s_[:], "never moves")):
        x = noise(4, 1000)
        x[spoil] = 0.123
        assert word in runner.diagnose(as_netcdf(x=x, y=noise(4, 1000))).reasons[0]
    x = noise(4, 1000)
    assert "diverged" in runner.diagnose(as_netcdf(x > 2, x=x)).reasons[0]
    x[1, 5] = np.inf
    assert "infinite" in runner.diagnose(as_netcdf(x=x)).reasons[0]


def test_cmdstan_files_with_saved_warmup():
    for chain, draws in enumerate(noise(4, 600, 2)):
        rows = [f"{-a * a},0.9,0,{a},{b},1" for a, b in draws]
        lines = [
            "# model = m",
            "lp__,accept_stat__,divergent__,a,b.1,L.1.1",
            *["-99,0.1,1,50,50,1"] * 100,
            "# Adaptation terminated",
            "# Step size = 0.8",
            *rows,
            "# Elapsed Time",
        ]
        Path(f"{chain}.csv").write_text("\n".join(lines))
    found = mcmc("diagnose", *(f"{chain}.csv" for chain in range(4)), "--json").json
    assert (found["chains"], found["draws"]) == (4, 600) and "L.1.1" in found["notes"][0]
    with pytest.raises(InputError, match="once"):
        runner.diagnose("0.csv", "./0.csv")


def test_walkers_are_not_counted_as_chains():
    np.random.seed(0)
    backend = emcee.backends.HDFBackend("emcee.h5")
    sampler = emcee.EnsembleSampler(32, 3, lambda x: -0.5 * np.sum(x * x, axis=1), vectorize=True)
    sampler.run_mcmc(noise(32, 3), 4000)
    backend.reset(32, 3)
    backend.grow(4100, None)
    with backend.open("a") as file:
        file["mcmc/chain"][:4000], file["mcmc/log_prob"][:4000] = (
            sampler.get_chain(),
            sampler.get_log_prob(),
        )
        file["mcmc"].attrs["iteration"] = 4000
    found = runner.diagnose("emcee.h5")
    assert found.draws == 2000 and "Walkers" in found.notes[1]
    assert found.ess_bulk < 1.3 * 32 * 2000 / sampler.get_autocorr_time().max()

    together = 0.95 * noise(1, 500) + 0.3 * noise(17, 500)[1:]
    assert runner.diagnose(as_netcdf(x=together)).ess_bulk < 800


def test_exports_hold_the_run_and_get_its_verdict(sample):
    tree = sample("example:eight_schools", out="run")
    for name in ("run.nc", "run.csv"):
        runner.export("run", name)
        assert runner.diagnose(name).rhat == pytest.approx(runner.diagnose("run").rhat)
    np.testing.assert_array_equal(xarray.open_datatree("run.nc").posterior.z, tree.posterior.z)
    written = pandas.read_csv("run.csv", dtype=str).query("chain == '2'")["z[C]"].to_numpy()
    np.testing.assert_array_equal(written.astype(float), tree.posterior.z[2, :, 2])
    assert "exists" in mcmc("export", "run", "run.csv", code=2).err


def as_csv(above="", **columns):
    frame = pandas.DataFrame({name: np.ravel(values) for name, values in columns.items()})
    Path("draws.csv").write_text(above + frame.to_csv(index=False))
    return "draws.csv"


CHAIN, DRAW = np.indices((4, 500))


@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize("name", ["step", "draw", "iter", "Iteration", "walker", "sigma_log__"])
def test_no_parameter_is_dropped_for_its_name(name, is_whole):
    x, other = noise(2, 4, 500)
    other = np.rint(3 * other) if is_whole else other
    assert runner.diagnose(as_csv(chain=CHAIN, x=x, **{name: other})).status == "converged"
    found = runner.diagnose(as_csv(chain=CHAIN, x=x, **{name: other + 5 * CHAIN}))
    assert (found.status, found.chains) == ("not_converged", 4) and name in found.reasons[0]


def test_a_parameter_named_chain():
    x, other = noise(2, 2000)
    found = runner.diagnose(as_csv(x=x, chain=other + np.linspace(0, 3, 2000)))
    assert found.chains == 1 and any("chain" in reason for reason in found.reasons)
    assert found.rhat > 1.1 and "Judged as parameters" in found.notes[-1]


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    names=st.sampled_from([("chain", "draw"), (".chain", ".iteration"), ("chain__", "iter__")]),
    order=st.sampled_from(["blocks", "turns", "shuffled", "unlabelled"]),
    first=st.integers(0, 1000),
    thin=st.integers(1, 10),
)
def test_columns_that_count_arrange_the_draws(names, order, first, thin):
    x = noise(4, 500).cumsum(axis=1)
    rows = {
        "turns": np.arange(2000).reshape(4, 500).T,
        "shuffled": np.random.default_rng(first).permutation(2000),
    }.get(order, np.arange(2000))
    columns = {names[0]: CHAIN + 1, names[1]: first + thin * DRAW, "x": x}
    if order == "unlabelled":
        del columns[names[0]]
    found = runner.diagnose(as_csv(**{n: values.ravel()[rows] for n, values in columns.items()}))
    assert (found.chains, found.draws) == (4, 500) and names[1] in found.notes[-1]
    assert found.ess_bulk == pytest.approx(runner.diagnose(as_netcdf(x=x)).ess_bulk)


@pytest.mark.parametrize("stuck", ["sigma", "Sigma"])
def test_names_that_differ_only_in_case(stuck):
    draws = dict(zip(("sigma", "Sigma"), noise(2, 4, 500), strict=True))
    assert runner.diagnose(as_netcdf(**draws)).status == "converged"
    draws[stuck] = draws[stuck] + CHAIN
    for chain in range(4):
        order = sorted(draws, reverse=chain % 2)
        Path(as_csv(**{name: draws[name][chain] for name in order})).rename(f"{chain}.csv")
    for files in ([as_netcdf(**draws)], [as_csv(chain=CHAIN, **draws)], Path().glob("?.csv")):
        assert stuck in runner.diagnose(*files).reasons[0]


@pytest.mark.parametrize(
    ("above", "extra", "cause"),
    [
        ("# method = pathfinder\n", "lp__", "Pathfinder"),
        ("", "lp_approx__", "Pathfinder"),
        ("# model = m\n# method = variational\n", "lp__", "variational"),
        ("", "log_g__", "variational"),
        ("# method = laplace\n", "log_p__", "Laplace"),
        ("", "log_q__", "Laplace"),
        ("# method = optimize\n", "lp__", "optimisation"),
        ("", ".log_weight", "weighted"),
        ("", "logwt", "weighted"),
    ],
)
def test_tables_that_are_not_chains_are_refused(above, extra, cause):
    x, other = noise(2, 2000)
    with pytest.raises(InputError, match=cause):
        runner.diagnose(as_csv(above, x=x, **{extra: other}))


def test_weights_are_told_from_a_parameter_named_weight():
    x, other = noise(2, 2000)
    repeats, even = np.random.default_rng(1).geometric(0.5, 2000), 70 + other
    np.savetxt("cobaya.txt", np.c_[repeats, x**2, x], header="weight minuslogpost x")
    assert "weighted" in mcmc("diagnose", "cobaya.txt", code=2).err
    for weights in (repeats, even / even.sum(), np.exp(2 * other)):
        with pytest.raises(InputError, match="weighted"):
            runner.diagnose(as_csv(x=x, weight=weights))
    for parameter in (other, even):
        found = runner.diagnose(as_csv(x=x, weight=parameter + 2 * CHAIN.ravel()))
        assert found.rhat > 1.1 and "weight was judged" in found.notes[-1]


@pytest.mark.parametrize(
    ("attributes", "statistic", "cause"),
    [
        ({"inference_library": "dynesty"}, "lp", "nested sampling"),
        ({"inference_method": "ADVI"}, "lp", "variational"),
        ({}, "lp_approx", "Pathfinder"),
        ({}, "log_weight", "weighted"),
    ],
)
def test_trees_that_are_not_chains_are_refused(attributes, statistic, cause):
    values = (("chain", "draw"), noise(4, 500))
    groups = {
        "posterior": xarray.Dataset({"x": values}, attrs=attributes),
        "sample_stats": xarray.Dataset({statistic: values}),
    }
    xarray.DataTree.from_dict(groups).to_netcdf("draws.nc", engine="h5netcdf")
    with pytest.raises(InputError, match=cause):
        runner.diagnose("draws.nc")
