"""The ways in which a model can be stated. Nothing outside this package asks which it has."""

import sys
from collections.abc import Mapping
from typing import Any

from samplers.errors import InputError
from samplers.frontends import flat, flat_options, jax_model, stan_model
from samplers.frontends.plain import Plain
from samplers.frontends.protocol import FrontEnd
from samplers.frontends.stan_library import CompiledStan
from samplers.frontends.stan_source import StanSource
from samplers.model.definition import FIELDS, Model
from samplers.model.program import bind, with_priors
from samplers.model.scope import Data, call_by_name


def front_end_of(
    stated: Any, given: Mapping[str, Any], prepared: Mapping[str, Any] | None = None
) -> FrontEnd:
    """`stated` is a model of any kind, a function that builds one, or a file's names."""
    if isinstance(stated, Mapping) and flat.is_in_file(stated):
        return flat.from_file(stated, given)
    if isinstance(stated, Mapping):
        is_foreign = "model" in stated and "parameters" not in stated
        stated = portable(stated["model"]) if is_foreign else Model.from_names(stated)
    if callable(stated) and flat_options.is_given(given):
        return flat.from_data(stated, given)
    if isinstance(stated, Model):
        program = jax_model.with_gradient(stated.functions(), bind(stated, given, prepared))
        return Plain(stated, with_priors(program))
    data, builder = Data(given), None
    if isinstance(stated, StanSource | CompiledStan):
        return stan_model.Stan(stated, data)
    if callable(stated) and "numpyro" in sys.modules:
        from samplers.frontends import numpyro_model

        if found := numpyro_model.front_end_of(stated, data):
            return found
    if callable(stated) and "pymc" in sys.modules:
        builder, stated = stated, call_by_name("model", stated, data)
    if _is_a(stated, "bambi", "Model"):
        from samplers.frontends.bambi_model import Bambi

        return Bambi(stated, data, builder)
    if "pymc" in sys.modules:
        from samplers.frontends.pymc_model import PyMC, Restated

        if isinstance(stated, Restated):
            return PyMC(stated.model, data, stored=stated.stored)
        if _is_a(stated, "pymc", "Model"):
            return PyMC(stated, data, builder)
    raise InputError(
        f"A {type(stated).__name__} is not a model. Give a file that defines `parameters`, a Stan "
        "file, a samplers.Model, a model of PyMC, NumPyro or Bambi, or a function as emcee takes "
        "together with `initial`."
    )


def stating_names(names: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a module's names that state its model."""
    wanted = flat.FILE_NAMES if flat.is_in_file(names) else (*FIELDS, "model")
    return {name: value for name, value in names.items() if name in wanted}


def portable(stated: Any) -> Any:
    """In a form that can be sent to another process."""
    if _is_a(stated, "bridgestan", "StanModel"):
        return CompiledStan(stated.lib_path, stated.data, stated.seed)
    return stated


def _is_a(stated: Any, library: str, kind: str) -> bool:
    """Without importing a library that the user has not."""
    return library in sys.modules and isinstance(stated, getattr(sys.modules[library], kind))


def open_model() -> Any:
    """That of a surrounding `with pm.Model():`, or None."""
    pymc = sys.modules.get("pymc")
    return pymc.Model.get_context(error_if_none=False) if pymc else None
