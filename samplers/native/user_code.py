"""A user's function and its helpers, copied for Numba, with a digest of all that they depend on.

Compiling freezes globals. Working on copies means that a later run sees a global's new value.
"""

import hashlib
import sys
import sysconfig
import types
import uuid
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from samplers.native import special

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def is_users(module: types.ModuleType | None) -> bool:
    """Whether a module is the user's own, as opposed to an installed library."""
    file = getattr(module, "__file__", None)
    return isinstance(file, str) and _is_users_file(file)


def _is_users_file(file: str) -> bool:
    ours = Path(__file__).parents[2]
    inside = (*_LIBRARIES, str(ours / "samplers") + "/", str(ours / "runner") + "/")
    return not file.startswith(inside) and "site-packages" not in file


def _is_library_function(value: Any) -> bool:
    """Then its name fixes its meaning. That of a user's ufunc or enumeration does not."""
    if isinstance(value, np.ufunc | types.BuiltinFunctionType):
        return True
    home = getattr(value, "__module__", None)
    is_library = home in sys.modules and home != "__main__" and not is_users(sys.modules[home])
    return is_library and hasattr(value, "__name__") and not hasattr(value, "_dispatcher")


class UserCode:
    def __init__(self, function: Any) -> None:
        if "scipy.special" in sys.modules:
            special.teach_numba()
        self._digest = hashlib.sha256()
        self._copies: dict[int, Any] = {}
        self._home = getattr(function, "__globals__", None)
        self.function = self._copy(function, set())
        self.digest = self._digest.hexdigest()

    def _note(self, *facts: object) -> None:
        self._digest.update(repr(facts).encode())

    def _copy(self, value: Any, names: set[str]) -> Any:
        if isinstance(value, types.FunctionType) and (
            value.__globals__ is self._home or _is_users_file(value.__code__.co_filename)
        ):
            return self._copy_function(value)
        if is_jitted(value):
            return self._copy_function(value.py_func)
        if isinstance(value, types.ModuleType) and is_users(value):
            module = types.ModuleType(value.__name__)
            for name in sorted(names & vars(value).keys()):
                self._note(name)
                setattr(module, name, self._copy(vars(value)[name], names - {name}))
            return module
        self._note_value(value)
        return value

    def _note_value(self, value: Any) -> None:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._note(value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest())
        elif isinstance(value, tuple):
            self._note(getattr(value, "_fields", None), len(value))
            for item in value:
                self._note_value(item)
        elif isinstance(value, types.ModuleType):
            self._note(value.__name__, getattr(value, "__version__", None))
        elif isinstance(value, int | float | complex | str | bytes | np.generic | None):
            self._note(value)
        elif _is_library_function(value):
            self._note(getattr(value, "__module__", None), value.__name__)
        elif isinstance(value, list | dict | set):
            self._note(type(value))  # Numba refuses these as globals, whatever they hold
        else:
            self._note(uuid.uuid4())  # its meaning is unknown, so it is never found in the cache

    def _note_code(self, code: types.CodeType) -> set[str]:
        self._note(code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable)
        names = set(code.co_names)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                names |= self._note_code(constant)
            else:
                self._note(constant)
        return names

    def _copy_function(self, function: types.FunctionType) -> Any:
        if id(function) in self._copies:
            self._note("seen", list(self._copies).index(id(function)))
            return self._copies[id(function)]
        names = self._note_code(function.__code__)
        scope: dict[str, Any] = {"__name__": __name__}
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        self._note_value((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())))
        jitted = numba.njit(boundscheck=True, error_model="numpy", no_cpython_wrapper=True)(copy)
        self._copies[id(function)] = jitted
        for name in sorted(names & function.__globals__.keys()):
            self._note(name)
            scope[name] = self._copy(function.__globals__[name], names)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._copy(original.cell_contents, names)
        return jitted
