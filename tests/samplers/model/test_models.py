"""Models that have broken other samplers."""

import sys
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import runner
from runner.store.run import Run
from samplers import InputError, Model, Real, RunError
from tests.answers import assert_mean
from tests.conftest import files_of, mcmc, write_model

NORMAL = 'parameters = {"x": Real()}\n'


def one(log_density, **others):
    return Model(parameters={"x": Real()}, log_density=log_density, **others)


@pytest.mark.parametrize("sampler", ["auto", "slice", "metropolis"])
def test_nan_beside_the_mass_fails_and_shows_the_point(sample, sampler):
    with pytest.raises(RunError, match=r"undefined .* at x=\d") as caught:
        sample(one(lambda x: np.nan if x > 2 else -0.5 * x**2), sampler=sampler)
    assert float(str(caught.value).partition("x=")[2].partition(",")[0]) > 2


def test_nan_far_from_the_mass_is_only_a_rejection(sample):
    tree = sample(one(lambda x: np.nan if abs(x) > 9 else -0.5 * x**2), sampler="slice")
    assert tree.attrs["status"] == "converged" and tree.sample_stats.n_undefined.sum() > 0


def test_an_exception_shows_the_users_traceback_and_resume_works(sample):
    text = """
        parameters = {"x": Real()}
        calls = []
        def log_density(x):
            calls.append(x)
            if len(calls) == 5000 and os.path.exists("faulty"):
                raise KeyError("lost")
            return -0.5 * x**2
    """
    Path("faulty").touch()
    failed = mcmc(
        "run",
        write_model(text),
        "--inline",
        "--out",
        "run",
        "--seed",
        1,
        "--ess",
        5000,
        "--json",
        code=1,
    )
    assert failed.json["status"] == "failed"
    assert all(part in failed.err for part in ('raise KeyError("lost")', "at x=", "mcmc resume"))
    assert "samplers/" not in failed.err
    Path("faulty").unlink()
    assert runner.resume("run", inline=True).posterior.equals(
        sample("model.py", ess=5000).posterior
    )


def test_an_array_of_one_number_is_a_density(sample):
    assert_mean(sample(one(lambda x: np.array([-0.5 * (x - 1) ** 2]))).posterior.x, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NORMAL + "def log_density(x): pass", "returned None"),
        (NORMAL + "def log_density(x): return 'high'", "returned 'high'"),
        (NORMAL + "def log_density(x): return np.zeros(3)", "sum them"),
        (NORMAL + "def log_density(x): return np.inf", r"\+inf"),
        (NORMAL + "def log_density(xx): return 0.0", "'xx'.* Did you mean 'x'"),
        (
            'parameters = {"x": Real(), "xs": Real()}\ndef log_density(x): return -x*x',
            "'xs'.* Did you mean 'x'",
        ),
        (NORMAL + "def log_density(x): return -np.inf", "400 starting points.*`initial"),
        (NORMAL + "def log_density(x): return np.random.rand() - x*x", "at one point"),
        (
            NORMAL + "def log_density(x): return -x*x\ndef gradient(x): return -x*x, -x",
            "derivative for x is wrong",
        ),
        (NORMAL + "def log_density(x) return", "SyntaxError"),
        ("x = 1", "neither `parameters`"),
        ('parameters = {"x": Real(2, dims="x")}\ndef log_density(x): return -x @ x', "cannot name"),
    ],
)
def test_a_wrong_model_is_refused_and_nothing_is_written(sample, text, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        sample(write_model(text), out="run")
    assert not Path("run").exists()


def test_a_refusal_on_the_command_line_is_short():
    refused = mcmc("run", write_model(NORMAL + "def log_density(xx): return 0.0"), code=2)
    assert len(refused.err.splitlines()) == 1 and not refused.out
    assert "rhat" in mcmc("run", "example:mixture", "--rhat", 0.5, code=2).err


@pytest.mark.slow
def test_neighbours_unpicklable_objects_and_names_like_ours_run_on_actors():
    Path("helper.py").write_text("def half_square(x):\n    return 0.5 * x**2\n")
    for name in ("runner.py", "samplers.py"):
        Path(name).write_text("raise RuntimeError('the wrong module')")
    text = """
        import threading
        import helper
        from threadpoolctl import threadpool_info
        lock = threading.Lock()
        print("chatter")
        parameters = {"x": Real()}
        def log_density(x):
            with lock:
                return -helper.half_square(x)
        def derived(x):
            np.linalg.cholesky(np.eye(50))
            return {"threads": max(pool["num_threads"] for pool in threadpool_info())}
    """
    assert (
        mcmc("run", write_model(text), "--out", "run", "--ess", 50, "--rhat", 1.1, "--json").json[
            "status"
        ]
        == "converged"
    )
    assert (runner.load("run").posterior.threads == 1).all()


@pytest.mark.parametrize("threads", [1, 2])
def test_blas_threads_are_a_setting_inline_too(sample, threads):
    before = [pool["num_threads"] for pool in threadpool_info()]
    model = one(
        lambda x: -x * x, derived=lambda: {"n": max(p["num_threads"] for p in threadpool_info())}
    )
    assert (sample(model, threads=threads, max_draws=10).posterior.n == threads).all()
    assert [pool["num_threads"] for pool in threadpool_info()][: len(before)] == before


@pytest.mark.slow
def test_large_data_are_shared_on_a_node(nodes):
    np.savez("data.npz", big=np.ones(25_000_000))
    text = """
        parameters = {"x": Real()}
        def log_density(x, big):
            return -0.5 * (x - big[-1]) ** 2
        def derived(big):
            address = big.ctypes.data
            spans = (line.split() for line in open("/proc/self/maps"))
            own = next(s for s in spans if address < int(s[0].split("-")[1], 16))
            return {"shared": own[1].endswith("s")}
    """
    if sys.platform != "linux":
        pytest.skip("it reads /proc")
    mcmc(
        "run",
        write_model(text),
        "--data",
        "data.npz",
        "--out",
        "run",
        "--address",
        nodes.address,
        "--warmup",
        0,
        "--max-draws",
        10,
        code=3,
    )
    assert runner.load("run").posterior.shared.all()


def test_a_changed_density_is_refused_on_resume(sample):
    Path("centre.txt").write_text("1")
    write_model(
        NORMAL
        + "centre = float(open('centre.txt').read())\ndef log_density(x): return -(x - centre)**2"
    )
    sample("model.py", out="run")
    before = files_of("run")
    Path("centre.txt").write_text("1.001")
    with pytest.raises(InputError, match=r"not the model.* was .* and is now"):
        runner.resume("run", ess=3000, inline=True)
    assert files_of("run") == before


def test_a_stranded_chain_is_restarted_on_the_record(sample):
    """Too many dimensions for the search, so the chains start on both sides."""
    size = 201

    def log_density(x):
        return -0.5 * np.sum(x[1:] ** 2) - 50 * (abs(x[0]) - 2) ** 2 - 300.0 * (x[0] < 0)

    def gradient(x):
        slope = -x
        slope[0] = -100 * (abs(x[0]) - 2) * np.sign(x[0])
        return log_density(x), slope

    def initial(rng):
        return {
            "x": np.append(rng.choice([-2.0, 2.0]), np.zeros(size - 1)) + rng.normal(0, 0.1, size)
        }

    model = Model(
        parameters={"x": Real(size)}, log_density=log_density, gradient=gradient, initial=initial
    )
    tree = sample(model, out="run", chains=8)
    assert (tree.starts["values"][:, 0] < 0).any() and (tree.posterior.x[..., 0] > 0).all()
    assert any("stranded" in note for note in Run("run").status().notes)


def test_warmup_and_thin_override(sample):
    tree = sample("example:mixture", warmup=250, thin=3, max_draws=50)
    assert (tree.warmup_posterior.sizes["draw"], tree.posterior.sizes["draw"]) == (250, 50)
    assert (tree.sample_stats.n_evaluations == 3).all()


def test_many_dimensions_without_a_gradient_are_told_how_to_get_one(sample):
    sample(
        Model(parameters={"x": Real(300)}, log_density=lambda x: -0.5 * np.sum(x**2)),
        out="run",
        max_draws=10,
        warmup=5,
    )
    assert any("jax.numpy" in note for note in Run("run").status().notes)


@pytest.mark.parametrize("name", [r"$\mu$", "a/b", "draw", "..", 3])
def test_a_name_that_the_store_would_garble_is_refused(sample, name):
    model = Model(
        parameters={"x": Real()}, log_density=lambda x: -(x**2), derived=lambda x: {name: x}
    )
    with pytest.raises(InputError, match="name"):
        sample(model, out="run")
    assert not Path("run").exists()
