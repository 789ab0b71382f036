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
from unittest import mock

import runner
from runner.store.run import Run
from scripts.measure.cluster import Nodes, kill
from scripts.measure.minio import Minio

MODEL = Path(__file__).parents[1] / "models/paced.py"
GROUPS = ("posterior", "sample_stats", "warmup_posterior", "diagnostics")
PAUSE = "0.002"  # seconds an evaluation


def same_run(first, second):
    return all(first[group].equals(second[group]) for group in GROUPS) and all(
        first.attrs[name] == second.attrs[name] for name in ("status", "evaluations")
    )


def _coordinator(out, seed, ess, nodes):
    begin = ["run", MODEL, "--out", out, "--seed", seed, "--ess", ess]
    arguments = ["resume", out] if Run(out).exists() else begin
    arguments += ["--address", nodes.address, "--checkpoint", "0.4s"]
    command = [sys.executable, "-m", "runner", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def disturb(out, seed, ess, nodes, minio, faults, rng):
    """One run to its end, with as many of the faults as it lasts for. Returns those."""
    process, done = _coordinator(out, seed, ess, nodes), []
    while faults and process.poll() is None:
        fault, actors = faults[-1], nodes.actors()
        # Mostly while chains are at work, but a coordinator also as it starts.
        if not actors and not (fault == "coordinator" and rng.random() < 0.01):
            time.sleep(0.05)
            continue
        time.sleep(rng.uniform(0, 2.5 if fault == "coordinator" else 1))
        if process.poll() is not None:
            break
        if fault == "coordinator":
            process.kill()
            process.communicate()
            process = _coordinator(out, seed, ess, nodes)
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
        done.append(faults.pop())
    errors = process.communicate()[1]
    if process.returncode:
        raise RuntimeError(f"The run ended with code {process.returncode} after {done}:\n{errors}")
    return done


def campaign(faults, seed, ess, on_minio):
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
                counts.update(disturb(out, own, ess, nodes, minio, faults, rng))
            unbroken = runner.sample(
                MODEL, out=f"{folder}/whole{own}", seed=own, ess=ess, inline=True, progress=False
            )
            if not same_run(runner.load(out), unbroken):
                raise AssertionError(f"The run with seed {own} differs from an unbroken one.")
    return counts


def main():
    parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minio", action="store_true", help="store the runs on a MinIO of its own")
    given = parser.parse_args()
    rng = random.Random(given.seed)
    faults = rng.choices(["actor", "coordinator", "node"], [6, 3, 1], k=given.kills)
    for _ in range(2 * given.minio):
        faults.insert(rng.randrange(len(faults)), "store")
    counts = campaign(faults, given.seed, 1500, given.minio)
    print(f"Identical to unbroken runs: {', '.join(f'{name} {n}' for name, n in counts.items())}.")


if __name__ == "__main__":
    main()
