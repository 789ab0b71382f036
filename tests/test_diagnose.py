from pathlib import Path

import emcee
import numpy as np
import pandas
import pytest
import xarray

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
