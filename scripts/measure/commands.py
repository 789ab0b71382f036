"""Every command and public function, on an input and on one ten times its size."""

import contextlib
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import runner
from samplers import Model, Positive, Real, monte_carlo
from scripts.measure.clock import module
from scripts.measure.tables import print_table

MODEL = str(Path(__file__).parents[1] / "models/regression.py")
COMMANDS = [  # in order, since the later read the runs of the earlier
    ("", "--help"),
    ("10,000 rows of data", "run MODEL --data rows.csv --seed 1 --out OUT"),
    ("10,000 rows of data", "check MODEL --data rows.csv"),
    ("10,000 rows of data", "optimize MODEL --data rows.csv --seed 1"),
    ("ESS 20,000", "run MODEL --data few.csv --seed 1 --ess ESS --out OUT"),
    ("that run", "resume RUN --rhat 1.005"),
    ("that run", "status RUN"),
    ("that run", "summary RUN"),
    ("that run", "summary RUN --latex"),
    ("that run", "corner RUN corner.png --overwrite"),
    ("that run", "compare RUN TWIN"),
    ("that run", "report RUN"),
    ("that run", "export RUN draws.txt --overwrite"),
    ("that run", "export RUN draws.nc --overwrite"),
    ("that run", "export RUN draws.csv --overwrite"),
    ("that run", "diagnose draws.nc"),
    ("that run", "diagnose draws.csv"),
    ("that run", "predict RUN --log-likelihood"),
    ("10,000 states", "markov edges.csv"),
]


def _write_inputs(scale):
    rng, states = np.random.default_rng(scale), 10_000 * scale
    for name, size in (("rows.csv", 10_000 * scale), ("few.csv", 30)):
        x = rng.normal(size=size)
        np.savetxt(name, np.c_[x, rng.normal(1 + 2 * x)], "%.6f", ",", header="x,y", comments="")
    starts = np.repeat(np.arange(states), 4)
    ends = (starts + np.tile([0, 1, 7, states // 3], states)) % states
    np.savetxt("edges.csv", np.c_[starts, ends], "%d,%d,0.25", header="from,to,p", comments="")


def _command(line, scale, cold):
    out = tempfile.mkdtemp(dir=".")
    words = {"MODEL": MODEL, "ESS": 20_000 * scale, "OUT": out, "RUN": "latest"}
    words["TWIN"] = "twin"
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"MCMC_CACHE": cache} if cold else None
        seconds = module("runner", *(words.get(w, w) for w in line.split()), env=environment)[0]
    if "OUT" in line:
        Path("latest").unlink(missing_ok=True)
        Path("latest").symlink_to(out)
        shutil.rmtree("twin", ignore_errors=True)
        shutil.copytree(out, "twin")
    return seconds


def _functions(scale):
    def effects(spread, effect, y):
        return np.sum(-np.log(spread) - 0.5 * (effect / spread) ** 2 - 0.5 * (y - effect) ** 2)

    y, size = np.random.default_rng(0).normal(0, 3, 10 * scale), 10**6 * scale
    latent = Model(parameters={"spread": Positive(), "effect": Real(y.size)}, log_density=effects)
    return {
        ("sample, inline", "10,000 rows of data"): lambda: runner.sample(
            MODEL, "rows.csv", seed=1, inline=True
        ),
        ("load", "that run"): lambda: runner.load("latest"),
        ("expectation", "that run"): lambda: runner.expectation("latest", lambda slope: slope > 2),
        ("monte_carlo_em", "10 latent effects"): lambda: runner.monte_carlo_em(
            latent, {"y": y}, estimate=["spread"], tolerance=1e-3, seed=1
        ),
        ("integrate", "a million draws"): lambda: monte_carlo.integrate(
            np.sin, 0, 1, error=0.25 / size**0.5
        ),
        ("rejection", "a million draws"): lambda: monte_carlo.rejection(
            np.log, lambda rng, count: rng.random(count), np.zeros_like, size
        ),
    }


def _seconds(job):
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def _column(scale, cold=False, commands=COMMANDS):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _write_inputs(scale)
        times = [_command(line, scale, cold) for _, line in commands]
        times += [np.nan if cold else _seconds(job) for job in _functions(scale).values()]
    return [f"{seconds:.1f}" if seconds >= 0 else "" for seconds in times]


def measure():
    cold = _column(1, cold=True)
    _column(1, commands=COMMANDS[1:5])  # fills the cache of compiled code
    names = [(f"`mcmc {re.split(' --(?!latex)', line)[0]}`", given) for given, line in COMMANDS]
    names += [(f"`{name}`", given) for name, given in _functions(1)]
    rows = zip(names, cold, _column(1), _column(10), strict=True)
    print_table(
        ["Command or function", "Input", "cold, s", "warm, s", "ten times the input, s"],
        [[*name, *times] for name, *times in rows],
    )
