"""Bambi's models: sampled as the PyMC model that each builds, and stored as `fit` leaves them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas
import pytensor.tensor as pt
import xarray
from bambi.utils import get_aliased_name

from samplers.arrays import Array, Matrix
from samplers.errors import InputError
from samplers.frontends.protocol import FrontEnd, PerDraw
from samplers.frontends.pymc_model import PyMC, Restated, Stored
from samplers.model.program import Program
from samplers.model.scope import Data, call_by_name
from samplers.model.variable import split_row


class Bambi(FrontEnd):
    def __init__(
        self, model: Any, data: Data, builder: Callable[..., Any] | None, jacobian: bool = True
    ) -> None:
        if not model.built:
            model.build()
        self.model, self.builder = model, builder
        self.inner = PyMC(
            model.backend.model, data, jacobian=jacobian, stored=_as_fit_stores(model)
        )
        self.program = self.inner.program

    def on_natural_scale(self) -> "Bambi":
        return Bambi(self.model, self.program.data, self.builder, jacobian=False)

    def standalone(self) -> Program | None:
        return self.inner.standalone()

    def for_workers(self, stated: Any) -> Restated:
        """Its formula holds the caller's whole namespace."""
        return Restated(self.inner.model, self.inner.stored)

    def simulator(self, new: Any) -> PerDraw | None:
        frame = self._frame(new)

        def simulate(tree: Any, seed: int) -> Any:
            self.model.predict(tree, kind="response", data=frame, random_seed=seed)
            return tree["posterior_predictive"]

        return self._per_draw(simulate)

    def likelihood(self, new: Any) -> PerDraw | None:
        frame = self._frame(new)
        needed = self.model.response_term.term.var_names & set(self.model.data.columns)
        if frame is not None and not needed <= set(frame.columns):
            return None  # only the predictors were given

        def score(tree: Any, _seed: int) -> Any:
            self.model.compute_log_likelihood(tree, data=frame)
            return tree["log_likelihood"]

        return self._per_draw(score)

    def _frame(self, new: Any) -> Any:
        if new is not None and self.program.data.used and self.builder:
            return call_by_name("model", self.builder, Data(new)).data
        if not isinstance(new, pandas.DataFrame | Mapping | None):
            raise InputError("New data for a Bambi model object are a DataFrame.")
        return None if new is None else pandas.DataFrame(new)

    def _per_draw(self, function: Callable[[Any, int], Any]) -> PerDraw:
        variables = self.program.variables
        coords = {dim: list(labels) for dim, labels in self.inner.model.coords.items() if labels}

        def over(rows: Matrix, rng: np.random.Generator) -> dict[str, Array]:
            named = split_row(variables, rows[None])
            posterior = xarray.Dataset(
                {v.name: (("chain", "draw", *v.dimensions), named[v.name]) for v in variables}
            )
            posterior = posterior.assign_coords(chain=[0], draw=range(len(rows)))
            posterior = posterior.assign_coords(
                {d: coords[d] for d in coords if d in posterior.dims}
            )
            tree = xarray.DataTree.from_dict({"posterior": posterior})
            try:
                group = function(tree, int(rng.integers(2**62)))
            except (KeyError, ValueError) as error:
                raise InputError(f"Bambi cannot predict on these data: {error}") from None
            return {name: array.values[0] for name, array in group.data_vars.items()}

        return over


def _as_fit_stores(model: Any) -> dict[str, Stored]:
    """No offsets or likelihood parameters, group levels last, and the intercept uncentred."""
    backend, built = model.backend, model.backend.model
    hidden = {each.name for each in built.deterministics} & set(model.family.likelihood.params)
    variables = {each.name: each for each in (*built.free_RVs, *built.deterministics)}
    for component in backend.distributional_components.values():
        terms = component.component
        if terms.intercept_term and terms.common_terms and model.center_predictors:
            name = get_aliased_name(terms.intercept_term)
            common = (built[get_aliased_name(term)] for term in terms.common_terms.values())
            by_column = [each.reshape((-1, built[name].size)) for each in common]
            means = np.asarray(component.design_matrix_without_intercept, dtype=float).mean(axis=0)
            shift = pt.dot(means, pt.concatenate(by_column)).reshape(built[name].shape)
            variables[name] = built[name] - shift
    order = sorted(built.coords, key=lambda dim: dim.endswith("__factor_dim"))
    stored = {}
    for name, variable in variables.items():
        if name not in hidden and not name.endswith("_offset"):
            dims = tuple(built.named_vars_to_dims.get(name) or ())
            if len(dims) == variable.ndim > 1 and set(dims) <= set(order):
                axes = sorted(range(len(dims)), key=lambda axis: order.index(dims[axis]))
                variable, dims = variable.transpose(axes), tuple(dims[axis] for axis in axes)
            stored[name] = Stored(variable, dims, built[name] not in built.free_RVs)
    return stored
