"""PyMC models, compiled by PyTensor and Numba to the same pointers as any other density.

The chains move PyMC's unconstrained values. What is stored, its free variables on their own scale
and its deterministics, is derived from those.
"""

import functools
import uuid
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.backends.arviz import find_observations
from pytensor.graph.replace import graph_replace

from samplers.errors import InputError
from samplers.glue import UserFunction, compile_glue
from samplers.layout import Layout, plain_labels
from samplers.native.build import PASSING
from samplers.native.frame import put
from samplers.parameters import Integer, Parameter, Real
from samplers.program import Program
from samplers.schedule import schedule_of
from samplers.scope import Data
from samplers.variable import Variable, check_names

UNBOUNDED = 2**31


def program_of(model: Any, data: Data, *, jacobian: bool = True) -> Program:
    if not model.free_RVs:
        raise InputError("The PyMC model has no free variables.")
    point = _initial_point(model)
    parameters = {
        value.name: _parameter(model, model.values_to_rvs[value], point[value.name])
        for value in model.value_vars
    }
    layout = Layout(parameters, {})
    flat = pt.vector("values", dtype="float64", shape=(layout.size,))
    pieces = {
        value: pt.specify_shape(
            flat[layout.slots[value.name].values].reshape(point[value.name].shape),
            point[value.name].shape,
        ).astype(value.dtype)
        for value in model.value_vars
    }

    def of_flat(outputs: list[Any]) -> Any:
        joined = pt.concatenate([output.ravel().astype("float64") for output in outputs])
        joined = graph_replace(joined, pieces, strict=False)
        shared = pytensor.compile.SharedVariable
        inputs = pytensor.graph.graph_inputs([joined])
        frozen = {
            v: pt.constant(v.get_value())
            for v in inputs
            if isinstance(v, shared) and hasattr(v, "ndim")
        }
        return graph_replace(joined, frozen, strict=False) if frozen else joined

    density = pm.pytensorf.rewrite_pregrad(model.logp(jacobian=jacobian))
    stored = [*model.free_RVs, *model.deterministics]
    expressions = model.replace_rvs_by_values(stored)
    graphs = {"log_density": of_flat([density]), "derived": of_flat(expressions)}
    if slopes := _slopes(density, model.continuous_value_vars):
        graphs["gradient"] = of_flat([density, *slopes])
    functions = {role: _compiled(role, flat, graph) for role, graph in graphs.items()}

    coords = {
        dim: plain_labels(labels) for dim, labels in model.coords.items() if labels is not None
    }
    quick = pytensor.function(
        model.value_vars, expressions, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    examples = quick(*(point[value.name] for value in model.value_vars))
    variables = [
        _variable(model, rv.name, example, coords, derived=rv not in model.free_RVs)
        for rv, example in zip(stored, examples, strict=True)
    ]
    observed = {
        name: (value, _variable(model, name, value, coords).dimensions)
        for name, value in find_observations(model).items()
    }
    check_names(observed)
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
        coords=coords,
        original=model,
    )


def _initial_point(model: Any) -> dict[str, Any]:
    make = pm.initial_point.make_initial_point_expression
    values = make(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    found = pm.compile([], values, mode="FAST_COMPILE", random_seed=0)()
    names = [model.rvs_to_values[rv].name for rv in model.free_RVs]
    return dict(zip(names, map(np.asarray, found), strict=True))


def _slopes(density: Any, continuous: list[Any]) -> list[Any]:
    """None of them where an operation has no derivative."""
    try:
        return list(pytensor.grad(density, continuous, disconnected_inputs="ignore"))
    except (NotImplementedError, pytensor.gradient.NullTypeGradError):
        return []


def _parameter(model: Any, rv: Any, start: Any) -> Parameter:
    if start.dtype.kind == "f":
        return Real(start.shape)
    kind = getattr(rv.owner.op, "name", None) or ""
    if start.ndim and getattr(rv.owner.op, "ndim_supp", 0):
        raise InputError(
            f"{rv.name!r} is a discrete vector with a joint constraint. Marginalise it."
        )
    low, high = -UNBOUNDED, UNBOUNDED
    arguments = rv.owner.op.dist_params(rv.owner) if hasattr(rv.owner.op, "dist_params") else []

    def fixed(argument: Any) -> bool:
        return not set(pytensor.graph.ancestors([argument])) & set(model.free_RVs)

    def known(argument: Any) -> Any:
        return pm.draw(argument, mode="FAST_COMPILE", random_seed=0)

    if kind == "bernoulli":
        low, high = 0, 1
    elif kind == "categorical":
        low, high = 0, known(arguments[0]).shape[-1] - 1
    elif kind == "discrete_uniform" and all(map(fixed, arguments)):
        low, high = map(known, arguments)
    elif kind == "binomial" and fixed(arguments[0]):
        low, high = 0, known(arguments[0])
    return Integer(low, high, start.shape)


def _variable(model: Any, name: str, example: Any, coords: Any, derived: bool = False) -> Variable:
    example = np.asarray(example)
    named = model.named_vars_to_dims.get(name) or [None] * example.ndim
    dims = tuple(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named))
    own = {dim: coords[dim] for dim in dims if dim in coords}
    return Variable(name, example.shape, dims, own, example.dtype.kind in "iub", derived)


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
