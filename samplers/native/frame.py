"""The one calling convention for users' functions: values in, a flat list of numbers out."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from samplers.arrays import Indices, Vector
from samplers.native.struct import Struct

RAISED = -1  # the compiled function raised: ask Python
UNDEFINED = -2  # an arithmetic or domain error
FAILED = -3  # any other exception


class Addresses(Struct):
    """Of the data arrays that one function reads."""

    arrays: Indices


class Frame(Struct):
    values: Vector  # the parameters, on their natural scale
    supplied: Vector  # what a move passes in: a component, `u`
    results: Vector
    data: Addresses
    rng: np.random.Generator
    count: int = 0  # how many results there are, or one of the codes above


def put(results: Vector, at: int, value: Any) -> int:
    """Write nested tuples, arrays and numbers from `at` on, and return where they end."""
    if isinstance(value, float):
        results[at] = value
        return at + 1
    if isinstance(value, tuple | list):
        for item in value:
            at = put(results, at, item)
        return at
    if value is None:
        return at
    flat = numbers(value).ravel()
    if at + flat.size <= results.size:
        results[at : at + flat.size] = flat
    return at + flat.size


def numbers(value: Any) -> np.ndarray[Any, Any]:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"it returned {value!r:.60} where numbers are needed")
    return array


def total(value: Any) -> Any:
    """A log-density that may come as one term an observation."""
    if isinstance(value, tuple):
        raise TypeError("it returned a tuple where a number or an array is needed")
    return value if isinstance(value, float) else float(numbers(value).sum())


def single(value: Any) -> Any:
    """A log-density that must be one number."""
    if not isinstance(value, float) and numbers(value).size != 1:
        raise TypeError(f"it returned {np.size(value)} numbers; sum them to one")
    return total(value)


@overload(put, strict=False)
def _put(results: Any, at: Any, value: Any) -> Any:
    def number(results: Any, at: Any, value: Any) -> Any:
        if at < results.size:
            results[at] = value
        return at + 1

    def many(results: Any, at: Any, value: Any) -> Any:
        for item in value.flat:
            at = put(results, at, item)
        return at

    def optional(results: Any, at: Any, value: Any) -> Any:
        return at if value is None else put(results, at, _present(value))

    if isinstance(value, types.Number | types.Boolean):
        return number
    if isinstance(value, types.Array):
        return many
    if isinstance(value, types.Optional):
        return optional
    if isinstance(value, types.BaseTuple) and len(value):
        return lambda results, at, value: put(results, put(results, at, value[0]), value[1:])
    if isinstance(value, types.BaseTuple | types.NoneType):
        return lambda results, at, value: at
    return None


@intrinsic
def _present(_typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        inner = context.cast(builder, values[0], value, value.type)
        context.nrt.incref(builder, value.type, inner)
        return inner

    return value.type(value), generate


@overload(total, strict=False)
def _total(value: Any) -> Any:
    if isinstance(value, types.Array):
        return lambda value: value.sum()
    return (lambda value: value) if isinstance(value, types.Float | types.Integer) else None


@overload(single, strict=False)
def _single(value: Any) -> Any:
    def only(value: Any) -> Any:
        if value.size != 1:
            raise TypeError
        return total(value)

    return only if isinstance(value, types.Array) else lambda value: total(value)
