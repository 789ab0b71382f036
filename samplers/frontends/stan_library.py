"""A Stan model behind BridgeStan's C interface: in stanli's library, or in one built for it."""

import ctypes
import functools
import json
import os
import re
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from samplers.arrays import Vector
from samplers.errors import InputError, missing_extra
from samplers.frontends.stan_source import StanSource

CHECKED = ("0.24.0",)  # the versions of stanli that `scripts/check-stan` has passed
SEED = 1  # of transformed data, which must be the same in every process
UNSUPPORTED = re.compile(r"unsupported|not supported|MIR interpreter|too deep")

_POINTER, _FLAG = ctypes.c_void_p, ctypes.c_bool
_MESSAGE = ctypes.POINTER(_POINTER)
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # what each returns, and then what it takes
    "model_construct": (_POINTER, ctypes.c_char_p, ctypes.c_uint, _MESSAGE),
    "model_destruct": (None, _POINTER),
    "free_error_msg": (None, _POINTER),
    "param_names": (ctypes.c_char_p, _POINTER, _FLAG, _FLAG),
    "param_unc_names": (ctypes.c_char_p, _POINTER),
    "param_constrain": (ctypes.c_int, _POINTER, _FLAG, _FLAG, *[_POINTER] * 3, _MESSAGE),
    "param_unconstrain": (ctypes.c_int, *[_POINTER] * 3, _MESSAGE),
    "log_density": (ctypes.c_int, _POINTER, _FLAG, _FLAG, *[_POINTER] * 2, _MESSAGE),
    "log_density_gradient": (ctypes.c_int, _POINTER, _FLAG, _FLAG, *[_POINTER] * 3, _MESSAGE),
    "rng_construct": (_POINTER, ctypes.c_uint, _MESSAGE),
    "rng_destruct": (None, _POINTER),
}


class StanError(Exception):
    """With Stan's own message."""


class CompiledStan(NamedTuple):
    """All that BridgeStan needs to construct a model."""

    library: str
    data: str  # JSON, or the path of a file of it
    seed: int

    @classmethod
    def of(cls, source: StanSource, data: Mapping[str, Any]) -> "CompiledStan":
        stanli = _stanli()
        program = {"build_id": stanli.build_id(), "mir": translated(source), "name": "model"}
        text = json.dumps(
            {name: _as_json(value) for name, value in data.items()} | {"__stanli": program}
        )
        return cls(str(stanli._runtime_lib_path()), text, SEED)


def _stanli() -> Any:
    try:
        import stanli
    except ImportError:
        raise InputError(missing_extra("Stan programs", "stan")) from None
    if stanli.__version__ not in CHECKED:
        raise InputError(
            f"stanli {stanli.__version__} has not been checked against CmdStan. "
            f"Install the one that has: pip install stanli=={CHECKED[-1]}"
        )
    return stanli


@functools.lru_cache(maxsize=4)
def translated(source: StanSource) -> str:
    """Stan's intermediate form. Refuses a program that is not well formed."""
    stanli, path = _stanli(), Path(source.path)
    try:
        return str(stanli.stan_to_mir(source.text))
    except RuntimeError as error:
        cause = error
    try:  # once more from the files, so that the message has their own names and lines
        stanli.stan_to_mir(path.read_text(encoding="utf-8-sig"), include_paths=path.parent)
    except RuntimeError as error:
        cause = error
    except OSError:
        pass
    raise InputError(str(cause).strip().replace("'string'", repr(path.name)))


def _as_json(value: Any) -> Any:
    """CmdStan's JSON writes what is not finite as text."""
    array = np.asarray(value)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        words = np.where(np.isnan(array), "NaN", np.where(array > 0, "Inf", "-Inf"))
        return np.where(np.isfinite(array), array.astype(object), words.astype(object)).tolist()
    return array.tolist()


@functools.cache
def _functions(path: str) -> dict[str, Any]:
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise InputError(f"Cannot load the Stan model's library: {error}") from None
    return {
        name: ctypes.CFUNCTYPE(*kinds)((f"bs_{name}", library))
        for name, kinds in _SIGNATURES.items()
    }


class StanModel:
    def __init__(self, compiled: CompiledStan) -> None:
        self._functions = _functions(compiled.library)
        try:
            self.address = self._call("model_construct", compiled.data.encode(), compiled.seed)
        except StanError as error:
            if UNSUPPORTED.search(str(error)):
                raise InputError(
                    f"The program has a construct that stanli lacks ({error}). Write it another "
                    "way, or build it with BridgeStan and pass the `StanModel`."
                ) from None
            raise InputError(f"Stan refuses the program with these data: {error}") from None
        weakref.finalize(self, self._functions["model_destruct"], self.address)
        self.unconstrained_names = self._names("param_unc_names")
        self.names = self._names("param_names", True, True)
        self.parameters = len(self._names("param_names", False, False))  # they come first
        self.transformed = len(self._names("param_names", True, False))  # with those

    def check_complete(self, compiled: CompiledStan) -> None:
        """stanli drops all that is derived if it lacks a function there, and only warns."""
        if len(self.names) == self.parameters:
            with mock.patch.dict(os.environ, STANLI_NO_INTERPRETER="1"):
                StanModel(compiled)

    def address_of(self, function: str) -> int:
        return ctypes.cast(self._functions[function], _POINTER).value or 0

    def _names(self, function: str, *flags: bool) -> list[str]:
        text = self._functions[function](self.address, *flags).decode()
        return text.split(",") if text else []

    def _call(self, function: str, *arguments: Any) -> Any:
        message = _POINTER()
        passed = (each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments)
        result = self._functions[function](*passed, ctypes.byref(message))
        if message.value:
            text = ctypes.string_at(message.value).decode(errors="replace").strip()
            self._functions["free_error_msg"](message)
            raise StanError(text)
        return result

    def log_density(self, position: Vector, *, jacobian: bool = True) -> Vector:
        """Without the constants that `~` drops, and followed by its gradient."""
        results, position = np.empty(position.size + 1), np.ascontiguousarray(position)
        self._call(
            "log_density_gradient", self.address, True, jacobian, position, results, results[1:]
        )
        return results

    def constrain(self, position: Vector, seed: int | None = None) -> Vector:
        """The parameters and the transformed ones; with a seed, the generated quantities too."""
        generates, position = seed is not None, np.ascontiguousarray(position)
        values = np.empty(len(self.names) if generates else self.transformed)
        generator = self._call("rng_construct", seed or 0)
        try:
            self._call(
                "param_constrain", self.address, True, generates, position, values, generator
            )
        finally:
            self._functions["rng_destruct"](generator)
        return values

    def unconstrain(self, values: Vector) -> Vector:
        position = np.empty(len(self.unconstrained_names))
        self._call("param_unconstrain", self.address, np.ascontiguousarray(values), position)
        return position
