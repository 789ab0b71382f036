"""A model as it is sent to the actors."""

import contextlib
import os
import sys
import types
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from runner.inputs.loading import Loaded, bound
from runner.inputs.source import Source
from samplers.adaptation.preflight import describe_derived
from samplers.chain.compiling import compile_as_before
from samplers.errors import InputError
from samplers.frontends import stating_names
from samplers.frontends.protocol import FrontEnd
from samplers.model.program import Program
from samplers.model.variable import Variable
from samplers.native.build import is_portable
from samplers.native.user_code import is_users


@dataclass
class Recipe:
    """What an actor needs to make the same Program. Ray shares its arrays within a node."""

    model: Source | bytes
    data: dict[str, Any]
    objects: bytes  # the data that are not plain numbers, whose classes may be the user's own
    prepared: dict[str, Any] | None  # None where it cannot be sent, and `prepare` runs again
    derived: list[Variable]
    compiled: list[str] = field(default_factory=list)
    standalone: Program | None = None  # runs on machine code alone, without the model's libraries
    is_natural: bool = False
    working_folder: str = field(default_factory=os.getcwd)

    @classmethod
    def of(cls, loaded: Loaded) -> "Recipe":
        program = loaded.program
        prepared: dict[str, Any] | None = program.data.prepared
        if not all(map(_is_plain, program.data.prepared.values())):
            prepared = None
        model = loaded.source or _pickled(loaded.front_end.for_workers(loaded.model))
        data = {name: value for name, value in program.data.used.items() if _is_plain(value)}
        objects = _pickled({n: value for n, value in program.data.used.items() if n not in data})
        recipe = cls(model, data, objects, prepared, program.derived, is_natural=loaded.is_natural)
        if loaded.source:
            recipe.working_folder = loaded.source.working_folder
        return recipe

    def take_compilation(self, front_end: FrontEnd) -> None:
        functions = front_end.program.functions
        self.compiled = [role for role, function in functions.items() if function.identity]
        self.standalone = front_end.standalone()

    def program(self) -> Program:
        with contextlib.suppress(OSError):
            os.chdir(self.working_folder)
        ready = self.standalone
        if ready and all(is_portable(function.identity) for function in ready.functions.values()):
            return ready
        model = self.model if isinstance(self.model, Source) else cloudpickle.loads(self.model)
        front_end = bound(model, self.data | cloudpickle.loads(self.objects), self.prepared)
        program = (front_end.on_natural_scale() if self.is_natural else front_end).program
        describe_derived(program, self.derived)
        compile_as_before(program, self.compiled)
        return program


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str) or type(value).__module__ == "numpy"


def _pickled(model: Any) -> bytes:
    """By value, with the user's own modules, which another machine does not have."""
    if isinstance(model, types.ModuleType):
        model = stating_names(vars(model))
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [m for n, m in list(sys.modules.items()) if is_users(m) and n == m.__name__]
    modules = [module for module in modules if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(model))
    except Exception as error:
        raise InputError(
            f"The model or its data cannot be sent to the actors: {error}. "
            "Put it in a file and pass the path, or pass inline=True."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
