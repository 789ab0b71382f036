"""A user's function behind the frame convention: always in Python, compiled where it compiles.

Both versions come from one generated argument list, so they cannot drift apart.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numba
import numpy as np

from samplers.arrays import Array
from samplers.model.layout import Layout
from samplers.model.scope import Data, arguments_of
from samplers.native import Address
from samplers.native.build import CompileError, address_of
from samplers.native.frame import Frame, put, single, total
from samplers.native.struct import array_reader
from samplers.native.user_code import UserCode

WHOLE = "flat_point"  # an argument that takes all the values as one vector
_COMPILED = """
def glue(frame):
    values, supplied, rng, arrays = frame.values, frame.supplied, frame.rng, frame.data.arrays
    {reads}
    try:
        frame.count = put(frame.results, 0, {call})
    except Exception:
        pass
    return 0.0
"""


@dataclass
class UserFunction:
    role: str
    python: Callable[..., Any]  # of (values, supplied, rng)
    takes: list[str] = field(default_factory=list)
    arrays: list[Array | int] = field(default_factory=list)  # what compiled code reads, or words
    # Gives the code's identity and a way to build it; raises CompileError where there is none.
    recipe: Callable[[], tuple[str, Callable[[], Any]]] | None = None
    identity: str = ""  # of the compiled code in use, if any
    why_python: str = ""
    engine: str = "Numba"

    def compile(self) -> None:
        try:
            if self.recipe:
                identity, build = self.recipe()
                address_of(identity, build)
                self.identity = identity
        except CompileError as error:
            self.why_python = str(error)

    @property
    def is_translated(self) -> bool:
        """Whether `python` is the user's own code, which the compiled one could differ from."""
        return self.engine == "Numba"

    @property
    def words(self) -> list[int]:
        return [each if isinstance(each, int) else each.ctypes.data for each in self.arrays]

    @property
    def address(self) -> Address:
        return address_of(self.identity, _absent) if self.identity else 0


def _absent() -> None:
    raise CompileError("the compiled code is not on this machine")


def parameter_expression(layout: Layout, name: str) -> str:
    slot = layout.slots[name]
    variable, start = slot.variable, slot.value_start
    if not variable.shape:
        return f"int(values[{start}])" if variable.integer else f"values[{start}]"
    stop = f"{start + variable.size}"
    if variable.count:
        stop = f"{start} + {parameter_expression(layout, variable.count)}"
    # A copy, so that a function that writes to its argument cannot move the chain.
    array = f"values[{start}:{stop}].{'astype(np.int64)' if variable.integer else 'copy()'}"
    return array if len(variable.shape) == 1 else f"{array}.reshape({variable.shape})"


def glue(
    role: str,
    function: Callable[..., Any],
    layout: Layout,
    data: Data,
    supplied: Mapping[str, str] | None = None,
    reduce: str = "",
) -> UserFunction:
    """`supplied` maps a move's own argument names to expressions; `reduce` wraps the result."""
    known = {name: parameter_expression(layout, name) for name in layout.slots}
    known |= {"rng": "rng", **(supplied or {})}
    takes = arguments_of(role, function, data, known)
    constants = {f"data_{name}": data[name] for name in takes if name not in known}
    passed = ", ".join(f"{name}={known.get(name, f'data_{name}')}" for name in takes)
    call = f"{reduce}(function({passed}))"
    scope = {"np": np, "put": put, "total": total, "single": single, "__name__": __name__}
    source = compile(f"lambda values, supplied, rng: {call}", f"<glue {role}>", "eval")
    python = eval(source, {**scope, **constants, "function": function})
    # Floats are read like arrays, so that other data of the same shapes reuse the compiled code.
    floats = {name: np.array([value]) for name, value in constants.items() if type(value) is float}
    arrays = {name: value for name, value in constants.items() if _is_numeric_array(value)} | floats

    def recipe() -> tuple[str, Callable[[], Any]]:
        scalars = {name: value for name, value in constants.items() if name not in arrays}
        for name, value in scalars.items():
            if not isinstance(value, int | float):
                raise CompileError(f"{name.removeprefix('data_')!r} is a {type(value).__name__}")
        code = UserCode(function)
        reads = "; ".join(
            f"{name} = read_{name}(arrays[{i}]){'[0]' * (name in floats)}"
            for i, name in enumerate(arrays)
        )
        text = _COMPILED.format(reads=reads, call=call)
        shapes = [(value.dtype, value.shape) for value in arrays.values()]

        def build() -> Any:
            readers = {f"read_{name}": array_reader(value) for name, value in arrays.items()}
            names = {**scope, **scalars, **readers, "function": code.function}
            exec(text, names)
            return compile_glue(names["glue"])

        return f"{code.digest} {text} {shapes} {scalars}", build

    return UserFunction(role, python, takes, list(arrays.values()), recipe)


def compile_glue(function: Callable[..., float]) -> Any:
    try:
        return numba.cfunc(numba.float64(Frame.numba_type), error_model="numpy")(function)
    except Exception as error:  # Numba has no one type for "I can't"
        raise CompileError(_first_cause(error)) from None


def _is_numeric_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "fiubc"


def _first_cause(error: Exception) -> str:
    lines = re.sub(r"\x1b\[\d*m", "", str(error)).splitlines()
    causes = (line.strip() for line in lines if line.strip() and "Failed in" not in line)
    cause = re.sub(r"type Module\(<module ('.*?').*", r"\1", next(causes, type(error).__name__))
    return f"Numba says: {cause[:160]}"
