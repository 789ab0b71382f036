"""The posterior mean of any function, with its Monte Carlo error."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from runner.api import load
from samplers import diagnostics
from samplers.errors import InputError
from samplers.model.scope import Data, arguments_of
from samplers.model.variable import variables_from
from samplers.monte_carlo import Estimate


def expectation(run: Any, function: Callable[..., Any]) -> Estimate:
    """`run` is a path or a tree. The function takes one draw's parameters and data by name."""
    tree: Any = load(run) if isinstance(run, str | os.PathLike) else run
    posterior = tree["posterior"]
    observed = tree["observed_data"].data_vars if "observed_data" in tree.children else {}
    data = Data({name: array.values for name, array in observed.items()})
    names = arguments_of("function", function, data, list(posterior.data_vars))
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    if draws < diagnostics.FEWEST_DRAWS:
        raise InputError(f"{draws} draws a chain are too few for a Monte Carlo error.")
    counts = {v.name: v.count for v in variables_from(posterior.attrs.get("variables", "[]"))}

    def each(name: str) -> Any:
        if name not in posterior.data_vars:
            return [data[name]] * (chains * draws)
        rows = posterior[name].values.reshape(chains * draws, *posterior[name].shape[2:])
        return (
            [row[:n] for row, n in zip(rows, each(counts[name]), strict=True)]
            if counts.get(name)
            else rows
        )

    columns = {name: each(name) for name in names}
    results = np.array(
        [
            function(**{name: column[i] for name, column in columns.items()})
            for i in range(chains * draws)
        ],
        dtype=float,
    )
    errors = diagnostics.standard_error(results.reshape(chains, draws, -1).transpose(2, 0, 1))
    return Estimate(results.mean(axis=0)[()], errors.reshape(results.shape[1:])[()], len(results))
