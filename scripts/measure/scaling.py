"""What workers, chains, checkpoints, length and studies cost."""

import contextlib
import json
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import runner
from runner.coordinator.launch import start
from runner.coordinator.ledger import decision
from runner.inputs.loading import load_model
from runner.options import Options
from runner.store.run import Run
from samplers.adaptation.preflight import find_starts
from samplers.chain.advancing import Chain
from samplers.chain.compiling import compile_agreeing
from scripts.measure.clock import module, our_run
from scripts.measure.tables import print_table

REGRESSION = Path(__file__).parents[1] / "models/logistic.py"


def _fixed(draws, *others):
    return "--seed", 1, "--ess", 1e9, "--max-draws", draws, *others


def workers():
    one, two = (our_run(REGRESSION, *_fixed(36_000, "--workers", n))[0] for n in (1, 2))
    return "Two workers against one", f"{one:.0f} s and {two:.0f} s: {one / two:.2f} times faster"


def many_chains():
    seconds, status = our_run("example:eight_schools", "--seed", 1, "--chains", 256)
    return "256 chains of eight schools", f"{status['status']} in {seconds:.0f} s"


def _overhead(model, draws):
    """Inline, so that all of it is on one clock; beside the same draws made and thrown away."""
    with tempfile.TemporaryDirectory() as out:
        module("runner", "run", model, *_fixed(8, "--inline", "--out", out))
        resumed = module("runner", "resume", out, "--max-draws", draws, "--inline", "--json")[1]
        phase = decision(Run(out), len(Run(out).bucket.keys("decisions")) - 2)
    program = load_model(model).program
    compile_agreeing(program, find_starts(program, 1, 1)[0])
    chain, began = Chain(program, phase, 1, 0).begin(), time.perf_counter()
    for _ in range(100):  # one chain stands for the four
        chain.advance(draws // 100)
    bare, whole = 4 * (time.perf_counter() - began), json.loads(resumed)["seconds"]
    cost = 1e6 * bare / (4 * draws * sum(variable.size for variable in program.variables))
    return (
        f"Checkpoints and monitoring at {cost:.3g} µs a stored scalar",
        f"{1 - bare / whole:.0%} of {whole:.0f} s",
    )


def _peak(draws):
    in_actors = {}  # by second, since looking costs a few milliseconds

    def note_actors(status):
        if int(status.seconds) not in in_actors:
            with contextlib.suppress(psutil.Error):
                family = psutil.Process().children(recursive=True)
                sizes = [each.memory_info().rss for each in family if "Chain" in each.name()]
                in_actors[int(status.seconds)] = max(sizes, default=0) / 2**20

    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        options = Options(seed=1, ess=1e9, max_draws=draws, thin=1)
        start("example:eight_schools", None, out, options, note_actors)
        seconds, stored = time.perf_counter() - began, list(Path(out).rglob("*"))
        size = sum(path.stat().st_size for path in stored) / 1e6
    # Not getrusage's peak, which a process inherits from its parent.
    memory = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    cpu = time.process_time()
    print(
        f"{memory:,.0f} MB in the coordinator, {max(in_actors.values()):,.0f} MB in an actor, "
        f"{1e6 * seconds / (4 * draws):.1f} µs a draw "
        f"({1e6 * cpu / (4 * draws):.1f} µs of the coordinator's CPU), {size:,.0f} MB in "
        f"{len(stored):,} files"
    )


def length(draws):
    _, printed = module("scripts.measure.scaling", draws)
    return f"Eight schools, 4 chains of {draws:,} draws", printed.strip()


def study():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.toml").write_text('model = "example:mixture"\nseeds = 200')
        together = module("runner", "study", f"{folder}/study.toml", "--out", f"{folder}/ray")[0]
        began = time.perf_counter()
        runner.run_study(f"{folder}/study.toml", f"{folder}/inline", inline=True)
        inline = time.perf_counter() - began
    allowed = 1.3 * inline / 2 + module("scripts.measure.bare_ray")[0]
    return (
        "A study of 200 cheap cells",
        f"{together:.0f} s; inline {inline:.0f} s, so the goal is {allowed:.0f} s",
    )


def measure():
    rows = [
        workers(),
        many_chains(),
        _overhead(REGRESSION, 36_000),
        _overhead("example:bivariate", 20_000_000),
    ]
    print_table(["What", "Measured"], [*rows, *map(length, (200_000, 2_000_000)), study()])


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        _peak(int(sys.argv[1]))
