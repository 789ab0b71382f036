"""A PyMC model's observed variables, simulated and scored at stored draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import ancestors
from pytensor.graph.replace import graph_replace

from samplers.arrays import Array, Matrix
from samplers.errors import InputError
from samplers.frontends.protocol import PerDraw
from samplers.model.program import Program
from samplers.model.variable import split_row


def simulator(fitted: Program, model: Any) -> PerDraw | None:
    return _per_draw(fitted, model, model.observed_RVs) if model.observed_RVs else None


def likelihood(fitted: Program, model: Any) -> PerDraw | None:
    terms = [pm.logp(rv, model.rvs_to_values[rv], warn_rvs=False) for rv in model.observed_RVs]
    return _per_draw(fitted, model, terms, scoring=True) if terms else None


def sets_observations(model: Any, new: Mapping[str, Any]) -> bool:
    given = {model[name] for name in new}
    return all(given & set(ancestors([model.rvs_to_values[rv]])) for rv in model.observed_RVs)


def with_data(original: Any, new: Any) -> Any:
    """A model that no function builds takes new data through its pm.Data."""
    model = original.copy()
    if not isinstance(new, Mapping) or not set(new) <= {data.name for data in model.data_vars}:
        raise InputError("New data for a PyMC model object are a dict of values for its pm.Data.")
    for name, value in new.items():
        dims = [dim for dim in model.named_vars_to_dims.get(name) or () if model.coords.get(dim)]
        resized = {
            d: range(n)
            for d, n in zip(dims, np.shape(value), strict=False)
            if n != len(model.coords[d])
        }
        model.set_data(name, value, coords=resized)
    return model


def _per_draw(fitted: Program, model: Any, outputs: list[Any], *, scoring: bool = False) -> PerDraw:
    inputs = {rv: rv.type(rv.name) for rv in model.free_RVs}
    fixed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs} if scoring else {}
    outputs = graph_replace(outputs, inputs | fixed, strict=False)
    function = pm.compile(list(inputs.values()), outputs, on_unused_input="ignore")
    generators = pm.pytensorf.find_rng_nodes([shared.variable for shared in function.maker.inputs])

    def over(rows: Matrix, rng: np.random.Generator) -> dict[str, Array]:
        pm.pytensorf.reseed_rngs(generators, int(rng.integers(2**62)))
        named = split_row(fitted.variables, rows)
        try:
            arguments = zip(*(named[rv.name].astype(rv.dtype) for rv in inputs), strict=True)
            results = zip(*(function(*draw) for draw in arguments), strict=True)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"On these data the model's variables don't fit the draws: {cause}"
            ) from None
        return {
            rv.name: np.array(each) for rv, each in zip(model.observed_RVs, results, strict=True)
        }

    return over
