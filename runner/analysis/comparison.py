"""Runs of several models side by side: their evidence, and how well each predicts the data."""

import itertools
import math
import warnings
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import msgspec
import numpy as np

from runner.analysis.prediction import pointwise_likelihood
from runner.analysis.summary import Table
from runner.display import figure
from runner.store.location import Location
from runner.store.reader import read_group
from runner.store.run import Run
from runner.store.status import Status
from samplers.arrays import Array, Vector
from samplers.errors import InputError

UNRELIABLE = 0.7  # a Pareto k (Vehtari et al. 2024)


class Compared(msgspec.Struct):
    """Each difference is from the best run by that measure. None where it cannot be had."""

    log_evidence: float | None
    log_evidence_error: float | None
    log_bayes_factor: float | None = None
    log_bayes_factor_error: float | None = None
    elpd_loo: float | None = None
    elpd_loo_error: float | None = None
    elpd_difference: float | None = None
    elpd_difference_error: float | None = None


class Comparison(msgspec.Struct):
    runs: dict[str, Compared]
    notes: list[str]

    def table(self) -> Table:
        rows = []
        for name, compared in self.runs.items():
            numbers = msgspec.structs.astuple(compared)
            pairs = zip(numbers[::2], numbers[1::2], strict=True)
            rows.append(
                [name, *("-" if x is None else f"{x:.2f} ± {figure(e, '.2f')}" for x, e in pairs)]
            )
        return ["", "log evidence", "difference", "elpd (LOO)", "difference"], rows


def compare(*paths: Location | Mapping[str, Location]) -> Comparison:
    """Converged runs on the same observations, or one dict of them by name."""
    runs = _named(paths)
    statuses = {name: run.status() for name, run in runs.items()}
    for name, status in statuses.items():
        if status.status != "converged":
            raise InputError(f"{name} has not converged, so nothing can be said of it. Resume it.")
    _check_same_data({name: read_group(run, "observed_data") for name, run in runs.items()})
    rows = {name: Compared(s.log_evidence, s.log_evidence_error) for name, s in statuses.items()}
    notes = [*_add_bayes_factors(rows, statuses), *_add_loo(rows, runs, statuses)]
    if all(row.log_bayes_factor is None and row.elpd_difference is None for row in rows.values()):
        raise InputError("No two of these runs have a measure in common.\n" + "\n".join(notes))
    return Comparison(rows, notes)


def _named(paths: tuple[Any, ...]) -> dict[str, Run]:
    if len(paths) == 1 and isinstance(paths[0], dict):
        runs = {str(name): Run(path) for name, path in paths[0].items()}
    else:
        listed = [Run(path) for path in paths]
        names = [PurePosixPath(run.url).name for run in listed]
        is_clear = len(set(names)) == len(names)
        runs = {name if is_clear else run.url: run for name, run in zip(names, listed, strict=True)}
    if len(runs) < 2:
        raise InputError("A comparison needs at least two different runs.")
    return runs


def _check_same_data(observed: dict[str, dict[str, Array]]) -> None:
    """Models may differ in their settings and design matrices, and in which columns they use."""
    arrays = {run: {n: a for n, a in data.items() if a.ndim} for run, data in observed.items()}
    for (first, ours), (second, theirs) in itertools.combinations(arrays.items(), 2):
        differing = [
            name
            for name in ours.keys() & theirs.keys()
            if ours[name].ndim == 1 and not _are_equal(ours[name], theirs[name])
        ]
        pairs = itertools.product(ours.values(), theirs.values())
        if ours and theirs and not any(itertools.starmap(_are_equal, pairs)):
            differing = differing or list(ours)
        # A flat function's arguments are known only by their places, which models may order freely.
        moved = [
            n for n in differing if any(_are_equal(ours[n], other) for other in theirs.values())
        ]
        if lacking := sorted(set(differing) - set(moved)):
            raise InputError(
                f"{first} and {second} were fitted to different data: {', '.join(lacking)}. "
                "Evidence and LOO only compare models of the same observations."
            )


def _are_equal(first: Array, second: Array) -> bool:
    return np.array_equal(first, second, equal_nan={first.dtype.kind, second.dtype.kind} == {"f"})


def _add_bayes_factors(rows: dict[str, Compared], statuses: dict[str, Status]) -> list[str]:
    known = {
        n: (r.log_evidence, r.log_evidence_error or 0.0)
        for n, r in rows.items()
        if r.log_evidence is not None
    }
    notes = [
        f"{name} has no evidence: {status.why_no_evidence or 'it was not measured.'}"
        for name, status in statuses.items()
        if name not in known
    ]
    if len(known) > 1:
        best = max(known, key=known.__getitem__)
        for name, (value, error) in known.items():
            rows[name].log_bayes_factor = value - known[best][0]
            rows[name].log_bayes_factor_error = math.hypot(error, known[best][1]) * (name != best)
        notes.append("A difference in evidence holds only if each density has all its constants.")
    return notes


def _add_loo(
    rows: dict[str, Compared], runs: dict[str, Run], statuses: dict[str, Status]
) -> list[str]:
    notes, pointwise = [], dict[str, Vector]()
    for name, run in runs.items():
        try:
            terms = pointwise_likelihood(run)
        except InputError as error:
            notes.append(f"{name} has no LOO. {error}")
            continue
        pointwise[name], shapes = _leave_one_out(
            terms, statuses[name].ess_bulk or terms[..., 0].size
        )
        rows[name].elpd_loo, rows[name].elpd_loo_error = _total(pointwise[name])
        if doubtful := int(np.sum(shapes > UNRELIABLE)):
            notes.append(
                f"The LOO of {name} may be too high: {doubtful} of {shapes.size} observations have "
                f"a Pareto k over {UNRELIABLE}."
            )
    if len({terms.size for terms in pointwise.values()}) > 1:
        counts = ", ".join(f"{name} has {terms.size}" for name, terms in pointwise.items())
        raise InputError(f"These runs are of different numbers of observations: {counts}.")
    if len(pointwise) > 1:
        best = max(pointwise.values(), key=np.sum)
        for name, terms in pointwise.items():
            rows[name].elpd_difference, rows[name].elpd_difference_error = _total(terms - best)
    return notes


def _total(terms: Vector) -> tuple[float, float]:
    return float(terms.sum()), float(terms.std() * np.sqrt(terms.size))


def _leave_one_out(terms: Array, ess: float) -> tuple[Vector, Vector]:
    """Each observation's elpd and Pareto k. The terms are chain by draw by observation."""
    import arviz_stats
    import xarray

    group = xarray.Dataset({"terms": (("chain", "draw", "observation"), terms)})
    tree = xarray.DataTree.from_dict({"posterior": group, "log_likelihood": group})
    with warnings.catch_warnings(action="ignore"):  # of the Pareto k, which we report
        found = arviz_stats.loo(tree, pointwise=True, reff=min(ess / terms[..., 0].size, 1.0))
    return found.elpd_i.values, found.pareto_k.values
