"""A model bound to its data: everything that a chain needs to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from samplers.arrays import Array, Matrix, Vector
from samplers.errors import InputError, suggestion
from samplers.glue import UserFunction, glue
from samplers.layout import Layout, Variable
from samplers.model import Model
from samplers.moves import Function
from samplers.schedule import Schedule, schedule_of
from samplers.scope import Data, arguments_of, call_for_dict, frozen


@dataclass
class Program:
    layout: Layout
    data: Data
    functions: dict[str, UserFunction]  # by role
    schedule: Schedule
    initial: Function | None = None
    stores_values: bool = True  # False where `derived` gives every stored quantity
    derived: list[Variable] = field(default_factory=list)
    observed: dict[str, tuple[Array, tuple[str, ...]]] = field(default_factory=dict)

    @property
    def density(self) -> UserFunction:
        return self.functions.get("log_prior") or self.functions["log_density"]

    @property
    def has_gradient(self) -> bool:
        return "gradient" in self.functions and not self.layout.counts

    @property
    def is_split(self) -> bool:
        return "log_likelihood" in self.functions

    @property
    def variables(self) -> list[Variable]:
        slots = self.layout.slots.values() if self.stores_values else ()
        return [slot.variable for slot in slots] + self.derived

    def stored_values(self, values: Matrix) -> Matrix:
        """The parameters' columns in the order of `variables`."""
        slots = self.layout.slots.values() if self.stores_values else ()
        return np.hstack([values[:, :0], *(values[:, slot.values] for slot in slots)])

    def call(self, role: str, values: Vector, rng: Any = None) -> Any:
        """One of the model's functions at these values, in Python."""
        return self.functions[role].python(values, None, rng)


def bind(model: Model, given: Mapping[str, Any]) -> Program:
    data = Data(given)
    if model.prepare:
        prepared = call_for_dict("prepare", model.prepare, data)
        data.prepared = {name: frozen(value) for name, value in prepared.items()}
    parameters = model.parameters
    if callable(parameters):
        parameters = call_for_dict("parameters", parameters, data)
    layout = Layout(parameters, data)

    reductions = {"log_density": "single", "log_prior": "total", "log_likelihood": "total"}
    functions = {
        role: glue(role, function, layout, data, reduce=reductions.get(role, ""))
        for role, function in model.functions().items()
        if role not in ("prepare", "initial")
    }
    _check_use(layout, [functions[role] for role in reductions if role in functions])
    if model.log_likelihood:
        functions["pointwise"] = glue("log_likelihood", model.log_likelihood, layout, data)
    for role in functions.keys() & {"derived", "predict", "pointwise"}:
        functions[role].recipe = None  # called once a kept draw at most
    if model.initial:
        for name in arguments_of("initial", model.initial, data, ["rng"]):
            data.get(name)
    schedule = schedule_of(model.moves, layout, data, functions)
    observed = {
        name: (value, ())
        for name, value in data.used.items()
        if isinstance(value, np.ndarray | int | float) and np.asarray(value).dtype.kind in "fiub"
    }
    return Program(layout, data, functions, schedule, model.initial, observed=observed)  # type: ignore[arg-type]


def _check_use(layout: Layout, densities: list[UserFunction]) -> None:
    taken = {name for function in densities for name in function.takes}
    if "rng" in taken:
        raise InputError("The density may not take `rng`: it must give one value at one point.")
    for name in layout.slots:
        if name not in taken | layout.counts:
            raise InputError(
                f"The density does not take the parameter {name!r}, so it has no distribution. "
                "Add it to the density's arguments or remove it. " + suggestion(name, taken)
            )
