"""A user's function and its helpers, copied for Numba, with a digest of all that they depend on.

Compiling freezes globals. Working on copies means that a later run sees a global's new value.
"""

import hashlib
import sys
import sysconfig
import types
import uuid
import warnings
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import registry
from numba.extending import is_jitted

from samplers.native import special
from samplers.native.build import PASSING, CompileError
from samplers.native.checked import CheckedCompiler

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
# Numba, or `special`, has its own code for their functions, which reads none of their globals.
_BUILT_IN = {"numpy", "scipy", "numba", *sys.stdlib_module_names}


def is_users(module: types.ModuleType | None) -> bool:
    """Whether a module is the user's own, as opposed to an installed library."""
    file = getattr(module, "__file__", None)
    return isinstance(file, str) and _is_users_file(file)


def _is_users_file(file: str) -> bool:
    ours = Path(__file__).parents[2]
    inside = (*_LIBRARIES, str(ours / "samplers") + "/", str(ours / "runner") + "/")
    return not file.startswith(inside) and "site-packages" not in file


def _is_built_in(value: Any) -> bool:
    """Then its name fixes its meaning."""
    if isinstance(value, np.ufunc | types.BuiltinFunctionType):
        return True
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    is_code = isinstance(value, type) or callable(value)
    is_compiled = type(value).__module__.startswith("numba")  # a user's ufunc, say
    return package in _BUILT_IN and is_code and hasattr(value, "__name__") and not is_compiled


def _can_be_frozen(value: Any) -> bool:
    context = registry.cpu_target.typing_context
    context.refresh()
    try:
        return not isinstance(context.resolve_value_type(value), numba.types.List | numba.types.Set)
    except Exception:  # Numba has no one type for "I can't"
        return False


def _has(module: types.ModuleType, name: str) -> bool:
    try:
        return hasattr(module, name)
    except Exception:  # a module that makes its names on demand may raise anything
        return False


class UserCode:
    def __init__(self, function: Any) -> None:
        """Raises CompileError for a value whose meaning Numba would change."""
        if "scipy.special" in sys.modules:
            special.teach_numba()
        self._digest = hashlib.sha256()
        self._copies: dict[int, Any] = {}
        self._is_known = True
        self._home = getattr(function, "__globals__", None)
        with warnings.catch_warnings(action="ignore"):  # of deprecated names in modules
            self.function = self._copy(function, set())
        self.digest = self._digest.hexdigest() if self._is_known else f"{PASSING} {uuid.uuid4()}"

    def _note(self, *facts: object) -> None:
        self._digest.update(repr(facts).encode())

    def _copy(self, value: Any, names: set[str], within: tuple[Any, ...] = ()) -> Any:
        """`names` are those that the code may look up in it, and `within` the modules above it."""
        if isinstance(value, types.FunctionType) and (
            value.__globals__ is self._home or _is_users_file(value.__code__.co_filename)
        ):
            return self._copy_function(value)
        if is_jitted(value):
            return self._copy_function(value.py_func)
        if isinstance(value, types.ModuleType) and value not in within:
            return self._copy_module(value, names, (*within, value))
        self._note_value(value, is_in_module=bool(within))
        return value

    def _copy_module(self, module: Any, names: set[str], within: tuple[Any, ...]) -> Any:
        self._note(module.__name__, vars(module).get("__version__"))
        originals = {name: getattr(module, name) for name in sorted(names) if _has(module, name)}
        copies = {}
        for name, value in originals.items():
            self._note(name)
            copies[name] = self._copy(value, names, within)
        if all(copies[name] is value for name, value in originals.items()):
            return module  # Numba knows some modules by their identity
        copy = types.ModuleType(module.__name__)
        vars(copy).update(copies)
        return copy

    def _note_value(self, value: Any, *, is_in_module: bool = False) -> None:
        if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
            raise CompileError(f"it uses a {type(value).__name__}, which is more than its numbers")
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._note(value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest())
        elif isinstance(value, tuple):
            self._note(getattr(value, "_fields", None), len(value))
            for item in value:
                self._note_value(item)
        elif isinstance(value, int | float | complex | str | bytes | np.generic | None):
            self._note(type(value), value)
        elif is_in_module and isinstance(value, types.ModuleType):
            self._note(value.__name__)  # it is being noted
        elif _is_built_in(value):
            self._note(getattr(value, "__module__", None), value.__name__)
        elif _can_be_frozen(value):
            self._is_known = False  # as of another package's overload, which may read anything
        else:
            self._note(type(value))  # Numba refuses it, whatever it holds

    def _note_code(self, code: types.CodeType) -> set[str]:
        self._note(code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable)
        self._note(code.co_argcount, code.co_kwonlyargcount, code.co_freevars)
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
        options = {"boundscheck": True, "error_model": "numpy", "no_cpython_wrapper": True}
        jitted = numba.njit(pipeline_class=CheckedCompiler, **options)(copy)
        self._copies[id(function)] = jitted
        for name in sorted(names & function.__globals__.keys()):
            self._note(name)
            scope[name] = self._copy(function.__globals__[name], names)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._copy(original.cell_contents, names)
        return jitted
