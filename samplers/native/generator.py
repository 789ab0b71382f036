"""NumPy's Generator in compiled code, through NumPy's own C distributions.

The stream is the very one that Python sees, nothing needs compiling, and array arguments
broadcast, which Numba's own Generator lacks and most Gibbs conditionals need.
"""

import ctypes
from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload_method, register_model

# method: (its parameters, what NumPy demands of them, the C call where it differs)
CONTINUOUS = {
    "random": ("", "True"),
    "standard_normal": ("", "True"),
    "standard_exponential": ("", "True"),
    "standard_cauchy": ("", "True"),
    "standard_gamma": ("shape", "shape >= 0"),
    "standard_t": ("df", "df > 0"),
    "normal": ("loc=0.0, scale=1.0", "scale >= 0"),
    "lognormal": ("mean=0.0, sigma=1.0", "sigma >= 0"),
    "laplace": ("loc=0.0, scale=1.0", "scale >= 0"),
    "logistic": ("loc=0.0, scale=1.0", "scale >= 0"),
    "gumbel": ("loc=0.0, scale=1.0", "scale >= 0"),
    "exponential": ("scale=1.0", "scale >= 0"),
    "gamma": ("shape, scale=1.0", "shape >= 0 and scale >= 0"),
    "beta": ("a, b", "a > 0 and b > 0"),
    "chisquare": ("df", "df > 0"),
    "wald": ("mean, scale", "mean > 0 and scale > 0"),
    "uniform": ("low=0.0, high=1.0", "low <= high", "draw(rng, low, high - low)"),
}
DISCRETE = {
    "poisson": ("lam=1.0", "0 <= lam < 1e18"),
    "geometric": ("p", "0 < p <= 1"),
    "negative_binomial": ("n, p", "n > 0 and 0 < p <= 1"),
}
_LIBRARY = ctypes.CDLL(np.random._generator.__file__)


class GeneratorType(types.Type):
    """The address of a Generator's `bitgen_t`."""

    def __init__(self) -> None:
        super().__init__("Generator")


@register_model(GeneratorType)
class _GeneratorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: GeneratorType) -> None:
        super().__init__(manager, kind, ir.IntType(64))


def _c_function(symbol: str, returns: Any, *arguments: Any) -> Any:
    address = ctypes.cast(getattr(_LIBRARY, symbol), ctypes.c_void_p).value
    llvmlite.binding.add_symbol(symbol, address)
    return types.ExternalFunction(symbol, returns(GeneratorType(), *arguments))


_METHOD = """
def select(rng, {signature}size=None):
    def one(rng, {signature}size=None):
        if not ({valid}):
            raise ValueError
        return {expression}

    def broadcast(rng, {signature}size=None):
        out = np.empty(np.broadcast_shapes({shapes}), dtype)
        {fill}

    def sized(rng, {signature}size=None):
        out = np.empty(size, dtype)
        {fill}

    if not (size is None or isinstance(size, (types.NoneType, types.Omitted))):
        return sized
    return broadcast if any(isinstance(x, types.Array) for x in [{names}]) else one
"""


def _define(
    method: str, draw: Any, dtype: type, parameters: str, valid: str, expression: str = ""
) -> None:
    """Overloads must spell their keywords out, hence the template."""
    names = [parameter.split("=")[0] for parameter in parameters.split(", ") if parameter]
    fill = [f"{name}_all = np.broadcast_to({name}, out.shape)" for name in names]
    elements = ", ".join(f"{name}_all[at]" for name in names)
    fill += [f"for at in np.ndindex(out.shape): out[at] = rng.{method}({elements})", "return out"]
    source = _METHOD.format(
        signature=f"{parameters}, " if parameters else "",
        valid=valid,
        names=", ".join(names),
        expression=expression or f"draw(rng, {', '.join(names)})",
        shapes=", ".join(f"np.shape({name})" for name in names),
        fill="\n        ".join(fill),
    )
    scope = {"np": np, "types": types, "draw": draw, "dtype": dtype, "__name__": __name__}
    exec(source, scope)
    overload_method(GeneratorType, method)(scope["select"])


for _table, _returns, _dtype in (
    (CONTINUOUS, types.float64, np.float64),
    (DISCRETE, types.int64, np.int64),
):
    for _method, _row in _table.items():
        _symbol = "random_standard_uniform" if _method == "random" else f"random_{_method}"
        _doubles = [types.float64] * (_row[0].count(",") + 1 if _row[0] else 0)
        _define(_method, _c_function(_symbol, _returns, *_doubles), _dtype, *_row)

_bounded = _c_function("random_bounded_uint64", types.int64, *[types.int64] * 4)
_binomial = _c_function("random_binomial", types.int64, types.float64, types.int64, types.int64)


@intrinsic
def _binomial_workspace(_typing: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        block = ir.ArrayType(ir.IntType(64), 32)  # room for NumPy's binomial_t
        with builder.goto_entry_block():
            slot = builder.alloca(block)
        builder.store(block(None), slot)
        return builder.ptrtoint(slot, ir.IntType(64))

    return types.int64(), generate


@overload_method(GeneratorType, "_binomial", strict=False)
def _one_binomial(rng: Any, n: Any, p: Any) -> Any:
    return lambda rng, n, p: _binomial(rng, p, n, _binomial_workspace())


@overload_method(GeneratorType, "_between", strict=False)
def _one_integer(rng: Any, low: Any, high: Any) -> Any:
    return lambda rng, low, high: _bounded(rng, low, high - low - 1, 0, 0)


_define("binomial", None, np.int64, "n, p", "n >= 0 and 0 <= p <= 1", "rng._binomial(n, p)")
_define("_integers", None, np.int64, "low, high", "low < high", "rng._between(low, high)")


@overload_method(GeneratorType, "integers", strict=False)
def _integers(rng: Any, low: Any, high: Any = None, size: Any = None) -> Any:
    if high is None or isinstance(high, types.NoneType | types.Omitted):
        return lambda rng, low, high=None, size=None: rng._integers(0, low, size)
    return lambda rng, low, high=None, size=None: rng._integers(low, high, size)


@overload_method(GeneratorType, "dirichlet", strict=False)
def _dirichlet(rng: Any, alpha: Any) -> Any:
    def draw(rng: Any, alpha: Any) -> Any:
        shapes = np.asarray(alpha)
        if shapes.max() < 0.1:  # NumPy breaks sticks here; raising hands the call to Python
            raise ValueError
        gammas = rng.standard_gamma(shapes)
        return gammas / gammas.sum()

    return draw


@overload_method(GeneratorType, "choice", strict=False)
def _choice(rng: Any, a: Any, p: Any = None) -> Any:
    def weighted(rng: Any, a: Any, p: Any = None) -> Any:
        cumulative = np.cumsum(np.asarray(p))
        if cumulative.size != a or not abs(cumulative[-1] - 1) < 1e-8:
            raise ValueError
        return np.searchsorted(cumulative / cumulative[-1], rng.random(), side="right")

    if not isinstance(a, types.Integer):
        return lambda rng, a, p=None: a[rng.choice(len(a), p)]
    if p is None or isinstance(p, types.NoneType | types.Omitted):
        return lambda rng, a, p=None: rng.integers(a)
    return weighted
