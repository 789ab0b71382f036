"""A `samplers.Model`, whose own functions give its predictions and pointwise likelihood."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from samplers.arrays import Array, Matrix
from samplers.errors import InputError, RunError, users_traceback
from samplers.frontends.protocol import FrontEnd, PerDraw
from samplers.model.definition import Model
from samplers.model.glue import glue
from samplers.model.moves import RandomScan
from samplers.model.program import Program
from samplers.model.scope import Data, Unusable
from samplers.native.frame import numbers


class Plain(FrontEnd):
    def __init__(self, model: Model, program: Program) -> None:
        self.model, self.program = model, program

    def on_natural_scale(self) -> "Plain":
        return self

    def simulator(self, new: Any) -> PerDraw | None:
        function = self.model.predict
        return _per_draw(self.program, "predict", function, new, lambda x: x) if function else None

    def likelihood(self, new: Any) -> PerDraw | None:
        program, function = self.program, self.model.log_likelihood
        if not function:
            return None
        takes = program.functions["log_likelihood"].takes
        is_lacking = new is not None and any(isinstance(new.get(n), Unusable) for n in takes)
        if is_lacking and self.model.predict:
            return None  # only the predictors were given
        simulated = [n for n in takes if n in program.data.used and n not in _predictors(program)]
        name = simulated[0] if len(simulated) == 1 else "observation"
        return _per_draw(program, "log_likelihood", function, new, lambda terms: {name: terms})

    def given(self, names: Sequence[str]) -> Model:
        def leaves_them(item: Any) -> bool:
            moves = item.moves if isinstance(item, RandomScan) else [item]
            return not any(name in move.updates for move in moves for name in names)

        priors = self.program.priors
        declared = {**self.program.layout.declared, **(priors.stated if priors else {})}
        is_bare = not (self.model.log_density or self.model.log_prior)
        return dataclasses.replace(
            self.model,
            parameters={name: kind for name, kind in declared.items() if name not in names},
            log_prior=(lambda: 0.0) if is_bare else self.model.log_prior,
            moves=list(filter(leaves_them, self.model.moves)),
            **dict.fromkeys(("gradient", "initial", "derived", "derived_dims", "prepare")),
        )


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
