"""Densities written in jax.numpy: compiled by JAX, in float64, with its gradient."""

import functools
import math
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from samplers.arrays import Matrix, Vector
from samplers.errors import InputError
from samplers.kernels.density import Density
from samplers.model.glue import WHOLE, UserFunction
from samplers.model.layout import Layout
from samplers.model.moves import Function
from samplers.model.program import DENSITY_ROLES, Program
from samplers.model.scope import call_by_name


def configure() -> None:
    """Call before the model makes its first array."""
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def with_gradient(stated: Mapping[str, Function], program: Program) -> Program:
    """The program as it is, unless its density gives JAX arrays and can be traced."""
    layout = program.layout
    functions = {role: f for role, f in stated.items() if role in DENSITY_ROLES}
    if "jax" not in sys.modules or layout.counts:
        return program

    position = np.zeros(layout.dimension)
    for slot in layout.slots.values():
        if slot.variable.integer:
            position[slot.coordinates] = slot.low
    example = Density(program, np.random.default_rng(0)).values_of(position)
    if not any(_gives_jax(role, f, program, example) for role, f in functions.items()):
        return program
    configure()
    terms = {role: _traceable(role, function, program) for role, function in functions.items()}

    def total(values: Any) -> Any:
        return sum(term(values) for term in terms.values())

    wanted = terms if "gradient" in stated else {**terms, "gradient": gradient_of(total, layout)}
    try:
        built = {
            role: on_values(function, terms.get(role, total), example)
            for role, function in wanted.items()
        }
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        for untraced in (program.functions[role] for role in functions):
            untraced.recipe = None
            untraced.why_python = f"JAX cannot trace it, so it has no gradient: {cause}"
        return program
    for role, function in built.items():
        takes = program.functions[role].takes if role in program.functions else []
        program.functions[role] = UserFunction(role, function, takes, engine="JAX")
    return program


def mapped(log_density: Function, program: Program) -> Callable[[Matrix], Any]:
    """Over rows of values. NaN for a row with an index out of range, which one call then meets."""
    import jax

    term = _traceable("log_density", log_density, program)
    return padded(jax.jit(jax.vmap(_marked(term, term))))


def padded(batched: Callable[[Matrix], Any]) -> Callable[[Matrix], Any]:
    """Called with only a few numbers of rows, since JAX compiles anew for each."""

    def call(rows: Matrix) -> Any:
        count = 4 ** math.ceil(math.log2(len(rows)) / 2)
        results = batched(np.resize(rows, (count, rows.shape[1])))
        if isinstance(results, tuple):
            return tuple(np.asarray(each)[: len(rows)] for each in results)
        return np.asarray(results)[: len(rows)]

    return call


def is_jax(result: Any) -> bool:
    first = result[0] if isinstance(result, tuple) and result else result
    return "jax" in sys.modules and isinstance(first, sys.modules["jax"].Array)


def _marked(function: Function, indexing: Function) -> Function:
    import jax

    from samplers.frontends import jax_indices

    def marked(values: Any) -> Any:
        is_wrong = jax_indices.is_out_of_range(indexing, values)
        return jax.numpy.where(is_wrong, np.nan, function(values))

    return marked


def gradient_of(log_density: Function, layout: Layout) -> Function:
    """The log-density followed by its derivatives, as a model's `gradient` gives them."""
    import jax

    slots = sorted(layout.slots.values(), key=lambda slot: slot.value_start)
    sizes = [slot.variable.size for slot in slots]
    continuous = np.repeat([not slot.variable.integer for slot in slots], sizes)

    def gradient(values: Any) -> Any:
        value, derivatives = jax.value_and_grad(log_density)(values)
        return jax.numpy.concatenate([value[None], derivatives[continuous]])

    return gradient


def on_values(function: Function, indexing: Function, example: Vector) -> Function:
    """Compiled, and raising IndexError where `indexing` has an index out of range."""
    import jax

    from samplers.frontends import jax_indices

    try:
        compiled = jax.jit(_marked(function, indexing)).lower(example).compile()
    except (ValueError, NotImplementedError):  # checkify cannot follow a batched while loop
        unchecked = jax.jit(function).lower(example).compile()
        return lambda values, _supplied, _rng: np.asarray(unchecked(values))
    explained = jax.jit(functools.partial(jax_indices.index_error, indexing))

    def call(values: Vector, _supplied: Any, _rng: Any) -> Any:
        results = np.asarray(compiled(values))
        if math.isnan(results.flat[0]) and (cause := explained(values).get()):
            raise IndexError(f"{cause.strip()} {jax_indices.ADVICE}")
        return results

    return call


def _gives_jax(role: str, function: Callable[..., Any], program: Program, values: Any) -> bool:
    try:
        with np.errstate(all="ignore"):
            named = program.layout.named(values) | {WHOLE: values}
            result = call_by_name(role, function, program.data, **named)
    except InputError:
        return False
    return is_jax(result)


def _traceable(role: str, function: Callable[..., Any], program: Program) -> Callable[..., Any]:
    import jax.numpy as jnp

    slots = program.layout.slots

    def argument(name: str, values: Any) -> Any:
        if name == WHOLE:
            return values
        if name not in slots:
            value = program.data[name]
            is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "fiubc"
            return jnp.asarray(value) if is_numeric else value
        variable = slots[name].variable
        value = values[slots[name].values].reshape(variable.shape)
        return value.astype(int) if variable.integer else value

    def term(values: Any) -> Any:
        result = function(**{n: argument(n, values) for n in program.functions[role].takes})
        return jnp.reshape(result, ()) if role == "log_density" else jnp.sum(result)

    return term
