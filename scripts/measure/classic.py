"""Effective draws a second: Gibbs beside JAGS, and reversible jump beside Eryn."""

import tempfile
from pathlib import Path

import numpy as np

from runner.inputs.data import read_data
from samplers import mixing
from scripts.measure.clock import our_run, timed
from scripts.measure.tables import print_table

JAGS_MODEL = """model {
    for (i in 1:length(time)) {
        rate[i] ~ dgamma(1.802, beta)
        failures[i] ~ dpois(rate[i] * time[i])
    }
    beta ~ dgamma(0.01, 1)
}"""
JAGS_STEPS = 2_000_000


def _jags(pumps):
    """Its draws stay in memory, and its diagnostics are not timed."""
    data = read_data(pumps)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_text(JAGS_MODEL)
        Path(folder, "data").write_text(
            "".join(f"{name} <- c({', '.join(map(str, data[name]))})\n" for name in data)
        )

        def run(*commands):
            Path(folder, "script").write_text(
                "\n".join(
                    [
                        'model in "model"',
                        'data in "data"',
                        "compile",
                        "initialize",
                        *commands,
                        "exit",
                    ]
                )
            )
            return timed("jags", "script", cwd=folder)[0]

        seconds = run("monitor beta", "monitor rate", f"update {JAGS_STEPS}")
        run("monitor beta", f"update {JAGS_STEPS // 4}", "coda beta")
        beta = np.loadtxt(Path(folder, "CODAchain1.txt"), usecols=1)
    return 4 * mixing.measure(beta[None, None]).ess_bulk[0] / seconds


def _eryn(python, galaxy):
    with tempfile.TemporaryDirectory() as folder:
        printed = timed(
            python, Path(__file__).with_name("eryn_galaxy.py"), galaxy, f"{folder}/k.npy"
        )[1]
        return mixing.measure(np.load(f"{folder}/k.npy")[None].astype(float)).ess_bulk[0] / float(
            printed
        )


def compare(folder, eryn_python):
    def ours(name, data, ess, *placement):
        seconds, status = our_run(
            f"example:{name}", "--data", Path(folder, data), "--ess", ess, "--seed", 1, *placement
        )
        return status["ess_bulk"] / seconds

    rows = []
    jobs = [("pumps", "pumps.csv", 4e6, "JAGS", _jags)]
    if eryn_python:
        jobs.append(("gaussians", "galaxy.csv", 2e4, "Eryn", lambda data: _eryn(eryn_python, data)))
    for name, data, ess, peer, rate_of in jobs:
        ours(name, data, 100, "--inline")  # fills the cache of compiled code
        own, theirs = ours(name, data, ess), rate_of(Path(folder, data))
        rows.append([name, f"{own:,.0f}", peer, f"{theirs:,.0f}", f"{own / theirs:.1f}"])
    print_table(["Model", "ours, two cores", "peer", "peer, one core", "ratio"], rows)
