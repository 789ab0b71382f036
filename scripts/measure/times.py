"""Whole-process time to a large ESS, with both cores and the same diagnostics for everyone.

A peer is told how long to run, from its counts, and its time is scaled by the ESS that it reaches.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from scripts.measure import peers, posteriordb
from scripts.measure.clock import module, our_run
from scripts.measure.tables import print_table

JOBS = [  # language, posterior, ESS, the fastest peer, and that peer's steps for one effective draw
    ("numpy", "garch", 60_000, "emcee DEMove", 35),
    ("numpy", "lotka_volterra", 30_000, "emcee DEMove", 37),
    ("pymc", "gp_poisson", 36_000, "nutpie diagonal", 5),
    ("pymc", "radon", 28_000, "nutpie diagonal", 6),
]


def _ensemble(model, data, seed, setting, evaluations):
    with np.errstate(all="ignore"):
        flat = peers.Unconstrained(model, data, seed, compiled=False)
        sampler, start = peers.ensemble(flat, setting, flat.density.at)
        sampler.run_mcmc(start, evaluations // len(start), skip_initial_state_check=True)
    return sampler.get_chain(discard=200, thin=5).swapaxes(0, 1)


def _as_the_peer(folder, number, seed):
    from arviz_stats.base import array_stats

    language, name, ess, peer, steps = JOBS[number]
    model, data = posteriordb.model_file(language, name), posteriordb.data_file(folder, name)
    setting = peer.split()[1]
    if language == "numpy":
        with ProcessPoolExecutor(2) as both:
            halves = [
                both.submit(_ensemble, model, data, seed + n, setting, ess * steps // 2)
                for n in (0, 99)
            ]
        draws = {"x": np.concatenate([half.result() for half in halves])}
    else:
        draws = peers.nutpie(
            model, data, seed, setting, ess * steps // 4, cores=2, patience=None
        ).draws
    sizes = []
    for scalar in posteriordb.scalars(draws).values():
        array_stats.rhat(scalar)
        sizes += [
            array_stats.ess(scalar),
            array_stats.ess(scalar, method="tail", prob=(0.05, 0.95)),
        ]
    print(min(sizes))


def compare(folder, seed, only=()):
    rows = []
    for number, (language, name, ess, peer, _) in enumerate(JOBS):
        if only and name not in only:
            continue
        job = posteriordb.model_file(language, name), "--data", posteriordb.data_file(folder, name)
        ours, status = our_run(*job, "--seed", seed, "--ess", ess)
        assert status["status"] == "converged"
        seconds, printed = module("scripts.measure.times", folder, number, seed)
        theirs = seconds * ess / float(printed.split()[-1])
        rows.append(
            [
                f"{name}, {language}",
                f"{ess:,}",
                f"{ours:.1f}",
                peer,
                f"{theirs:.0f}",
                f"{theirs / ours:.1f}",
            ]
        )
    print_table(["Model", "ESS", "ours, s", "peer", "peer, s", "ratio"], rows)


def start_up():
    our_run("example:mixture")
    pairs = [
        (our_run("example:mixture")[0], module("scripts.measure.bare_ray")[0]) for _ in range(3)
    ]
    ours, bare = np.median(pairs, axis=0)
    print_table(
        ["Trivial run, s", "Bare Ray script, s", "ratio"],
        [[f"{ours:.1f}", f"{bare:.1f}", f"{bare / ours:.2f}"]],
    )


if __name__ == "__main__":
    _as_the_peer(sys.argv[1], *map(int, sys.argv[2:]))
