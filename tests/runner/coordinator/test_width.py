"""More workers than chains: the same draws, with the evaluations shared out and none lost."""

import collections
from pathlib import Path

import numpy as np
import pytest

import runner
from runner.store.run import Run
from scripts.measure.faults import same_run
from tests.conftest import Command, mcmc, wait_for, write_model

LOGGED = """
    parameters = {"x": Real(2)}
    def initial():
        return {"x": [1.0, 2.0]}
    def log_density(x):
        if os.path.exists(LOG):
            time.sleep(PAUSE)
            with open(LOG, "a") as file:
                print(os.getpid(), *x, file=file)
        return -0.5 * np.sum((x - [1, 2]) ** 2) if x[0] > -2 else -np.inf
"""


def logged_model(pause):
    log = Path("calls.txt").absolute()
    log.touch()
    return write_model(LOGGED + f"    LOG, PAUSE = {str(log)!r}, {pause}\n"), log


@pytest.mark.slow
def test_spare_workers_share_the_evaluations_and_change_no_draw(sample, nodes):
    model, log = logged_model(0.02)
    where = ("--address", nodes.address, "--workers", 5, "--cpus-per-chain", 0.1)
    process = Command("run", model, "--seed", 1, "--chains", 2, "--out", "wide", *where)
    assert process.finish().returncode == 0, process.err
    callers = [int(line.split()[0]) for line in log.read_text().splitlines()]
    log.unlink()
    wide = runner.load("wide")
    assert same_run(wide, sample(model, chains=2))
    assert callers.count(process.pid) < 12
    assert len(callers) == pytest.approx(wide.attrs["evaluations"], rel=0.1)
    kept = int(wide.sample_stats.n_evaluations.sum())
    assert max(collections.Counter(callers[-kept:]).values()) < 0.45 * kept  # a chain's half


@pytest.mark.slow
def test_a_search_that_is_killed_repeats_few_calls_and_gives_the_same_draws(sample):
    model, log = logged_model(0.02)
    process = Command("run", model, "--seed", 1, "--out", "run", "--inline", "--checkpoint", "0.2s")
    wait_for(lambda: len(log.read_text().splitlines()) > 150)
    process.kill()
    process.finish()
    assert Run("run").status().stage in ("starting", "search")
    before = np.loadtxt(log)[:, 1:]
    log.write_text("")
    process = Command("resume", "run", "--inline")
    wait_for(lambda: len(log.read_text().splitlines()) > 150)
    process.terminate()
    process.finish()
    repeated = {*map(tuple, before)} & {*map(tuple, np.loadtxt(log)[:, 1:])}
    assert len(repeated) < len(before) / 3
    log.unlink()
    mcmc("resume", "run", "--inline")
    assert same_run(runner.load("run"), sample(model))
