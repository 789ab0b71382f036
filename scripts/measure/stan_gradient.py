"""The CPU time of a Stan gradient with the kernel around it: ours and nutpie's, on one library."""

import tempfile
import time
import warnings

import numpy as np

import runner
from runner.coordinator.ledger import decision
from runner.inputs.loading import load_model
from runner.store.run import Run
from samplers.chain.advancing import Chain
from samplers.chain.compiling import compile_agreeing
from samplers.kernels import sweep
from scripts.measure import posteriordb, suite_peers
from scripts.measure.tables import print_table

NAMES = (
    "eight_schools-eight_schools_noncentered",
    "garch-garch11",
    "seeds_data-seeds_model",
    "radon_mn-radon_hierarchical_intercept_noncentered",
    "GLMM_data-GLMM1_model",
    "lsat_data-lsat_model",
)
SECONDS = 1.0


def ours(program, data):
    """A NUTS chain after warm-up, with its transformed parameters, as nutpie's has."""
    loaded = load_model(program, data)
    loaded = load_model(loaded.front_end.stated.without("generated quantities"), data)
    options = {"seed": 1, "sampler": "nuts", "warmup": 300, "thin": 1, "max_draws": 8}
    with tempfile.TemporaryDirectory() as out:
        runner.sample(loaded, out=out, inline=True, progress=False, **options)
        phase = decision(Run(out), int(runner.load(out).diagnostics.phase[-1]))
    compile_agreeing(loaded.program, phase.starts)
    chain, calls, began = Chain(loaded.program, phase, 1, 0).begin(), 0, time.process_time()
    while (seconds := time.process_time() - began) < SECONDS:
        calls += chain.advance(200)["statistics"][:, sweep.EVALUATIONS].sum()
    return seconds / calls


def theirs(program, data):
    """From the difference of two runs, so that starting and warm-up are left out."""
    model, points = suite_peers.nutpie_model(program, data), []
    for draws in (100, 2100):
        trace, seconds = suite_peers.nutpie_run(model, "diag", draws, None)
        points.append((seconds, int(trace["sample_stats"]["n_steps"].sum())))
    seconds, calls = np.diff(points, axis=0)[0]
    return seconds / calls


def compare(folder):
    rows = []
    with warnings.catch_warnings(action="ignore"):
        theirs(*posteriordb.stan_files(folder, NAMES[0]))  # its first run imports libraries
        for name in NAMES:
            own, other = (each(*posteriordb.stan_files(folder, name)) for each in (ours, theirs))
            rows.append(
                [name.split("-")[1], f"{own * 1e6:.1f}", f"{other * 1e6:.1f}", f"{own / other:.2f}"]
            )
    print_table(["Program", "ours, µs", "nutpie, µs", "ours over nutpie's"], rows)
