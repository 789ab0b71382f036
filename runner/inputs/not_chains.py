"""Refusing draws that no Markov chain made. Independent draws pass R-hat, however wrong."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from runner.inputs.table import plain_name
from samplers.arrays import Array
from samplers.errors import InputError

METHODS = {
    "pathfinder": "Pathfinder",
    "variational|advi|svi|vi|meanfield|fullrank": "variational inference",
    "laplace": "a Laplace approximation",
    "optimize|optimizing": "an optimisation",
    "nested|dynesty|ultranest|(py)?multinest|(py)?polychord|nautilus|nessai|jaxns": (
        "nested sampling"
    ),
    "smc": "sequential Monte Carlo",
}
STAN_COLUMNS = {
    "lp_approx__": "Pathfinder",
    "log_g__": "variational inference",
    "log_q__": "a Laplace approximation",
}
STATISTICS = {name.rstrip("_"): method for name, method in STAN_COLUMNS.items()}
ATTRIBUTES = ("method", "inference_method", "algorithm", "sampler", "inference_library")
NESTED_COLUMNS = {"logl_birth", "logvol", "nlive"}
WEIGHT = re.compile(r"(log|ln)?_?((sample|importance|posterior)_)?(weights?|wt|multiplicity)")
LIKELIHOOD = re.compile(r"(minus|neg)?_?(log|ln)_?(l|like|likelihood|post|z)|like|chi2")


def _refusal(path: Path, method: str) -> InputError:
    return InputError(
        f"{path} comes from {method}, so its rows are not Markov chains, and R-hat and ESS cannot "
        "tell whether they are right. Give draws from MCMC, or use that method's own checks."
    )


def _weighted(path: Path, name: str, otherwise: str = "") -> InputError:
    return InputError(
        f"{path} holds weighted samples ({name!r}), which are not chains of equal draws. If the "
        f"weights count a chain's repeats, write each row that many times.{otherwise}"
    )


def _check_method(path: Path, stated: str) -> None:
    for words, method in METHODS.items():
        if re.search(f"(?<![a-z])({words})(?![a-z])", stated.lower()):
            raise _refusal(path, method)


def check_comments(path: Path, comments: Iterable[str]) -> None:
    """CmdStan and RStan write their settings above the draws."""
    for comment in comments:
        if setting := re.match(r"#\s*(method|algorithm)\s*=\s*(\w+)", comment):
            _check_method(path, setting[2])


def check_tree(path: Path, tree: Any) -> None:
    for node in (tree, *(tree.children.get(n, tree) for n in ("posterior", "sample_stats"))):
        _check_method(path, " ".join(str(node.attrs.get(name, "")) for name in ATTRIBUTES))
    if "pathfinder" in tree.children:
        raise _refusal(path, "Pathfinder")
    if "fit" in tree.children and "covariance_matrix" in tree["fit"].data_vars:  # pymc-extras
        raise _refusal(path, "a Laplace approximation")
    statistics = tree["sample_stats"].data_vars if "sample_stats" in tree.children else {}
    if {"beta", "log_marginal_likelihood"} <= set(statistics):  # pm.sample_smc
        raise _refusal(path, "sequential Monte Carlo")
    for name in statistics:
        if plain_name(name) in STATISTICS:
            raise _refusal(path, STATISTICS[plain_name(name)])
        if WEIGHT.fullmatch(plain_name(name)) and np.ptp(statistics[name].values):
            raise _weighted(path, name)


def check_columns(path: Path, columns: Mapping[str, Array], is_labelled: bool) -> list[str]:
    """`is_labelled`: the table shows that it holds chains. Returns notes on what was in doubt."""
    for name in columns.keys() & STAN_COLUMNS:
        raise _refusal(path, STAN_COLUMNS[name])
    plain, notes = set(map(plain_name, columns)), []
    if plain & NESTED_COLUMNS and any(map(LIKELIHOOD.fullmatch, plain)):
        raise _refusal(path, "nested sampling")
    for name, values in columns.items():
        if not (match := WEIGHT.fullmatch(plain_name(name))) or values.min() == values.max():
            continue
        with np.errstate(all="ignore"):
            weights = np.exp(values - values.max()) if match[1] else values.astype(float)
            total = np.exp(values).sum() if match[1] else weights.sum()
            # Kish's effective sample size is under half of the rows.
            is_uneven = weights.mean() ** 2 < 0.5 * np.mean(weights**2)
        is_certain = name == ".log_weight" or "minuslogpost" in plain or abs(total - 1) < 1e-3
        are_repeats = not match[1] and weights.min() == 1 and np.all(weights == np.rint(weights))
        is_likely = is_uneven or are_repeats or any(map(LIKELIHOOD.fullmatch, plain))
        if weights.min() >= 0 and (is_certain or (is_likely and not is_labelled)):
            raise _weighted(path, name, " If it is a parameter, rename it.")
        notes.append(f"{name} was judged as a parameter. If it weights the rows, no verdict holds.")
    return notes
