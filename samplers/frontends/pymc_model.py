"""PyMC models, compiled by PyTensor and Numba to the same pointers as any other density.

The chains move PyMC's unconstrained values. What is stored, its free variables on their own scale
and its deterministics, is derived from those.
"""

import functools
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.backends.arviz import find_constants, find_observations
from pytensor.graph.replace import graph_replace

from samplers.errors import InputError
from samplers.frontends import pymc_cholesky, pymc_predictive
from samplers.frontends.protocol import FrontEnd, PerDraw
from samplers.frontends.pymc_supports import check_deterministic, parameter_of
from samplers.model.glue import UserFunction, compile_glue
from samplers.model.labels import plain_labels
from samplers.model.layout import Layout
from samplers.model.program import Program
from samplers.model.schedule import schedule_of
from samplers.model.scope import Data, call_by_name
from samplers.model.variable import Datum, Variable, check_names
from samplers.native.build import PASSING
from samplers.native.frame import put


class Stored(NamedTuple):
    expression: Any  # in the model's variables
    dims: Sequence[str | None] | None
    is_derived: bool


class Restated(NamedTuple):
    """A model that another library has built, with what that library stores of it."""

    model: Any
    stored: Mapping[str, Stored]


class PyMC(FrontEnd):
    def __init__(
        self,
        model: Any,
        data: Data,
        builder: Callable[..., Any] | None = None,
        *,
        jacobian: bool = True,
        stored: Mapping[str, Stored] | None = None,
    ) -> None:
        """By default the free variables and the deterministics are stored."""
        self.model, self.builder = model, builder
        self.stored = stored or {
            v.name: Stored(v, model.named_vars_to_dims.get(v.name), v not in model.free_RVs)
            for v in (*model.free_RVs, *model.deterministics)
        }
        self.program = _program(model, data, self.stored, jacobian)

    def on_natural_scale(self) -> "PyMC":
        return PyMC(self.model, self.program.data, self.builder, jacobian=False, stored=self.stored)

    def simulator(self, new: Any) -> PerDraw | None:
        return pymc_predictive.simulator(self.program, self._on(new))

    def likelihood(self, new: Any) -> PerDraw | None:
        model = self._on(new)
        is_set = new is not None and not self.program.data.used
        if is_set and not pymc_predictive.sets_observations(model, new):
            return None  # only the predictors were given
        return pymc_predictive.likelihood(self.program, model)

    def _on(self, new: Any) -> Any:
        if new is None:
            return self.model
        if self.builder and self.program.data.used:
            return call_by_name("model", self.builder, Data(new))
        return pymc_predictive.with_data(self.model, new)

    def standalone(self) -> Program:
        functions = {
            role: UserFunction(role, _undefined, identity=function.identity, engine=function.engine)
            for role, function in self.program.functions.items()
        }
        return replace(self.program, data=Data({}), functions=functions, observed={}, constants={})


def _undefined(*_arguments: Any) -> None:
    raise ArithmeticError("the compiled model raised an exception")


def _program(model: Any, data: Data, stored: Mapping[str, Stored], jacobian: bool) -> Program:
    if not model.free_RVs:
        raise InputError("The PyMC model has no free variables.")
    point = _initial_point(model)
    parameters = {
        value.name: parameter_of(model, model.values_to_rvs[value], point[value.name])
        for value in model.value_vars
    }
    layout = Layout(parameters, {})
    flat = pt.vector("values", dtype="float64", shape=(layout.size,))
    pieces = {
        value: _shaped_like(value, flat[layout.slots[value.name].values], point[value.name].shape)
        for value in model.value_vars
    }

    def of_flat(outputs: list[Any]) -> Any:
        joined = pt.concatenate([_tensor(output).ravel().astype("float64") for output in outputs])
        joined = graph_replace(joined, pieces, strict=False)
        shared = pytensor.compile.SharedVariable
        inputs = pytensor.graph.graph_inputs([joined])
        frozen = {
            v: pt.constant(v.get_value())
            for v in inputs
            if isinstance(v, shared) and hasattr(v, "ndim")
        }
        return graph_replace(joined, frozen, strict=False) if frozen else joined

    expressions = model.replace_rvs_by_values([each.expression for each in stored.values()])
    density = model.logp(jacobian=jacobian)
    check_deterministic(model, density, dict(zip(stored, expressions, strict=True)))
    examples = _evaluated(model, [density, *expressions], point)[1:]
    for value in pymc_cholesky.packed_factors(model):
        free = value.type()
        packed, log_jacobian = pymc_cholesky.to_packed(free, point[value.name].size)
        outputs = [density + log_jacobian * int(jacobian), *expressions]
        outputs = graph_replace(outputs, {value: value.type.filter_variable(packed)}, strict=False)
        density, *expressions = graph_replace(outputs, {free: value}, strict=False)
        point[value.name] = pymc_cholesky.from_packed(point[value.name])
    density = pm.pytensorf.rewrite_pregrad(density)
    graphs = {"log_density": of_flat([density]), "derived": of_flat(expressions)}
    if derivatives := _derivatives(density, model.continuous_value_vars):
        graphs["gradient"] = of_flat([density, *derivatives])
    functions = {role: _compiled(role, flat, graph) for role, graph in graphs.items()}

    coords = {
        dim: plain_labels(labels) for dim, labels in model.coords.items() if labels is not None
    }
    variables = [
        _variable(name, each.dims, example, each.is_derived).labelled(coords)
        for (name, each), example in zip(stored.items(), examples, strict=True)
    ]
    observed, constants = (
        {
            name: Datum(
                _variable(name, model.named_vars_to_dims.get(name), value).labelled(coords), value
            )
            for name, value in found.items()
        }
        for found in (find_observations(model), find_constants(model))
    )
    check_names([*observed, *constants])
    schedule = schedule_of((), layout, data, functions)
    return Program(
        layout,
        data,
        functions,
        schedule,
        initial=lambda: point,
        stores_values=False,
        derived=variables,
        observed=observed,
        constants=constants,
    )


def _tensor(variable: Any) -> Any:
    """Those of `pymc.dims` have named dimensions, and no methods by axis."""
    return variable.values if hasattr(variable.type, "dims") else variable


def _shaped_like(value: Any, flat: Any, shape: tuple[int, ...]) -> Any:
    tensor = pt.specify_shape(flat.reshape(shape), shape).astype(value.dtype)
    if not hasattr(value.type, "dims"):
        return tensor
    from pytensor.xtensor import as_xtensor

    return as_xtensor(tensor, dims=value.type.dims)


def _evaluated(model: Any, outputs: list[Any], point: dict[str, Any]) -> list[Any]:
    """Uncompiled, so that an index out of range raises where machine code would read on."""
    outputs = [_tensor(output) for output in outputs]
    quick = pm.compile(model.value_vars, outputs, mode="FAST_COMPILE", on_unused_input="ignore")
    try:
        with np.errstate(all="ignore"):
            return list(quick(*(point[value.name] for value in model.value_vars)))
    except Exception as error:  # from any operation
        raise InputError(f"The model fails at its initial point: {_first_line(error)}") from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _initial_point(model: Any) -> dict[str, Any]:
    make = pm.initial_point.make_initial_point_expression
    values = make(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    try:
        found = pm.compile([], list(map(_tensor, values)), mode="FAST_COMPILE", random_seed=0)()
    except Exception as error:  # from any operation
        raise InputError(f"The model has no initial point: {_first_line(error)}") from None
    names = [model.rvs_to_values[rv].name for rv in model.free_RVs]
    return dict(zip(names, map(np.asarray, found), strict=True))


def _derivatives(density: Any, continuous: list[Any]) -> list[Any]:
    """None of them where an operation has no derivative."""
    try:
        return list(pytensor.grad(density, continuous, disconnected_inputs="ignore"))
    except (NotImplementedError, pytensor.gradient.NullTypeGradError):
        return []


def _variable(name: str, named: Any, example: Any, is_derived: bool = False) -> Variable:
    example = np.asarray(example)
    dims = (dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named or [None] * example.ndim))
    is_whole = example.dtype.kind in "iub"
    return Variable(name, example.shape, tuple(dims), integer=is_whole, derived=is_derived)


def _compiled(role: str, flat: Any, graph: Any) -> UserFunction:
    @functools.cache
    def inner() -> Any:
        # With fast math, code from PyTensor's cache rounds otherwise than freshly compiled code.
        with pytensor.config.change_flags(numba__fastmath=False):
            return pm.compile([flat], graph, mode="NUMBA", on_unused_input="ignore").vm.jit_fn

    def build() -> Any:
        function = inner()

        def glue(frame: Any) -> float:
            try:  # noqa: SIM105  (Numba has no contextlib)
                frame.count = put(frame.results, 0, function(frame.values.copy()))
            except Exception:
                pass
            return 0.0

        return compile_glue(glue)

    identity = f"{PASSING} {uuid.uuid4()}"  # PyTensor keeps its own cache
    return UserFunction(
        role,
        lambda values, _supplied, _rng: inner()(values.copy()),
        recipe=lambda: (identity, build),
        engine="PyTensor",
    )
