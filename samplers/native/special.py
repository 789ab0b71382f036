"""`scipy.special` in compiled code, through SciPy's own C functions."""

import functools
import re
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba import types
from numba.extending import get_cython_function_address, overload

# How Cython names the all-double version of a function, and its last, unused argument.
EXPORTED = re.compile(r"(?:__pyx_fuse(?:_\d)+)?(\w+)")
REAL = re.compile(r'"double \(((?:double, )+)int __pyx_skip_dispatch\)"')


@functools.cache
def teach_numba() -> None:
    """Every function from real numbers to one real number, and `logsumexp`."""
    from scipy import special
    from scipy.special import cython_special

    for exported, capsule in cython_special.__pyx_capi__.items():
        name, signature = EXPORTED.fullmatch(exported), REAL.search(repr(capsule))
        ufunc = getattr(special, name[1], None) if name and signature else None
        if isinstance(ufunc, np.ufunc) and ufunc.nin <= 3:
            symbol = f"scipy_special_{ufunc.__name__}"
            address = get_cython_function_address(cython_special.__name__, exported)
            llvmlite.binding.add_symbol(symbol, address)
            _define(ufunc, symbol)
    overload(special.logsumexp, strict=False)(_logsumexp)


def _define(ufunc: np.ufunc, symbol: str) -> None:
    c = types.ExternalFunction(symbol, types.float64(*[types.float64] * ufunc.nin, types.intc))
    scalars = (lambda x: c(x, 0), lambda x, y: c(x, y, 0), lambda x, y, z: c(x, y, z, 0))

    @overload(ufunc, strict=False)
    def select(*arguments: Any) -> Any:
        scalar = scalars[ufunc.nin - 1]
        if not any(isinstance(argument, types.Array) for argument in arguments):
            return scalar
        each = numba.vectorize(scalar)
        return lambda *arguments: each(*arguments)


def _logsumexp(a: Any, axis: Any = None) -> Any:
    def whole(a: Any, axis: Any = None) -> Any:
        terms = np.asarray(a)
        top = terms.max()
        return top + np.log(np.exp(terms - top).sum()) if np.isfinite(top) else top

    def along(a: Any, axis: Any = None) -> Any:
        return np.array([of_all(row) for row in (a.T if axis % 2 == 0 else a)])

    of_all = numba.njit(whole, error_model="numpy")
    if axis is None or isinstance(axis, types.NoneType | types.Omitted):
        return whole
    return along if getattr(a, "ndim", 0) == 2 else None
