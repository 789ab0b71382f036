"""From whatever a user calls a model to a Program, here and again in each actor."""

import contextlib
import os
import sys
import types
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from runner.inputs.bundle import unpack
from runner.inputs.data import check_codes, read_data
from runner.inputs.source import Source
from runner.store.bucket import StoreError
from runner.store.run import Run
from samplers.errors import InputError
from samplers.frontends import on_natural_scale, program_of
from samplers.model import FIELDS
from samplers.native.build import is_portable
from samplers.native.user_code import is_users
from samplers.preflight import compile_as_before, describe_derived
from samplers.program import Program
from samplers.variable import Variable


@dataclass
class Loaded:
    model: Any  # a Source, or an object
    program: Program
    data_file: str

    @property
    def source(self) -> Source | None:
        return self.model if isinstance(self.model, Source) else None

    @property
    def name(self) -> str:
        return self.source.name if self.source else "model"


def load_model(model: Any, data: Any = None, values: Mapping[str, Any] | None = None) -> Loaded:
    """`values` are added to the data, over any of the same names."""
    if isinstance(model, str | os.PathLike):
        model = Source.at(os.fspath(model))
    given = read_data(data)
    program = _bound(model, ChainMap(values, given) if values else given, None)  # type: ignore[arg-type]
    check_codes(given, program.data)
    is_file = isinstance(data, str | os.PathLike)
    return Loaded(model, program, str(Path(data).expanduser().absolute()) if is_file else "")


def load_stored(
    run: Run, key: str, model: Any = None, data: Any = None
) -> tuple[Loaded, list[str]]:
    """The run's model and data, or these in their place. Also the files edited since."""
    if model is not None and data is not None and not isinstance(data, Mapping):
        try:
            return load_model(model, data), unpack(run, key).edited()
        except StoreError:
            return load_model(model, data), []
    stored = unpack(run, key)
    if model is None and stored.source is None:
        raise InputError(
            f"The model of {run.url} was a Python object, which a run cannot keep. "
            "Pass it again, as model=..."
        )
    if missing := [name for name in stored.origin.unstored if name not in read_data(data)]:
        raise InputError(f"The run could not keep the objects {missing}. Pass the data again.")
    if data is None or isinstance(data, Mapping):
        loaded = load_model(
            stored.source if model is None else model, {**stored.data, **(data or {})}
        )
        loaded.data_file = stored.origin.data_file
    else:
        loaded = load_model(stored.source, data)
    return loaded, stored.edited()


def _bound(model: Any, data: Mapping[str, Any], prepared: Mapping[str, Any] | None) -> Program:
    if isinstance(model, types.ModuleType):
        model = vars(model)
    with model.loaded() if isinstance(model, Source) else contextlib.nullcontext(model) as stated:
        return program_of(stated, data, prepared)


@dataclass
class Recipe:
    """What an actor needs to make the same Program. Ray shares its arrays within a node."""

    model: Source | bytes
    data: dict[str, Any]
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
        model = loaded.source or _pickled(loaded.model)
        recipe = cls(model, program.data.used, prepared, program.derived)
        if loaded.source:
            recipe.working_folder = loaded.source.working_folder
        return recipe

    def take_compilation(self, program: Program) -> None:
        self.compiled = [role for role, function in program.functions.items() if function.identity]
        self.standalone = program.standalone()

    def program(self) -> Program:
        with contextlib.suppress(OSError):
            os.chdir(self.working_folder)
        ready = self.standalone
        if ready and all(is_portable(function.identity) for function in ready.functions.values()):
            return ready
        model = self.model if isinstance(self.model, Source) else cloudpickle.loads(self.model)
        program = _bound(model, self.data, self.prepared)
        program = on_natural_scale(program) if self.is_natural else program
        describe_derived(program, self.derived)
        compile_as_before(program, self.compiled)
        return program


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str) or type(value).__module__ == "numpy"


def _pickled(model: Any) -> bytes:
    """By value, with the user's own modules, which another machine does not have."""
    if isinstance(model, types.ModuleType):
        model = {name: value for name, value in vars(model).items() if name in (*FIELDS, "model")}
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [m for n, m in list(sys.modules.items()) if is_users(m) and n == m.__name__]
    modules = [module for module in modules if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(model))
    except Exception as error:
        raise InputError(
            f"The model cannot be sent to the actors: {error}. "
            "Put it in a file and pass the path, or pass inline=True."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
