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
SECONDS, REPEATS = 0.2, 3
DRAWS = (100, 1100)  # nutpie's cost is the difference of two runs, which leaves out its warm-up


@contextlib.contextmanager
def diagonal():
    """The dynamics that nutpie is timed with: a diagonal metric, in the model's own coordinates."""
    with (
        mock.patch.object(metric, "MOST_RANK", 0),
        mock.patch.object(window, "relearnt", lambda present, _: present),
    ):
        yield


def our_chain(program, data):
    """A NUTS chain after warm-up, with its transformed parameters, as nutpie's has."""
    loaded = load_model(program, data)
    loaded = load_model(loaded.front_end.stated.without("generated quantities"), data)
    options = {"seed": 1, "sampler": "nuts", "warmup": 300, "thin": 1, "max_draws": 8}
    with tempfile.TemporaryDirectory() as out:
        runner.sample(loaded, out=out, inline=True, progress=False, **options)
        phase = decision(Run(out), int(runner.load(out).diagnostics.phase[-1]))
    compile_agreeing(loaded.program, phase.starts)
    return Chain(loaded.program, phase, 1, 0).begin()


def _timed(chain):
    calls, began = 0, time.process_time()
    while (seconds := time.process_time() - began) < SECONDS:
        calls += chain.advance(200)["statistics"][:, sweep.EVALUATIONS].sum()
    return seconds / calls


def _costs(files):
    """Nutpie's and our two. The sides take turns and the least time counts, as speed drifts."""
    with diagonal():
        alike = our_chain(*files)
    chains, model = (alike, our_chain(*files)), suite_peers.nutpie_model(*files)
    ours, theirs = [], []
    for draws in DRAWS * REPEATS:
        trace, seconds = suite_peers.nutpie_run(model, "diag", draws, None)
        theirs.append((seconds, int(trace["sample_stats"]["n_steps"].sum())))
        ours.append([_timed(chain) for chain in chains])
    seconds, calls = np.subtract(min(theirs[1::2]), min(theirs[::2]))
    return seconds / calls, *np.min(ours, axis=0)


def compare(folder):
    rows = []
    for name in NAMES:
        with warnings.catch_warnings(action="ignore"):
            other, *ours = _costs(posteriordb.stan_files(folder, name))
        cells = [f"{own * 1e6:.1f} ({own / other:.2f})" for own in ours]
        rows.append([name.split("-")[1], f"{other * 1e6:.1f}", *cells])
    print_table(["Program", "nutpie, µs", "ours alike, µs (ratio)", "ours as chosen"], rows)
