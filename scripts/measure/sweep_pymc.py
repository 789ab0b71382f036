"""Every distribution and transform of PyMC on the defaults, as a prior and as a likelihood.

A prior is compared with forward draws, and a likelihood's one parameter with quadrature.
"""

import argparse
import collections
import multiprocessing
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pymc as pm

import runner
from samplers import InputError, RunError, diagnostics
from scripts.measure.pymc_families import FAMILIES, ONLY_PRIORS, SPECIAL
from scripts.measure.tables import print_table

TRUE_VALUE = 1.2
FORWARD_DRAWS = 20_000
OBSERVATIONS = 5
LEVELS = np.array([0.1, 0.5, 0.9])
STANDARD_ERRORS = 4.5
ESS = 1000
CASES = [
    *(f"{name} as a prior" for name in FAMILIES | SPECIAL),
    *(f"{name} as a likelihood" for name in FAMILIES if name not in ONLY_PRIORS),
]


def _forward(name, count, seed):
    if name in SPECIAL:
        return SPECIAL[name][1](np.random.default_rng(seed), count)
    with pm.Model(model=None):
        variable = getattr(pm, name)("x", **FAMILIES[name](TRUE_VALUE))
    return pm.draw(variable, count, random_seed=seed, mode="FAST_COMPILE")


def _as_a_prior(name, seed):
    """The model, and draws of `x`."""
    with pm.Model() as model:
        if name in SPECIAL:
            SPECIAL[name][0]()
        else:
            getattr(pm, name)("x", **FAMILIES[name](TRUE_VALUE))
    return model, _forward(name, FORWARD_DRAWS, seed)


def _as_a_likelihood(name, seed):
    with pm.Model() as model:
        x = pm.Uniform("x", 0.5, 2)
        # A process has one series; anything else is observed several times.
        is_series = {"steps", "shape"} & FAMILIES[name](x).keys() or name == "CAR"
        seen = _forward(name, OBSERVATIONS, seed)
        getattr(pm, name)("y", **FAMILIES[name](x), observed=seen[0] if is_series else seen)
    density = model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    shares = (np.arange(400) + 0.5) / 400
    logs = np.array([density({"x_interval__": np.log(s / (1 - s))}) for s in shares])
    weights = np.cumsum(np.exp(logs - logs.max()))
    edges, below = np.linspace(0.5, 2, shares.size + 1), np.append(0, weights / weights[-1])
    return model, np.interp(np.linspace(0, 1, FORWARD_DRAWS + 2)[1:-1], below, edges)


def _largest_error(draws, exact):
    """In standard errors, of the share of each scalar's draws up to three quantiles."""
    draws = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0).astype(float)
    exact, worst = exact.reshape(len(exact), -1).T.astype(float), 0.0
    for own, truth in zip(draws, exact, strict=True):
        rounding = 1e-12 * np.ptp(truth) if np.ptp(truth) > 1e-9 else 1e-9
        levels = np.quantile(truth, LEVELS, method="lower") + rounding * (abs(truth).min() > 1e-12)
        below = (own <= levels[:, None, None]).astype(float)
        share = (truth <= levels[:, None]).mean(axis=1)
        error = np.hypot(
            diagnostics.standard_error(below), np.sqrt(share * (1 - share) / truth.size)
        )
        gaps = np.abs(below.mean(axis=(1, 2)) - share)
        worst = max(worst, np.max(gaps / np.maximum(error, 1e-9)))
    return worst


def attempt(case, seed=1):
    """One of right, WRONG, not converged, refused and unavailable; and a detail."""
    name, _, role = case.partition(" as a ")
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            model, exact = (_as_a_prior if role == "prior" else _as_a_likelihood)(name, seed)
        except Exception as error:  # PyMC itself cannot build or draw it here
            return "unavailable", f"{type(error).__name__}: {error}"
        try:
            with tempfile.TemporaryDirectory() as out:
                options = {"seed": seed, "ess": ESS, "inline": True, "progress": False}
                tree = runner.sample(model, out=out, **options).load()
        except (InputError, RunError) as error:
            return "refused", str(error)
        if tree.attrs["status"] != "converged":
            return "not converged", tree.attrs["reasons"]
        error = _largest_error(tree.posterior["x"].values, exact)
    detail = f"{error:.1f} standard errors, {tree.attrs['evaluations']:,} evaluations"
    return "right" if error < STANDARD_ERRORS else "WRONG", detail


def main():
    parser = argparse.ArgumentParser(prog="scripts/sweep-pymc", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--processes", type=int)
    parser.add_argument("--only", nargs="+", metavar="NAME", choices=FAMILIES | SPECIAL)
    given = parser.parse_args()
    cases = [c for c in CASES if not given.only or c.partition(" as a ")[0] in given.only]
    rows = []
    with ProcessPoolExecutor(given.processes, multiprocessing.get_context("spawn")) as processes:
        jobs = [processes.submit(attempt, case, given.seed) for case in cases]
        for case, job in zip(cases, jobs, strict=True):
            outcome, detail = ("CRASHED", repr(e)) if (e := job.exception()) else job.result()
            rows.append([case, outcome, " ".join(detail.split())[:300]])
            print(*rows[-1], sep=": ", file=sys.stderr)
    print_table(["Case", "Outcome", "Detail"], [row for row in rows if row[1] != "right"])
    counts = collections.Counter(outcome for _, outcome, _ in rows)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    sys.exit(int(bool(counts["WRONG"] + counts["CRASHED"])))


if __name__ == "__main__":
    main()
