"""How often "converged" is wrong, on the defaults, over targets with known answers."""

import argparse
import multiprocessing
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

import runner
from samplers import diagnostics
from scripts.measure.tables import print_table
from scripts.measure.targets import RANDOM_TARGETS, TARGETS

NAMES = [*TARGETS, *RANDOM_TARGETS]
WRONG = 0.25  # standard deviations


class Outcome(NamedTuple):
    converged: bool
    evaluations: int
    wrong: bool = False
    coverage: float = np.nan  # the share of the means whose 95% interval holds the truth


def _target(name, seed):
    return TARGETS.get(name) or RANDOM_TARGETS[name](seed)


def attempt(name, seed):
    target = _target(name, seed)
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        tree = runner.sample(target.model, out=out, seed=seed, inline=True, progress=False).load()
    if tree.attrs["status"] != "converged":
        return Outcome(False, tree.attrs["evaluations"])

    def columns(quantity):
        draws = tree["posterior"][quantity].values.astype(float)
        return np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)

    wrong, covered = False, []
    for quantity, (mean, sd) in target.truth.items():
        error = np.abs(columns(quantity).mean(axis=(1, 2)) - mean)
        wrong |= np.any(error > WRONG * np.asarray(sd))
        covered.extend(error < 1.96 * diagnostics.standard_error(columns(quantity)))
    for quantity, low, high in target.modes:
        wrong |= not np.any((columns(quantity)[0] >= low) & (columns(quantity)[0] <= high))
    return Outcome(True, tree.attrs["evaluations"], bool(wrong), np.mean(covered))


def main():
    parser = argparse.ArgumentParser(prog="scripts/calibrate", description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--processes", type=int)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    given = parser.parse_args()
    seeds, rows, coverages = range(given.first_seed, given.first_seed + given.seeds), [], []
    with ProcessPoolExecutor(given.processes, multiprocessing.get_context("spawn")) as processes:
        for name in given.only:
            outcomes = list(processes.map(attempt, [name] * len(seeds), seeds))
            own = [outcome.coverage for outcome in outcomes if outcome.converged]
            coverages += own
            print(
                f"{name}: {len(own)} converged, {sum(o.wrong for o in outcomes)} wrong",
                file=sys.stderr,
            )
            rows.append(
                [
                    name + " *" * _target(name, 0).well_behaved,
                    len(own),
                    sum(outcome.wrong for outcome in outcomes),
                    f"{np.mean(own):.1%}" if own else "-",
                    f"{np.median([outcome.evaluations for outcome in outcomes]) / 1000:,.0f}",
                ]
            )
    header = ["Target", f"Converged, of {len(seeds)}", "Converged and wrong", "Coverage"]
    print_table([*header, "Evaluations, thousands"], rows)
    print(f"* well behaved. Coverage over all converged runs: {np.mean(coverages):.1%}.")


if __name__ == "__main__":
    main()
