"""A model bound to its data: everything that a chain needs to run."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from samplers.arrays import Array, Indices, Matrix, Vector
from samplers.errors import InputError, suggestion
from samplers.model.definition import Model
from samplers.model.extrapolation import Extrapolation
from samplers.model.glue import UserFunction, glue
from samplers.model.layout import Layout
from samplers.model.moves import Function, Jump
from samplers.model.priors import Priors, is_frozen, kind_of
from samplers.model.schedule import Schedule, schedule_of
from samplers.model.scope import Data, arguments_of, call_for_dict, frozen, is_plain
from samplers.model.variable import Datum, Variable

DENSITY_ROLES = ("log_density", "log_prior", "log_likelihood")
NO_TERMS = UserFunction("log_prior", lambda *_: 0.0, [])


@dataclass
class Program:
    layout: Layout
    data: Data
    functions: dict[str, UserFunction]  # by role
    schedule: Schedule
    initial: Function | None = None
    stores_values: bool = True  # False where `derived` gives every stored quantity
    derived: list[Variable] = field(default_factory=list)
    derived_dims: Mapping[str, Any] = field(default_factory=dict)
    observed: dict[str, Datum] = field(default_factory=dict)
    constants: dict[str, Datum] = field(default_factory=dict)
    derived_order: Indices | slice = field(default_factory=lambda: slice(None))  # of its results
    prepare: Function | None = None
    missing_constants: str = ""  # why the density's integral is not the evidence, if it is not
    blobs: list[Variable] = field(default_factory=list)  # what the density returns after its value
    # From rows of values to their log prior, log likelihood and blobs, in one call.
    batched: Callable[[Matrix], Matrix] | None = None
    covariance: Matrix | None = None  # of the values: the user's guess
    # So many rows of values from the prior, with NaN for parameters that have no known one.
    draw_prior: Callable[[np.random.Generator, int], Matrix] | None = None
    priors: Priors | None = None
    is_prior_normalised: bool = False

    @property
    def blob_size(self) -> int:
        return sum(variable.size for variable in self.blobs)

    @property
    def density(self) -> UserFunction:
        return self.functions.get("log_prior") or self.functions["log_density"]

    @functools.cached_property
    def extrapolation(self) -> Extrapolation:
        return Extrapolation(self.layout)

    @property
    def has_gradient(self) -> bool:
        return "gradient" in self.functions and not self.layout.counts

    @property
    def is_split(self) -> bool:
        return "log_likelihood" in self.functions

    @property
    def variables(self) -> list[Variable]:
        slots = self.layout.slots.values() if self.stores_values else ()
        jumps = (p.move for p in self.schedule.moves if isinstance(p.move, Jump))
        indices = self.layout.counts.union(*(move.updates for move in jumps))
        return (
            [
                structs.replace(v, indexes_models=v.name in indices and v.integer and not v.shape)
                for v in (slot.variable for slot in slots)
            ]
            + self.derived
            + self.blobs
        )

    def stored_values(self, values: Matrix) -> Matrix:
        """The parameters' columns in the order of `variables`."""
        slots = self.layout.slots.values() if self.stores_values else ()
        return np.hstack([values[:, :0], *(values[:, slot.values] for slot in slots)])

    def values_from(self, rows: Array) -> Array:
        """The inverse of `stored_values`, for one stored draw or many."""
        values, at = np.empty((*rows.shape[:-1], self.layout.size)), 0
        for slot in self.layout.slots.values():
            values[..., slot.values] = rows[..., at : at + slot.variable.size]
            at += slot.variable.size
        return values

    def call(self, role: str, values: Vector, rng: Any = None) -> Any:
        """One of the model's functions at these values, in Python."""
        return self.functions[role].python(values, None, rng)


def bind(
    model: Model, given: Mapping[str, Any], prepared: Mapping[str, Any] | None = None
) -> Program:
    """`prepared` is what the model's `prepare` gave in another process."""
    data = Data(given)
    if model.prepare and prepared is None:
        prepared = call_for_dict("prepare", model.prepare, data)
    data.prepared = {name: frozen(value) for name, value in (prepared or {}).items()}
    parameters = model.parameters
    if callable(parameters):
        parameters = call_for_dict("parameters", parameters, data)
    layout = Layout(_kinds(parameters), data)
    stated = {name: each for name, each in parameters.items() if is_frozen(each)}
    _check_terms(model, bool(stated))

    reductions = {"log_density": "single", "log_prior": "total", "log_likelihood": "total"}
    functions = {
        role: glue(role, function, layout, data, reduce=reductions.get(role, ""))
        for role, function in model.functions().items()
        if role not in ("prepare", "initial")
    }
    _check_use(layout, [functions[role] for role in reductions if role in functions], stated)
    if stated:  # `with_priors` adds them, once the model's own terms have their gradient
        functions.setdefault("log_prior", NO_TERMS)
    for role in functions.keys() & {"derived", "predict"}:
        functions[role].recipe = None  # called once a kept draw at most
    if model.initial:
        for name in arguments_of("initial", model.initial, data, ["rng"]):
            data.get(name)
    schedule = schedule_of(model.moves, layout, data, functions)
    return Program(
        layout,
        data,
        functions,
        schedule,
        model.initial,
        observed=observed_in(data),
        prepare=model.prepare,
        derived_dims=model.derived_dims or {},
        priors=Priors(stated, layout) if stated else None,
    )


def with_priors(program: Program) -> Program:
    """With scipy's priors added to the model's own terms."""
    if priors := program.priors:
        functions = program.functions
        is_whole = priors.stated.keys() == program.layout.slots.keys()
        program.is_prior_normalised = is_whole and functions["log_prior"] is NO_TERMS
        functions["log_prior"] = priors.added_to_prior(functions["log_prior"])
        if "gradient" in functions:
            functions["gradient"] = priors.added_to_gradient(functions["gradient"])
        program.draw_prior, program.batched = priors.draw, None
    return program


def _kinds(parameters: Any) -> Any:
    if not isinstance(parameters, Mapping):
        return parameters
    return {n: kind_of(n, each) if is_frozen(each) else each for n, each in parameters.items()}


def _check_terms(model: Model, has_priors: bool) -> None:
    if has_priors and model.log_density:
        raise InputError(
            "With priors from scipy.stats, give `log_likelihood` in place of `log_density`, and "
            "any other prior terms as `log_prior`."
        )
    if not (has_priors or model.log_density or model.log_prior):
        raise InputError(
            "A model needs either `log_density`, or both `log_prior` and `log_likelihood`."
        )


def observed_in(data: Data) -> dict[str, Datum]:
    """The numbers that the model has used."""
    return {
        name: Datum(Variable(name, np.shape(value)), value)
        for name, value in (data.used or data.prepared).items()
        if is_plain(value) and np.asarray(value).dtype.kind in "fiub" and np.size(value)
    }


def _check_use(layout: Layout, densities: list[UserFunction], priors: Mapping[str, Any]) -> None:
    taken = {name for function in densities for name in function.takes} | priors.keys()
    if "rng" in taken:
        raise InputError("The density may not take `rng`: it must give one value at one point.")
    for name in layout.slots:
        if name not in taken | layout.counts:
            raise InputError(
                f"The density does not take the parameter {name!r}, so it has no distribution. "
                "Add it to the density's arguments or remove it. " + suggestion(name, taken)
            )
