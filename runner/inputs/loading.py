"""From whatever a user calls a model, and its data, to a Program."""

import contextlib
import os
import types
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from runner.inputs.bundle import unpack
from runner.inputs.data import check_codes, read_data
from runner.inputs.source import Source
from runner.store.bucket import StoreError
from runner.store.run import Run
from samplers.errors import InputError
from samplers.frontends import flat_options, front_end_of, open_model, portable
from samplers.frontends.protocol import FrontEnd
from samplers.model.program import Program


@dataclass
class Loaded:
    model: Any  # a Source, or an object
    front_end: FrontEnd
    data_file: str
    is_natural: bool = False  # its density is without any Jacobian

    @property
    def program(self) -> Program:
        return self.front_end.program

    @property
    def source(self) -> Source | None:
        return self.model if isinstance(self.model, Source) else None

    @property
    def name(self) -> str:
        if self.source:
            return self.source.name
        return str(getattr(self.model, "__name__", "model")).strip("<>")

    def on_natural_scale(self) -> "Loaded":
        return Loaded(
            self.model, self.front_end.on_natural_scale(), self.data_file, is_natural=True
        )


def load_model(model: Any, data: Any = None, values: Mapping[str, Any] | None = None) -> Loaded:
    """`values` are added to the data, over any of the same names."""
    model = open_model() if model is None else portable(model)
    if isinstance(model, str | os.PathLike):
        model = Source.at(os.fspath(model))
    given = data if flat_options.is_given(data) else read_data(data)
    front_end = bound(model, ChainMap(dict(values), cast(Any, given)) if values else given, None)
    check_codes(given, front_end.program.data)
    is_file = isinstance(data, str | os.PathLike)
    return Loaded(model, front_end, str(Path(data).expanduser().absolute()) if is_file else "")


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
    if model is None and stored.source is None and (model := open_model()) is None:
        raise InputError(
            f"The model of {run.url} was a Python object, which a run cannot keep. "
            "Pass it again, as model=..."
        )
    if missing := [name for name in stored.origin.unstored if name not in read_data(data)]:
        again = (
            "`args`, `kwargs` or `prior_transform`"
            if flat_options.is_given(stored.data)
            else "the data"
        )
        raise InputError(f"The run could not keep the objects {missing}. Pass {again} again.")
    if data is None or isinstance(data, Mapping):
        loaded = load_model(
            stored.source if model is None else model, {**stored.data, **(data or {})}
        )
        loaded.data_file = stored.origin.data_file
    else:
        loaded = load_model(stored.source, data)
    return loaded, stored.edited()


def bound(model: Any, data: Mapping[str, Any], prepared: Mapping[str, Any] | None) -> FrontEnd:
    if isinstance(model, types.ModuleType):
        model = vars(model)
    with model.loaded() if isinstance(model, Source) else contextlib.nullcontext(model) as stated:
        return front_end_of(stated, data, prepared)
