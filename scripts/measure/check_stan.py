"""The densities and gradients that we get from stanli, beside CmdStan's at random points."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas

from runner.inputs.loading import load_model
from samplers.chain.compiling import compile_agreeing
from samplers.kernels.density import Density
from scripts.measure import posteriordb
from scripts.measure.tables import print_table

POINTS = 20
TOLERANCE = 1e-8


def built(cmdstan, program, folder):
    """Unoptimised, which compiles faster and changes no result."""
    copy = Path(folder, program.name).absolute()
    if not copy.with_suffix("").exists():
        copy.write_text(program.read_text())
        make = ["make", "-s", "O=0", copy.with_suffix("")]
        subprocess.run(make, cwd=cmdstan, check=True, capture_output=True)
    return copy.with_suffix("")


def ours(program, data):
    """Points at which the density is finite, each with that and its gradient."""
    loaded, rng = load_model(program, data).program, np.random.default_rng(0)
    compile_agreeing(loaded, np.zeros((0, 0)))
    density, found = Density(loaded, rng), []
    while len(found) < POINTS:
        point = rng.uniform(-2, 2, loaded.layout.dimension)
        if np.isfinite(value := density.at(point, gradient=True)):
            found.append((point, np.append(value, density.target.current.gradient)))
    return map(np.array, zip(*found, strict=True))


def theirs(executable, data, points):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data.json").write_bytes(posteriordb.unzipped(data))
        Path(folder, "points.json").write_text(json.dumps({"params_r": points.tolist()}))
        words = "log_prob unconstrained_params=points.json data file=data.json output sig_figs=18"
        subprocess.run([executable, *words.split()], cwd=folder, check=True, capture_output=True)
        return pandas.read_csv(Path(folder, "output.csv"), comment="#").to_numpy()


def main():
    parser = argparse.ArgumentParser(prog="scripts/check-stan", description=__doc__)
    parser.add_argument("posteriordb", help="a copy of stan-dev/posteriordb")
    parser.add_argument("cmdstan", help="the folder of a built CmdStan")
    parser.add_argument("--built", help="a folder that keeps the executables for the next time")
    given, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name in (*posteriordb.PLAIN, *posteriordb.HIERARCHICAL):
            program, data = posteriordb.stan_files(given.posteriordb, name)
            points, found = ours(program, data)
            exact = theirs(built(given.cmdstan, program, given.built or scratch), data, points)
            sizes = np.abs(exact[:, 1:]).max(axis=1, keepdims=True)
            density = np.max(np.abs(found[:, 0] / exact[:, 0] - 1))
            rows.append([name, density, np.max(np.abs(found - exact)[:, 1:] / sizes)])
            print(*rows[-1], file=sys.stderr)
    cells = [[name, *(f"{error:.1e}" for error in errors)] for name, *errors in rows]
    print_table(["Posterior", "Relative error of the log-density", "Of the gradient"], cells)
    sys.exit(int(not np.max([errors for _, *errors in rows]) < TOLERANCE))


if __name__ == "__main__":
    main()
