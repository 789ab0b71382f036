"""What users bring: flat functions beside emcee and nautilus, and Stan programs beside nutpie."""

import collections
import contextlib
import json
import math
import runpy
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import runner
from runner.coordinator.evaluator import Evaluator
from runner.workers.chains import ChainWorker
from samplers.kernels.sweep import EVALUATIONS, PROPOSALS
from scripts.measure import posteriordb, suite_peers
from scripts.measure.suite_peers import Cost
from scripts.measure.tables import print_table

SCIENCE = posteriordb.MODELS / "science"
SAVED = Path(__file__).with_name("saved")
WRONG_MEAN, WRONG_SD = 0.25, 0.25  # in sds, and relative
WORKERS = 32
FAILED_RATIO = 0.1  # the most that a problem scores when our run fails or is wrong
PEER_PATIENCE = {"emcee": 15, "nautilus": 90, "nutpie": 60}  # seconds, for each setting


class Suite(NamedTuple):
    names: tuple
    ess: int
    peers: tuple


SUITES = {
    "flat": Suite(tuple(sorted(p.stem for p in SCIENCE.glob("*.py"))), 400, ("emcee", "nautilus")),
    "plain": Suite(posteriordb.PLAIN, 1000, ("nutpie",)),
    "hierarchical": Suite(posteriordb.HIERARCHICAL, 1000, ("nutpie",)),
}


class Attempt(NamedTuple):
    cost: Cost
    outcome: str  # right, WRONG, not converged or failed; or unchecked, with no known answer


def _answer(name):
    """The mean and sd of each scalar that has a known one."""
    if name in SUITES["flat"].names:
        known = json.loads((SCIENCE / "answers.json").read_text())[name]
        pairs = zip(known["mean"], known["sd"], strict=True)
        return {f"theta[{number}]": pair for number, pair in enumerate(pairs, 1)}
    return json.loads((SAVED / "stan_answers.json").read_text()).get(name)


def _problem(folder, name):
    if name in SUITES["flat"].names:
        return runpy.run_path(str(SCIENCE / f"{name}.py"))
    return posteriordb.stan_files(folder, name)


def _counting(rounds):
    """Patches that note the calls of each batch, and of each chain in each stretch of a phase."""
    advanced, values = ChainWorker._advanced, Evaluator.values

    def by_chain(worker, task):
        delivery = advanced(worker, task)
        rows = delivery.segment.rows if delivery.segment else {"outcomes": np.zeros((1, 1))}
        calls = rows["outcomes"][:, 0] if "outcomes" in rows else rows["statistics"][:, EVALUATIONS]
        ahead = int(rows["statistics"][:, PROPOSALS].sum()) if task.phase.is_independent else 0
        rounds[task.phase.index, task.goal][task.chain] += calls.sum() - ahead
        rounds[task.phase.index, task.goal]["spread"] += ahead
        return delivery

    def by_batch(evaluator, batch):
        rounds[len(rounds)]["spread"] += len(batch.positions)
        return values(evaluator, batch)

    stack = contextlib.ExitStack()
    stack.enter_context(mock.patch.object(ChainWorker, "_advanced", by_chain))
    stack.enter_context(mock.patch.object(Evaluator, "values", by_batch))
    return stack


def _total(rounds):
    return sum(counts.total() for counts in rounds.values())


def _depth(counts):
    serial = [calls for chain, calls in counts.items() if chain != "spread"]
    return math.ceil(counts["spread"] / WORKERS) + max(serial, default=0)


def ours(folder, name, ess, seed, patience=None, **settings):
    """On the defaults. The depth is worked out for 32 workers, from the sizes of the batches."""
    problem, rounds = _problem(folder, name), collections.defaultdict(collections.Counter)
    is_flat = isinstance(problem, dict)
    model, data = (problem["log_prob"], None) if is_flat else problem
    options = {"seed": seed, "ess": ess, "max_time": patience, "inline": True, "progress": False}
    options |= {"initial": problem["START"]} if is_flat else {}
    began = time.process_time()
    with (
        tempfile.TemporaryDirectory() as out,
        warnings.catch_warnings(action="ignore"),
        _counting(rounds),
    ):
        try:
            tree = runner.sample(model, data, out=out, **options | settings)
        except RuntimeError:
            return Attempt(Cost(_total(rounds), time.process_time() - began, None), "failed")
        seconds, outcome = time.process_time() - began, _outcome(tree, _answer(name))
    calls = max(tree.attrs["evaluations"], _total(rounds))
    depth = calls - _total(rounds) + sum(map(_depth, rounds.values()))
    return Attempt(Cost(calls, seconds, depth), outcome)


def _outcome(tree, answer):
    if tree.attrs["status"] != "converged":
        return "not converged"
    if not answer:
        return "unchecked"
    names = {scalar.partition("[")[0] for scalar in answer}
    found = posteriordb.moments({name: tree["posterior"][name] for name in names})
    mean_error, sd_error = posteriordb.errors(found, answer)
    return "right" if mean_error < WRONG_MEAN and sd_error < WRONG_SD else "WRONG"


def theirs(peer, folder, name, ess, is_measured):
    """The saved figures, which a measurement replaces."""
    path = SAVED / f"{peer}.json"
    saved = json.loads(path.read_text()) if path.exists() else {}
    if is_measured:
        cost = getattr(suite_peers, peer)(_problem(folder, name), ess, PEER_PATIENCE[peer])
        saved[name] = cost and [figure and float(f"{figure:.3g}") for figure in cost]
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(row)}" for key, row in saved.items())
        path.write_text(f"{{\n{lines}\n}}\n")
    return saved.get(name) and Cost(*saved[name])


def _has_passed(attempt):
    return attempt.outcome in ("right", "unchecked")


def ratios_of(attempt, peer):
    """The peer's cost over ours; NaN where it has none."""
    pairs = zip(peer or [None] * 3, attempt.cost, strict=True)
    ratios = np.array(
        [np.nan if other is None else other / (own or np.inf) for other, own in pairs]
    )
    return ratios if _has_passed(attempt) else np.minimum(ratios + 1e-3, FAILED_RATIO)


def _cells(figures, style):
    return ", ".join("-" if x is None or np.isnan(x) else format(x, style) for x in figures)


def compare(suite, folder, seeds, *, patience, measures_peers, only=()):
    names, ess, peers = SUITES[suite]
    names, lines, ratios = [name for name in names if not only or name in only], [], []
    for name in names[:1]:
        ours(folder, name, ess, 0, patience=5)  # so that compiling the kernels is not timed
    for name in names:
        attempts = [ours(folder, name, ess, seed, patience) for seed in seeds]
        attempts.sort(key=lambda attempt: (not _has_passed(attempt), attempt.cost.calls))
        median = attempts[len(attempts) // 2]
        costs = [theirs(peer, folder, name, ess, measures_peers) for peer in peers]
        ratios.append([ratios_of(median, cost) for cost in costs])
        outcomes = collections.Counter(attempt.outcome for attempt in attempts)
        cells = [
            name.split("-")[-1],
            f"{median.cost.calls / 1000:,.1f}",
            f"{median.cost.seconds:.1f}",
        ]
        for cost, ratio in zip(costs, ratios[-1], strict=True):
            cells += [f"{cost.calls / 1000:,.0f}", _cells(ratio, ".2g")] if cost else ["-", "-"]
        lines.append([*cells, ", ".join(f"{count} {word}" for word, count in outcomes.items())])
        print(*lines[-1], sep=" | ", file=sys.stderr)
    with warnings.catch_warnings(action="ignore"):  # a peer may have no figure at all
        means = np.exp(np.nanmean(np.log(ratios), axis=0))
    lines.append(
        ["geometric mean", "", "", *(c for m in means for c in ("", _cells(m, ".2g"))), ""]
    )
    columns = (c for peer in peers for c in (f"{peer}, thousands", "ratio of calls, CPU, depth"))
    print_table([suite, "our calls, thousands", "our CPU, s", *columns, "our runs"], lines)
