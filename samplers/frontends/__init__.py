"""The ways in which a model can be stated, each turned into the same Program."""

import sys
from collections.abc import Mapping
from typing import Any

from samplers.errors import InputError
from samplers.frontends import flat, jax_model
from samplers.model.definition import Model
from samplers.model.program import Program, bind
from samplers.model.scope import Data, call_by_name


def program_of(
    stated: Any, given: Mapping[str, Any], prepared: Mapping[str, Any] | None = None
) -> Program:
    """`stated` is a file's names, a Model, a PyMC model or its maker, or emcee's function."""
    if isinstance(stated, Mapping):
        is_pymc = "model" in stated and "parameters" not in stated
        stated = stated["model"] if is_pymc else Model.from_names(stated)
    if callable(stated) and flat.is_given(given):
        return flat.program_of(stated, given)
    if isinstance(stated, Model):
        return jax_model.with_gradient(stated, bind(stated, given, prepared))
    data = Data(given)
    if callable(stated) and "pymc" in sys.modules:
        stated = call_by_name("model", stated, data)
    if "pymc" in sys.modules and isinstance(stated, sys.modules["pymc"].Model):
        from samplers.frontends import pymc_model

        return pymc_model.program_of(stated, data)
    raise InputError(
        f"A {type(stated).__name__} is not a model. Give a file that defines `parameters`, a "
        "samplers.Model, a PyMC model, or a function as emcee takes together with `initial`."
    )


def on_natural_scale(program: Program) -> Program:
    """A PyMC model's density includes its own Jacobians, which a MAP must leave out."""
    if program.original is None:
        return program
    from samplers.frontends import pymc_model

    return pymc_model.program_of(program.original, program.data, jacobian=False)


def open_model() -> Any:
    """That of a surrounding `with pm.Model():`, or None."""
    pymc = sys.modules.get("pymc")
    return pymc.Model.get_context(error_if_none=False) if pymc else None
