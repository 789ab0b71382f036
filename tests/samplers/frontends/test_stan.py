"""Stan programs as they are, through stanli's library."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import arviz_stats
import numpy as np
import psutil
import pytest
import stanli
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import runner
from runner.store.run import Run
from samplers import InputError, RunError
from samplers.frontends.bounds import TRIALS, bounds_from
from samplers.frontends.stan_source import StanSource
from scripts.measure import posteriordb, suites
from tests.answers import assert_mean
from tests.conftest import Command, mcmc, wait_for_status

Y = np.array([0.3, 1.9, 1.2, 0.7, 2.4, 1.1])
MEAN = """
    data { int<lower=1> N; vector[N] y; }
    parameters { real mu; }
    model { mu ~ normal(0, 1); y ~ normal(mu, 1); }
    generated quantities {
      vector[N] log_lik;
      array[N] real y_rep = normal_rng(rep_vector(mu, N), 1);
      for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu, 1);
    }
"""


def stan(text, name="model.stan"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def test_names_shapes_and_order_are_stans(sample):
    text = """
        transformed data { matrix[2, 3] centre = [[1, 2, 3], [4, 5, 6]]; }
        parameters { matrix[2, 3] m; array[2] vector<lower=0>[3] a; simplex[3] w; vector[0] none;
                     cholesky_factor_corr[2] L; }
        transformed parameters { matrix[3, 2] flipped = m'; }
        model {
          to_vector(m) ~ normal(to_vector(centre), 0.1);
          for (i in 1:2) a[i] ~ gamma(10 * centre[i], 10);
          w ~ dirichlet([2, 4, 6]');
          L ~ lkj_corr_cholesky(4);
        }
        generated quantities { matrix[2, 3] twice = 2 * m; real unset; }
    """
    tree, centre = sample(stan(text)), np.arange(1, 7).reshape(2, 3)
    assert tree.attrs["status"] == "converged" and tree.posterior.unset.isnull().all()
    truth = {"m": centre, "a": centre, "flipped": centre.T, "twice": 2 * centre}
    for name, value in (truth | {"w": np.array([1, 2, 3]) / 6}).items():
        assert tree.posterior[name].shape[2:] == value.shape
        assert_mean(tree.posterior[name], value)
    assert_mean(tree.posterior.L[..., 1, 0] ** 2, 1 / 9)


def test_the_commands_on_a_table_and_loo(sample):
    Path("data.csv").write_text("\n".join(["Y", *map(str, Y)]))
    mcmc("run", stan(MEAN), "--data", "data.csv", "--inline", "--out", "run", "--ess", 2000)
    assert "y_rep[5]" in mcmc("summary", "run").out
    mcmc("export", "run", "draws.csv")
    assert "mu" in Path(runner.write_report("run")).read_text()
    tree = runner.predict("run", log_likelihood=True)
    exact = stats.norm.logpdf(Y, (Y.sum() - Y) / 6, np.sqrt(7 / 6)).sum()
    assert arviz_stats.loo(tree).elpd == pytest.approx(exact, abs=0.1)
    np.testing.assert_array_equal(tree.observed_data.y, Y)
    # A draw that the chain repeats still gets fresh noise, unrelated to any other chain's.
    noise = (tree.posterior.y_rep - tree.posterior.mu).values
    assert np.unique(noise).size > 0.999 * noise.size
    assert_mean(noise[:, 1:] * noise[:, :-1], 0)
    new = runner.predict("run", {"y": [0.0, 5.0]})
    assert_mean(new.predictions.y_rep, [Y.sum() / 7] * 2)
    scores = stats.norm.logpdf([0, 5], Y.sum() / 7, np.sqrt(8 / 7))
    density = new.predictive_density
    assert np.all(np.abs(density.log_lik - scores) < 4.5 * density.log_lik_mcse)


def test_cmdstans_json_and_includes_and_a_run_that_resumes_elsewhere(sample):
    stan("real centred(real x) { return x - 2; } // #include missing.stan", "own/parts/f.stan")
    text = """functions {
        #include "parts/f.stan"
        }
        data { int n; real top; array[2] real<upper=top> ends; matrix[0, 2] empty; }
        parameters { real<lower=ends[1], upper=ends[2]> x; }
        model { /* } */ centred(x) ~ normal(n, 1); }
    """
    Path("d.json").write_text('{"n": 1.0, "top": "Inf", "ends": ["-Inf", 3], "empty": []}')
    sample(stan(text, "own/m.stan"), "d.json", out="run")
    shutil.rmtree("own")
    Path("d.json").unlink()
    Path("run").rename("moved")
    assert_mean(runner.resume("moved", ess=2000, inline=True).posterior.x, 3 - np.sqrt(2 / np.pi))


def test_a_reject_and_a_domain_error_are_rejections_and_a_throwing_quantity_is_nan(sample):
    text = """
        parameters { real x; real s; }
        model { if (x > 1) reject("index out of range: ", x);
                x ~ std_normal(); s ~ exponential(1); }
        generated quantities { real draw_of_x = normal_rng(0, x); }
    """
    tree = sample(stan(text))
    assert tree.attrs["status"] == "converged"
    assert_mean(tree.posterior.x, stats.truncnorm.mean(-np.inf, 1))
    assert_mean(tree.posterior.s, 1)
    np.testing.assert_array_equal(tree.posterior.draw_of_x.isnull(), tree.posterior.x < 0)


def test_mass_within_rounding_of_a_bound(sample):
    text = "parameters { real<lower=0, upper=1> p; } model { p ~ beta(3.01, 0.01); }"
    assert_mean(sample(stan(text), ess=2000).posterior.p < 0.99, stats.beta.cdf(0.99, 3.01, 0.01))


@pytest.mark.parametrize(
    ("text", "data", "message"),
    [
        ("parameters {\n real x\n}", {}, "Syntax error in 'model.stan', line 3.*Expected \";\""),
        ("#include parts/bad.stan\nmodel {}", {}, "bad.stan', line 2.*nothing"),
        ("#include absent.stan", {}, "absent.stan"),
        ("#include model.stan", {}, "includes itself"),
        (MEAN, {"N": 3, "y": [1, 2]}, "variable name=y.*declared=.3.*found=.2"),
        (MEAN, {"N": 0, "y": []}, "N is 0, but must be greater"),
        (MEAN, {"N": 1.5, "y": [1]}, "non-int values.*name=N"),
        (MEAN, {"N": 1, "ys": [1]}, "declares 'y'.*Did you mean 'ys'"),
        ("parameters { complex z; }", {}, "stanli lacks.*Complex"),
        (
            "parameters { matrix[1, 1] m; }"
            "generated quantities { array[1, 1] real a = to_array_2d(m); }",
            {},
            "stanli lacks.*to_array_2d",
        ),
        ("generated quantities { real x = 1; }", {}, "no parameters"),
        ('parameters { real x; } model { reject("never"); }', {}, "starting points.*never"),
    ],
)
def test_what_is_wrong_is_refused_in_stans_words(sample, text, data, message):
    stan("parameters { real x; }\ntransformed parameters { real y = nothing; }", "parts/bad.stan")
    with pytest.raises(InputError, match=f"(?s){message}"):
        sample(stan(text), data, out="run")
    assert not Path("run").exists()


def test_an_index_out_of_range_is_no_rejection(sample):
    text = """parameters { real x; }
        model { array[2] real y = {0, 0}; int i = 1; if (x > 1) i = 3; x ~ normal(y[i], 1); }"""
    with pytest.raises((InputError, RunError), match="out of range"):
        sample(stan(text))


def test_neither_a_maximum_with_jacobians_nor_an_evidence_without_constants_is_given(sample):
    stan("parameters { real<lower=0> x; } model { x ~ gamma(3, 2); }")
    best = runner.optimize("model.stan", inline=True, seed=1, starts=2)
    assert best.point["x"] == pytest.approx(1.0, abs=1e-4)
    tree = sample("model.stan", sampler="tempering")
    assert "log_evidence" not in tree.attrs and "constants" in tree.attrs["why_no_evidence"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of BridgeStan's version
def test_a_model_of_bridgestans_runs_on_actors(sample, nodes):
    model = stanli.bridgestan_model(stan_code=MEAN, data={"N": 6, "y": Y})
    tree = sample(model, inline=False, address=nodes.address)
    assert_mean(tree.posterior.mu, Y.sum() / 7)
    assert tree.posterior.equals(sample(stan(MEAN), {"y": Y}).posterior)


def test_without_the_extra_or_with_an_unchecked_version(sample, monkeypatch):
    monkeypatch.setattr(stanli, "__version__", "9.9")
    with pytest.raises(InputError, match="not been checked"):
        sample(stan(MEAN + "// one"), {"y": Y})
    monkeypatch.setitem(sys.modules, "stanli", None)
    with pytest.raises(InputError, match=r"mcmc-runner\[stan\]"):
        sample(stan(MEAN + "// two"), {"y": Y})
    monkeypatch.setitem(sys.modules, "numpyro", None)
    with pytest.raises(InputError, match=r"mcmc-runner\[numpyro\]"):
        sample("example:numpyro_schools")


@pytest.mark.parametrize("example", ["stan_schools", "numpyro_schools"])
@pytest.mark.slow
def test_a_crash_and_a_kill_change_no_draw(sample, example):
    options = {"seed": 1, "ess": 10**8, "checkpoint": 0.5}
    words = (word for name, x in options.items() for word in (f"--{name.replace('_', '-')}", x))
    running = Command("run", f"example:{example}", "--out", "run", "--workers", 2, *words)
    try:
        wait_for_status(
            "run", lambda status: status.stage != "starting" and status.evaluations > 99
        )
        family = psutil.Process(running.pid).children(recursive=True)
        actor = next(each for each in family if "ChainActor" in " ".join(each.cmdline()))
        os.kill(actor.pid, signal.SIGSEGV)
        wait_for_status("run", lambda status: status.draws)
    finally:
        running.kill()
        running.finish()
    assert Run("run").status().status == "interrupted"
    options["max_draws"] = 3000 + runner.load("run").posterior.sizes["draw"]
    resumed = runner.resume("run", workers=1, max_draws=options["max_draws"])
    assert resumed.posterior.equals(sample(f"example:{example}", **options).posterior)


@pytest.mark.parametrize("name", posteriordb.PLAIN)
@pytest.mark.slow
def test_the_plain_programs_of_posteriordb(reference, name):
    assert suites.ours(reference / "posteriordb", name, 1000, 1).outcome == "right"


@given(low=st.floats(-1e3, 1e3), width=st.floats(1e-3, 1e3))
def test_bounds_are_read_from_a_transform(low, width):
    u = np.array(TRIALS)
    maps = [u, low + np.exp(u), low - np.exp(u), low + width * special.expit(u), u + np.exp(u)]
    exact = [[-np.inf, low, -np.inf, low, -np.inf], [np.inf, np.inf, low, low + width, np.inf]]
    np.testing.assert_allclose(bounds_from(np.transpose(maps)), exact, atol=1e-8)


def test_the_data_block_is_read_through_comments_and_constraints():
    text = """functions { real f(real x) { print("}"); return x; } } // data { int no; }
        data { int<lower=0> N, M; /* real gone; */ array[N, 2] int<lower=(N > 1 ? 0 : 1)> k;
               vector<lower=min({1, 2}), upper=k[1, 1]>[M] v; }"""
    found = [tuple(each) for each in StanSource("", text).data()]
    assert found == [("N", True, ""), ("M", True, ""), ("k", True, "N"), ("v", False, "M")]
    assert json.dumps(list(StanSource("", text).without("functions").blocks())) == '["data"]'


@pytest.mark.parametrize("seed", range(4))
def test_no_chain_starts_at_the_tip_of_a_centred_hierarchy(sample, seed):
    tree = sample(posteriordb.MODELS / "centred.stan", seed=seed)
    assert tree.attrs["status"] == "converged" and tree.attrs["evaluations"] < 200_000
