"""The CPU time of a Stan gradient with the kernel around it: ours and nutpie's, on one library."""

import contextlib
import tempfile
import time
import warnings
from unittest import mock

import numpy as np

import runner
from runner.coordinator.ledger import decision
from runner.inputs.loading import load_model
from runner.store.run import Run
from samplers.adaptation import metric, window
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
SECONDS, REPEATS = 0.3, 3  # the least time counts, since the machine's other work only adds


@contextlib.contextmanager
def diagonal():
    """The dynamics that nutpie is timed with: a diagonal metric, in the model's own coordinates."""
    with (
        mock.patch.object(metric, "MOST_RANK", 0),
        mock.patch.object(window, "relearnt", lambda present, _: present),
    ):
        yield


def ours(program, data):
    """A NUTS chain after warm-up, with its transformed parameters, as nutpie's has."""
    loaded = load_model(program, data)
    loaded = load_model(loaded.front_end.stated.without("generated quantities"), data)
    options = {"seed": 1, "sampler": "nuts", "warmup": 300, "thin": 1, "max_draws": 8}
    with tempfile.TemporaryDirectory() as out:
        runner.sample(loaded, out=out, inline=True, progress=False, **options)
        phase = decision(Run(out), int(runner.load(out).diagnostics.phase[-1]))
    compile_agreeing(loaded.program, phase.starts)
    chain = Chain(loaded.program, phase, 1, 0).begin()
    return min(_timed(chain) for _ in range(REPEATS))


def _timed(chain):
    calls, began = 0, time.process_time()
    while (seconds := time.process_time() - began) < SECONDS:
        calls += chain.advance(200)["statistics"][:, sweep.EVALUATIONS].sum()
    return seconds / calls


def theirs(program, data):
    """From the difference of two runs, so that starting and warm-up are left out."""
    model, points = suite_peers.nutpie_model(program, data), []
    for draws in (100, 1100):
        runs = (suite_peers.nutpie_run(model, "diag", draws, None) for _ in range(REPEATS))
        points.append(
            min((cpu, int(trace["sample_stats"]["n_steps"].sum())) for trace, cpu in runs)
        )
    seconds, calls = np.diff(points, axis=0)[0]
    return seconds / calls


def compare(folder):
    rows = []
    with warnings.catch_warnings(action="ignore"):
        theirs(*posteriordb.stan_files(folder, NAMES[0]))  # its first run imports libraries
        for name in NAMES:
            files = posteriordb.stan_files(folder, name)
            with diagonal():
                alike = ours(*files)
            other, chosen = theirs(*files), ours(*files)
            cells = [f"{own * 1e6:.1f} ({own / other:.2f})" for own in (alike, chosen)]
            rows.append([name.split("-")[1], f"{other * 1e6:.1f}", *cells])
    print_table(["Program", "nutpie, µs", "ours alike, µs (ratio)", "ours as chosen"], rows)
