"""Python functions to machine code, kept on disk and loaded without compiling.

Each piece of code is loaded into an engine of its own, so the symbols of two models never meet.
Numba's disk cache would miss edits to a function in another file; the keys here don't.
"""

import contextlib
import ctypes
import functools
import gc
import hashlib
import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import llvmlite.binding as llvm
import msgspec
import numba
import numpy as np
import platformdirs
from numba.core import registry, runtime
from numba.core.typing.templates import infer_global

from samplers.native.lean import EntryCompiler, InnerCompiler
from samplers.native.reclaiming import reclaiming
from samplers.native.struct import Address, Struct, numba_type_of

Function = TypeVar("Function", bound=Callable[..., Any])
PASSING = "passing"  # begins the identity of code that no later process will ask for
HOLDS_ADDRESSES = "numba.dynamic.globals"  # of this process, as of a large global array
RECURSES = ".numba.unresolved$"
CALLS_PYTHON = ("PySys_WriteStdout", "PyObject_Call")  # through an environment that stays here
COMPILED_SOURCES = (
    "native/*.py",
    "kernels/*.py",
    "diagnostics/*.py",
    "model/transforms.py",
    "model/matrices.py",
)
_dispatchers: list[Any] = []  # Numba refers to them weakly
_LOCK = threading.RLock()


class MachineCode(msgspec.Struct, frozen=True):
    """An object file and its entry point, or the reason why the function does not compile."""

    symbol: str = ""
    image: bytes = b""
    failure: str = ""


known_code: dict[str, MachineCode] = {}
"""What this process has built or read. Handing it to another spares that one the compilation."""
_tied: dict[str, tuple[MachineCode | None, Any]] = {}  # to this process, with Numba's function
_loaded: dict[tuple[str, int], tuple[Address, object]] = {}  # by key and thread


def compiled(function: Function) -> Function:
    """Mark a function as callable from compiled code. It may not allocate."""
    return _registered(function, error_model="numpy", fastmath=False)


def vectorised(function: Function) -> Function:
    """Like `compiled`, with sums in any order. NaN and infinities keep their meaning."""
    return _registered(function, fastmath={"reassoc", "contract"})


def _registered(function: Function, **options: Any) -> Function:
    """Unlike `register_jitable`, this compiles once for callers of whatever options."""
    options |= {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(function, pipeline_class=InnerCompiler, **options)
    infer_global(function, numba.typeof(dispatcher))
    _dispatchers.append(dispatcher)
    return function


class Entry:
    """A compiled function with a C address. Its annotations give its signature."""

    def __init__(self, function: Callable[..., float]) -> None:
        self.function = function
        hints = get_type_hints(function)
        self._parameters = [kind for name, kind in hints.items() if name != "return"]

    @functools.cached_property
    def address(self) -> Address:
        def build() -> Any:
            options = {"error_model": "numpy", "_nrt": False}
            signature = numba.float64(*map(numba_type_of, self._parameters))
            return numba.cfunc(signature, pipeline_class=EntryCompiler, **options)(self.function)

        name = f"{self.function.__module__}.{self.function.__name__}"
        return address_of(name, build, allocates=False)

    @functools.cached_property
    def _callable(self) -> Callable[..., float]:
        kinds = [ctypes.c_double if kind is float else ctypes.c_int64 for kind in self._parameters]
        return ctypes.CFUNCTYPE(ctypes.c_double, *kinds)(self.address)

    def __call__(self, *arguments: Any) -> float:
        return self._callable(*(x.address if isinstance(x, Struct) else x for x in arguments))


def entry(function: Callable[..., float]) -> Entry:
    return Entry(function)


class CompileError(Exception):
    """Numba cannot compile the function."""


def cache_folder() -> Path:
    return Path(os.environ.get("MCMC_CACHE") or platformdirs.user_cache_dir("mcmc-runner"))


def address_of(identity: str, build: Callable[[], Any], *, allocates: bool = True) -> Address:
    """The address of `build()`, a Numba cfunc. `identity` must fix all that the code depends on.

    One that allocates must be a function of a frame, and may not be run by two threads at once.
    """
    key = _key(identity)
    place = key, threading.get_ident() if allocates else 0
    with _LOCK:
        if place not in _loaded:
            if key not in known_code and key not in _tied:
                _obtain(key, build, is_kept=not identity.startswith(PASSING))
            function: Any
            code, function = _tied.get(key) or (known_code[key], None)
            if code and code.failure:
                raise CompileError(code.failure)
            _loaded[place] = _load(code) if code else (function.address, function)
        return _loaded[place][0]


def is_portable(identity: str) -> bool:
    """Whether a process that is handed `known_code` can run this without compiling it."""
    return _key(identity) in known_code


def _key(identity: str) -> str:
    return hashlib.sha256(f"{_toolchain()} {identity}".encode()).hexdigest()[:40]


@functools.cache
def _toolchain() -> str:
    package = Path(__file__).parent.parent
    paths = sorted(path for pattern in COMPILED_SOURCES for path in package.glob(pattern))
    sources = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
    return f"{sources} {numba.__version__} {np.__version__} {_processor()}"


@functools.cache
def _processor() -> tuple[str, str, str]:
    return (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )


def _machine() -> Any:
    triple, name, features = _processor()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(name, features, opt=3, codemodel="jitdefault", jit=True)


def _obtain(key: str, build: Callable[[], Any], is_kept: bool) -> None:
    """Put the code in `known_code`, or in `_tied` if no other process could run it."""
    if stored := _read(key):
        known_code[key] = stored
        return
    try:
        with warnings.catch_warnings(action="ignore"), _collector_paused():
            function = build()
    except CompileError as error:
        code = MachineCode(failure=str(error))
    else:
        text = function.inspect_llvm()
        calls_python = "missing Environment" in text and any(sign in text for sign in CALLS_PYTHON)
        if calls_python or RECURSES in text:
            _tied[key] = None, function
            return
        text, symbol = reclaiming(text, function.native_name)
        code = MachineCode(symbol, _machine().emit_object(llvm.parse_assembly(text)))
        if HOLDS_ADDRESSES in text:
            _tied[key] = code, function
            return
    known_code[key] = code
    if is_kept:
        _write(key, code)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that looking for cycles slows it markedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _load(code: MachineCode) -> tuple[Address, object]:
    runtime.rtsys.initialize(registry.cpu_target.target_context)  # defines Numba's C helpers
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.image))
    engine.finalize_object()
    return engine.get_function_address(code.symbol), engine


def _read(key: str) -> MachineCode | None:
    try:
        stored = (cache_folder() / "code" / key).read_bytes()
    except OSError:
        return None
    if hashlib.sha256(stored[32:]).digest() != stored[:32]:
        return None
    return msgspec.msgpack.decode(stored[32:], type=MachineCode)


def _write(key: str, code: MachineCode) -> None:
    folder, body = cache_folder() / "code", msgspec.msgpack.encode(code)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(hashlib.sha256(body).digest() + body)
        os.replace(file.name, folder / key)
    except OSError:
        pass  # without a cache the next process compiles again
