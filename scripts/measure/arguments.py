"""What the arguments of a flat function, an earlier run and scipy's priors save or cost."""

import json
import runpy
import tempfile
import time
import warnings

import numpy as np
from scipy import stats

import runner
from samplers import Model, Positive, Real
from scripts.measure import suite_peers, suites
from scripts.measure.tables import print_table

SECONDS_A_CALL = 0.002
PATIENCE = 10


def _timed(model, data=None, **options):
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        tree = runner.sample(model, data, inline=True, progress=False, **options)
    return time.perf_counter() - began, tree


def _geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def hints(seeds):
    """Calls with each hint over calls without, on the flat suite."""
    answers, ratios = json.loads((suites.SCIENCE / "answers.json").read_text()), {}
    for name in suites.SUITES["flat"].names:
        problem = runpy.run_path(str(suites.SCIENCE / f"{name}.py"))
        start, rng = problem["START"], np.random.default_rng(1)
        ball = start + problem.get("BALL", 1e-4 * start) * rng.normal(size=(32, start.size))
        settings = {
            "": {},
            "`bounds`": {"bounds": np.c_[problem["LOW"], problem["HIGH"]]},
            "`covariance`, as sds": {"covariance": answers[name]["sd"]},
            "emcee's ball as `initial`": {"initial": ball},
        }
        calls = {}
        for hint, given in settings.items():
            attempts = [suites.ours(None, name, 400, seed, PATIENCE, **given) for seed in seeds]
            calls[hint] = np.median([attempt.cost.calls for attempt in attempts])
            wrong = sum(attempt.outcome == "WRONG" for attempt in attempts)
            ratios.setdefault(hint, []).append((calls[hint] / calls[""], name, wrong))
    for hint, each in list(ratios.items())[1:]:
        (worst, name, _), mean = max(each), _geometric_mean([ratio for ratio, *_ in each])
        wrong = sum(count for *_, count in each)
        yield (
            f"{hint}: calls over those without",
            f"{mean:.2f}; at most {worst:.2f}, on {name}; {wrong} wrong",
        )


def vectorised(folder):
    import emcee

    mixing = np.random.default_rng(0).normal(size=(6, 6))

    def cheap(rows):
        return -np.sum(np.logaddexp(rows @ mixing, -rows @ mixing) ** 1.5, axis=-1)

    def costly(rows):
        time.sleep(SECONDS_A_CALL)
        return cheap(rows)

    start = np.full(6, 0.1)
    _timed(costly, initial=start, vectorize=True, seed=0, out=f"{folder}/compiling")
    single, batched = (
        _timed(costly, initial=start, vectorize=flag, seed=1, out=f"{folder}/{flag}")[0]
        for flag in (False, True)
    )
    steps = suite_peers.emcee({"START": start, "log_prob": cheap}, 400, 15).calls / 32
    sampler = emcee.EnsembleSampler(32, 6, costly, vectorize=True, moves=emcee.moves.DEMove())
    began = time.perf_counter()
    sampler.run_mcmc(start + np.random.default_rng(1).normal(0, 0.01, (32, 6)), int(steps))
    theirs = time.perf_counter() - began
    return (
        "`vectorize`, at 2 ms a call in 6 dimensions",
        f"{batched:.2f} s: {single / batched:.1f} times faster than without, and "
        f"{theirs / batched:.1f} than emcee's",
    )


def earlier_run(folder, size, explore, seeds):
    """A logistic regression that gains 2% more rows."""
    rng, ratios = np.random.default_rng(size), []
    x = rng.normal(size=(510, size))
    y = rng.random(510) < 1 / (1 + np.exp(-x @ rng.normal(0, size**-0.5, size)))
    model = Model(
        parameters={"beta": Real(size)},
        log_density=lambda beta, x, y: (
            np.sum(y * (x @ beta) - np.logaddexp(0, x @ beta)) - 0.5 * np.sum(beta**2)
        ),
    )
    for seed in seeds:
        options = {"seed": seed, "explore": explore}
        out = f"{folder}/{size}{explore}{seed}"
        first = _timed(model, {"x": x[:500], "y": y[:500]}, out=f"{out}a", **options)[1]
        costs = [
            tree.attrs["evaluations"] - int(tree.sample_stats.n_evaluations.sum())
            for initial, name in ((first, "b"), (None, "c"))
            for _, tree in [
                _timed(model, {"x": x, "y": y}, initial=initial, out=out + name, **options)
            ]
        ]
        ratios.append(costs[0] / costs[1])
    return (
        f"`initial=RUN`, {size} parameters, `explore={explore}`: calls before sampling",
        f"{np.median(ratios):.2f} of those without",
    )


def frozen_priors(folder):
    def log_likelihood(a, b, sigma, x, y):
        return -np.log(sigma) - 0.5 * ((y - a - b * x) / sigma) ** 2

    x = np.linspace(0, 1, 1000)
    data = {"x": x, "y": np.random.default_rng(0).normal(1 + 2 * x)}
    frozen = {"a": stats.norm(0, 5), "b": stats.norm(0, 5), "sigma": stats.expon()}
    by_hand = {"a": Real(), "b": Real(), "sigma": Positive()}
    models = [
        Model(parameters=frozen, log_likelihood=log_likelihood),
        Model(
            parameters=by_hand,
            log_prior=lambda a, b, sigma: -(a**2 + b**2) / 50 - sigma,
            log_likelihood=log_likelihood,
        ),
    ]
    *_, ours, compiled = (
        _timed(model, data, seed=1, ess=20_000, out=f"{folder}/prior{number}")[0]
        for number, model in enumerate(2 * models)  # the first two compile
    )
    return (
        "scipy's priors on a line through 1,000 points, to ESS 20,000",
        f"{ours:.1f} s; {compiled:.1f} s with the priors written out and compiled",
    )


def measure(seeds):
    with tempfile.TemporaryDirectory() as folder:
        rows = [vectorised(folder), frozen_priors(folder)]
        rows += [earlier_run(folder, n, e, seeds) for n in (4, 20) for e in ("auto", "off")]
    print_table(["What", "Measured"], [*rows, *hints(seeds)])
