"""Nothing is lost: kills, signals, crashes, races and damage, through the real command."""

import os
import random
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray

import runner
from runner.store.run import Run
from samplers import InputError
from scripts.measure.cluster import actors_among, kill
from scripts.measure.faults import MODEL, same_run
from tests.answers import PUMPS
from tests.conftest import Command, files_of, mcmc, wait_for, wait_for_status, write_model

TARGET = ("--seed", 5, "--ess", 1200)


def paced(seconds=0.0003):
    return os.environ | {"PACED_SECONDS": str(seconds)}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return runner.sample(
        MODEL, out=tmp_path_factory.mktemp("unbroken"), seed=5, ess=1200, inline=True
    )


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def assert_all_end(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(has_ended, processes)), 20)


@pytest.mark.parametrize("workers", [1, 2])
def test_workers_change_nothing(unbroken, nodes, workers):
    mcmc("run", MODEL, *TARGET, "--out", "run", "--workers", workers, "--address", nodes.address)
    assert same_run(runner.load("run"), unbroken)


@pytest.mark.slow
def test_a_killed_actor_and_then_a_killed_coordinator_change_nothing(unbroken):
    first = Command("run", MODEL, *TARGET, "--out", "run", env=paced(0.004))
    wait_for_status("run", lambda status: status.evaluations > 100)
    while not any(chain.restarts for chain in Run("run").status().chains):
        for actor in actors_among(descendants(first))[:1]:
            kill(actor)
        time.sleep(2.1)
    below = actors_among(descendants(first))
    first.kill()
    first.finish()
    assert Run("run").status().status == "interrupted"
    shutil.move("run", "moved")
    os.mkdir("elsewhere")
    mcmc("resume", "../moved", "--workers", 3, cwd="elsewhere")
    assert same_run(runner.load("moved"), unbroken)
    assert_all_end(below)


def test_kills_at_any_moment(unbroken):
    rng, stages = random.Random(0), set()
    process = Command(
        "run", MODEL, *TARGET, "--out", "run", "--inline", "--checkpoint", 0.3, env=paced()
    )
    wait_for(Run("run").exists)
    while process.poll() is None:
        process.kill()
        process.finish()
        stages.add(Run("run").status().stage)
        process = Command("resume", "run", "--inline", "--checkpoint", 0.3, env=paced())
        epochs = len(Run("run").bucket.keys("epochs"))
        wait_for(
            lambda n=epochs, p=process: (
                len(Run("run").bucket.keys("epochs")) > n or p.poll() is not None
            )
        )
        time.sleep(rng.uniform(0.3, 3))
    assert process.finish().returncode == 0 and len(stages) > 1
    assert same_run(runner.load("run"), unbroken)


@pytest.mark.parametrize("name", ["pumps", "polynomial"])
@pytest.mark.slow
def test_killed_gibbs_and_reversible_jump_runs_resume_alike(sample, name):
    x = np.linspace(-1, 1, 30)
    data, ess = (PUMPS, 600_000) if name == "pumps" else ({"x": x, "y": x + np.sin(40 * x)}, 12_000)
    np.savez("data.npz", **data)
    process = Command(
        "run",
        f"example:{name}",
        "--data",
        "data.npz",
        "--seed",
        1,
        "--ess",
        ess,
        "--out",
        "run",
        "--inline",
    )
    wait_for(
        lambda: Run("run").bucket.keys("trace.zarr/posterior") or Run("run").bucket.keys("segments")
    )
    process.kill()
    assert process.finish().returncode == -signal.SIGKILL
    assert same_run(runner.resume("run", inline=True), sample(f"example:{name}", data, ess=ess))


@pytest.mark.parametrize(
    ("number", "placement"),
    [(signal.SIGINT, []), (signal.SIGTERM, []), (signal.SIGINT, ["--inline"])],
)
@pytest.mark.slow
def test_a_signal_stops_a_slow_density_cleanly(unbroken, number, placement):
    process = Command(
        "run",
        MODEL,
        *TARGET,
        "--out",
        "run",
        "--json",
        *placement,
        env=paced(1),
        start_new_session=True,
    )
    wait_for_status("run", lambda status: status.stage == "search")
    below = descendants(process)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    process.finish()
    assert (process.returncode, process.json["status"]) == (128 + number, "interrupted")
    assert "mcmc resume" in process.err and "Traceback" not in process.err
    assert_all_end(below)
    assert same_run(runner.resume("run", inline=True), unbroken)


def crashing(action, condition):
    return write_model(f"""
        import sys, traceback
        parameters = {{"x": Real()}}
        def log_density(x):
            if "ray" in sys.argv[0] and {condition}:
                open("crashed", "w").close()
                {action}
            return -0.5 * x**2
    """)


def test_a_crash_once_restarts_the_chain(sample, nodes):
    model = crashing("os._exit(1)", "x > 2 and not os.path.exists('crashed')")
    done = mcmc(
        "run", model, "--seed", 1, "--out", "run", "--address", nodes.address, "--json"
    ).json
    assert sum(chain["restarts"] for chain in done["chains"]) >= 1
    assert same_run(runner.load("run"), sample(model))


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("x > 2", "Actors died"),
        ("'advancing.py' in str(traceback.extract_stack())", "chain 0 died"),
    ],
)
@pytest.mark.slow
def test_a_crash_every_time_fails_and_says_where(nodes, condition, words):
    model = crashing("os._exit(1)", condition)
    assert words in mcmc("run", model, "--chains", 1, "--address", nodes.address, code=1).err


@pytest.mark.slow
def test_a_hang_is_shown_and_the_time_limit_still_ends_the_run(nodes):
    model = crashing("time.sleep(1e4)", "x > 2 and not os.path.exists('crashed')")
    process = Command("run", model, "--out", "run", "--address", nodes.address)
    try:
        wait_for_status("run", lambda status: any(chain.overdue_since for chain in status.chains))
        assert "has given no draw since" in mcmc("status", "run").out
    finally:
        process.terminate()
        process.finish()
    Path("crashed").unlink()
    again = mcmc("resume", "run", "--address", nodes.address, "--max-time", "15s", "--json", code=3)
    assert "time limit" in again.json["reasons"][0]


def test_edits_never_join_two_models(sample):
    text = 'parameters = {"x": Real()}\ndef log_density(x, y): return -0.5 * np.sum((x - y)**2)'
    Path("data.csv").write_text("y\n1\n2\n")
    sample(write_model(text), "data.csv", out="run")
    write_model(text + " - 1000 * (x > 2.5)")
    Path("data.csv").write_text("y\n1\n5\n")
    before = files_of("run")
    for changed in ({"model": "model.py"}, {"data": "data.csv"}):
        with pytest.raises(InputError, match=r"not the model.*model\.py, .*data\.csv"):
            runner.resume("run", **changed, ess=2000, inline=True)
    assert files_of("run") == before
    assert "goes on with its own copy" in mcmc("resume", "run", "--ess", 2000, "--inline").err
    assert runner.load("run").posterior.x.max() > 2.5
    assert (
        runner.resume("run", write_model("# tidied\n" + text), ess=3000, inline=True).attrs[
            "status"
        ]
        == "converged"
    )


def test_an_extension_keeps_its_draws(sample):
    short = sample("example:mixture", out="run").posterior
    longer = runner.resume("run", ess=3000, inline=True).posterior
    assert longer.sizes["draw"] > short.sizes["draw"]
    np.testing.assert_array_equal(longer.x[:, : short.sizes["draw"]], short.x)
    with pytest.raises(InputError, match="fixed when a run begins"):
        runner.resume("run", chains=8)


def test_of_two_runs_on_one_place_one_is_refused(unbroken):
    both = [Command("run", MODEL, *TARGET, "--out", "run", "--inline") for _ in range(2)]
    codes = sorted(process.finish().returncode for process in both)
    assert codes == [0, 2], [process.err for process in both]
    before = files_of("run")
    assert "already holds a run" in mcmc("run", "example:mixture", "--out", "run", code=2).err
    assert files_of("run") == before and same_run(runner.load("run"), unbroken)


def test_resume_takes_over_from_a_live_or_frozen_coordinator(unbroken):
    first = Command("run", MODEL, *TARGET, "--out", "run", "--inline", env=paced(0.01))
    wait_for(lambda: Run("run").bucket.get("trace.zarr/zarr.json"))
    second = Command("resume", "run", "--inline", env=paced(0.01))
    assert first.finish().returncode == 1 and "Another coordinator" in first.err
    second.send_signal(signal.SIGSTOP)
    mcmc("resume", "run", "--inline")
    second.send_signal(signal.SIGCONT)
    assert second.finish().returncode == 1
    assert same_run(runner.load("run"), unbroken)


def test_readers_during_a_run_see_only_right_values(unbroken):
    process, lengths = (
        Command("run", MODEL, *TARGET, "--out", "run", "--inline", env=paced(0.0005)),
        set(),
    )
    wait_for(lambda: Run("run").bucket.get("trace.zarr/zarr.json"))
    while process.poll() is None:
        tree = xarray.open_datatree("run/trace.zarr", engine="zarr")
        for group in ("posterior", "warmup_posterior"):
            x = tree[group].x.values
            np.testing.assert_array_equal(x, unbroken[group].x[:, : x.shape[1]])
            lengths.add(x.shape[1])
        assert Run("run").status().status in ("running", "converged")
    assert process.finish().returncode == 0 and len(lengths) > 2
    assert same_run(runner.load("run"), unbroken)


def test_damaged_segments_are_drawn_again(unbroken):
    process = Command(
        "run", MODEL, *TARGET, "--out", "run", "--inline", "--checkpoint", 0.3, env=paced(0.003)
    )
    wait_for(lambda: len(Run("run").bucket.keys("segments")) >= 3)
    process.kill()
    process.finish()
    for number, path in enumerate(sorted(Path("run/segments").iterdir())):
        body = bytearray(path.read_bytes())
        body[len(body) // 2] ^= 1
        path.write_bytes(body if number % 2 else body[:100])
    assert same_run(runner.resume("run", inline=True), unbroken)
