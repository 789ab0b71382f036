"""Kill actors, nodes, the coordinator and the store at random; compare with an unbroken run."""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import runner
from runner.store.run import Run
from runner.store.status import Status
from scripts.measure.cluster import Nodes, kill
from scripts.measure.minio import Minio

MODELS = Path(__file__).parents[1] / "models"
MODEL = MODELS / "paced.py"
GROUPS = ("posterior", "sample_stats", "warmup_posterior", "diagnostics")
PAUSE = "0.002"  # seconds an evaluation


class Job(NamedTuple):
    model: Path
    options: dict
    workers: int = 4


JOBS = {
    "file": Job(MODEL, {"ess": 1500}),
    "flat": Job(MODELS / "paced_flat.py", {"ess": 5000, "chains": 2}),
    "pymc": Job(MODELS / "centred_pymc.py", {"ess": 100_000, "chains": 2}, workers=3),
    "stan": Job(MODELS / "centred.stan", {"ess": 100_000, "chains": 2}, workers=3),
}


def same_run(first, second):
    return all(first[group].equals(second[group]) for group in GROUPS) and all(
        first.attrs[name] == second.attrs[name] for name in ("status", "evaluations")
    )


def _coordinator(out, seed, job, nodes):
    begin = ["run", job.model, "--out", out, "--seed", seed]
    begin += [f"--{name}={value}" for name, value in job.options.items()]
    arguments = ["resume", out] if Run(out).exists() else begin
    arguments += ["--address", nodes.address, "--checkpoint", "0.4s", "--workers", job.workers]
    command = [sys.executable, "-m", "runner", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def _status(out):
    return Run(out).status() if Run(out).exists() else Status()


def disturb(out, seed, job, nodes, minio, faults, rng):
    """One run to its end, with as many of the faults as it lasts for. Returns those."""
    process, done = _coordinator(out, seed, job, nodes), []
    evaluations = 0
    while faults and process.poll() is None:
        fault, actors = faults[-1], nodes.actors()
        # Mostly while chains are at work, but a coordinator also as it starts.
        is_at_work = actors and _status(out).evaluations != evaluations
        if not is_at_work and not (fault == "coordinator" and rng.random() < 0.003):
            time.sleep(0.05)
            continue
        time.sleep(rng.uniform(0, 2.5 if fault == "coordinator" else 1))
        if process.poll() is not None:
            break
        status = _status(out)
        stage, evaluations = status.stage, status.evaluations
        if fault == "coordinator":
            process.kill()
            process.communicate()
            process = _coordinator(out, seed, job, nodes)
        elif fault == "node":
            nodes.lose(rng.randrange(len(nodes.workers)))
            nodes.add()
        elif fault == "store":
            minio.kill()
            time.sleep(2)
            minio.start()
        elif actors := nodes.actors():
            kill(rng.choice(actors))
        else:
            continue
        done += [faults.pop(), f"in {stage}"]
    errors = process.communicate()[1]
    if process.returncode:
        raise RuntimeError(f"{errors}\nThe run ended with code {process.returncode} after {done}.")
    return done


def campaign(faults, seed, job, on_minio):
    """Runs, until every fault has struck one. Returns the counts, or raises at a difference."""
    rng, counts = random.Random(seed), Counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        minio = stack.enter_context(Minio(f"{folder}/minio")) if on_minio else None
        stack.enter_context(mock.patch.dict(os.environ, minio.environment if minio else {}))
        with mock.patch.dict(os.environ, PACED_SECONDS=PAUSE):
            nodes = stack.enter_context(Nodes())
        while faults:
            counts["runs"] += 1
            own = seed + counts["runs"]
            out = f"{minio.url if minio else folder}/{own}"
            with mock.patch.dict(os.environ, PACED_SECONDS=PAUSE):
                counts.update(disturb(out, own, job, nodes, minio, faults, rng))
            options = {"seed": own, "inline": True, "progress": False, **job.options}
            unbroken = runner.sample(job.model, out=f"{folder}/whole{own}", **options)
            if not same_run(runner.load(out), unbroken):
                raise AssertionError(f"The run with seed {own} differs from an unbroken one.")
    return counts


def main():
    parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minio", action="store_true", help="store the runs on a MinIO of its own")
    parser.add_argument("--model", choices=JOBS, default="file")
    given = parser.parse_args()
    rng = random.Random(given.seed)
    faults = rng.choices(["actor", "coordinator", "node"], [6, 3, 1], k=given.kills)
    for _ in range(2 * given.minio):
        faults.insert(rng.randrange(len(faults)), "store")
    counts = campaign(faults, given.seed, JOBS[given.model], given.minio)
    struck = ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))
    print(f"Identical to unbroken runs: {struck}.")


if __name__ == "__main__":
    main()
