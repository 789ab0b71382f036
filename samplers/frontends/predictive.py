"""A model's `predict` and `log_likelihood`, as functions of stored draws."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from samplers.arrays import Array, Matrix
from samplers.errors import InputError, RunError, users_traceback
from samplers.model.glue import glue
from samplers.model.program import Program
from samplers.model.scope import Data, Unusable
from samplers.native.frame import numbers

PerDraw = Callable[[Matrix, np.random.Generator], dict[str, Array]]
"""From one row a draw to named arrays with one row a draw."""


def simulator(fitted: Program, _program: Program, new: Mapping[str, Any] | None) -> PerDraw | None:
    function = fitted.stated.predict if fitted.stated else None
    return _per_draw(fitted, "predict", function, new, lambda given: given) if function else None


def likelihood(fitted: Program, _program: Program, new: Mapping[str, Any] | None) -> PerDraw | None:
    function = fitted.stated.log_likelihood if fitted.stated else None
    if not function:
        return None
    takes = fitted.functions["log_likelihood"].takes
    if (
        new is not None
        and any(isinstance(new.get(name), Unusable) for name in takes)
        and "predict" in fitted.functions
    ):
        return None  # only the predictors were given
    simulated = [
        name for name in takes if name in fitted.data.used and name not in _predictors(fitted)
    ]
    name = simulated[0] if len(simulated) == 1 else "observation"
    return _per_draw(fitted, "log_likelihood", function, new, lambda terms: {name: terms})


def _predictors(program: Program) -> list[str]:
    return program.functions["predict"].takes if "predict" in program.functions else []


def _per_draw(
    program: Program,
    role: str,
    function: Any,
    new: Mapping[str, Any] | None,
    named: Callable[[Any], Any],
) -> PerDraw:
    call = glue(role, function, program.layout, program.data if new is None else Data(new)).python

    @np.errstate(all="ignore")
    def over(rows: Matrix, rng: np.random.Generator) -> dict[str, Array]:
        results: dict[str, list[Any]] = {}
        for values in program.values_from(rows):
            try:
                result = named(call(values, None, rng))
                if not isinstance(result, Mapping):
                    raise TypeError(f"it returned a {type(result).__name__}, not a dict")
                for name, value in result.items():
                    results.setdefault(name, []).append(value)
            except Exception as error:
                point = program.layout.describe(values)
                raise RunError(f"`{role}` failed at {point}:\n{users_traceback(error)}") from None
        try:
            return {name: numbers(each) for name, each in results.items()}
        except (TypeError, ValueError):
            raise InputError(
                f"`{role}` must give numbers, of the same shapes for every draw."
            ) from None

    return over
