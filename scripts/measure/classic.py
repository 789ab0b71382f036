"""Effective draws a second: Gibbs beside JAGS, and reversible jump beside Eryn."""

import tempfile
from pathlib import Path

import numpy as np

from runner.inputs.data import read_data
from samplers import diagnostics
from scripts.measure.clock import our_run, timed
from scripts.measure.tables import print_table

JAGS_MODEL = """model {
    for (i in 1:length(time)) {
        rate[i] ~ dgamma(1.802, beta)
        failures[i] ~ dpois(rate[i] * time[i])
    }
    beta ~ dgamma(0.01, 1)
}"""
JAGS_STEPS = 4_000_000
JAGS_SCRIPT = f"""model in "model"
data in "data"
compile
initialize
monitor beta
monitor rate
update {JAGS_STEPS}
"""


def _jags(pumps):
    """Its rates with the draws in memory and on disk. Its diagnostics are not timed."""
    data = read_data(pumps)
    columns = "".join(f"{name} <- c({', '.join(map(str, data[name]))})\n" for name in data)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_text(JAGS_MODEL)
        Path(folder, "data").write_text(columns)
        seconds = {}
        for name, last in (("JAGS, draws in memory", ""), ("JAGS, draws on disk", "coda *")):
            Path(folder, "script").write_text(f"{JAGS_SCRIPT}{last}\nexit\n")
            seconds[name] = timed("jags", "script", cwd=folder)[0]
        beta = np.loadtxt(Path(folder, "CODAchain1.txt"), usecols=1, max_rows=JAGS_STEPS)
    return {name: _ess(beta[None]) / spent for name, spent in seconds.items()}


def _ess(draws):
    return diagnostics.measure(draws[None].astype(float)).ess_bulk[0]


def _eryn(python, galaxy):
    script = Path(__file__).with_name("eryn_galaxy.py")
    with tempfile.TemporaryDirectory() as folder:
        seconds = float(timed(python, script, galaxy, f"{folder}/k.npy")[1])
        return {"Eryn, draws in memory": _ess(np.load(f"{folder}/k.npy")) / seconds}


def compare(folder, eryn_python):
    def ours(name, data, ess, *placement):
        job = f"example:{name}", "--data", Path(folder, data), "--ess", ess, "--seed", 1
        seconds, status = our_run(*job, *placement)
        return status["ess_bulk"] / seconds

    rows = []
    jobs = [("pumps", "pumps.csv", 2e7, _jags)]
    if eryn_python:
        jobs.append(("gaussians", "galaxy.csv", 2e4, lambda data: _eryn(eryn_python, data)))
    for name, data, ess, rates_of in jobs:
        ours(name, data, 100, "--inline")  # fills the cache of compiled code
        own = ours(name, data, ess)
        for peer, rate in rates_of(Path(folder, data)).items():
            rows.append([name, f"{own:,.0f}", peer, f"{rate:,.0f}", f"{own / rate:.1f}"])
    print_table(["Model", "ours, two cores", "peer", "peer, one core", "ratio"], rows)
