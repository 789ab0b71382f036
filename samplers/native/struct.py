"""Records with named fields that Python and compiled code share through one pointer.

Python owns the memory, so compiled code counts no references, a kernel of any type hides behind
one C signature, and a snapshot is a plain read of the fields.
"""

import ctypes
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, dataclass_transform, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from samplers.native.generator import GeneratorType

Address = int
WORD = ir.IntType(64)


class Field(NamedTuple):
    offset: int  # in words; an array takes one for its address and one for each extent
    type: Any


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Field]) -> None:
        self.fields = fields
        super().__init__(name)


@dataclass_transform(kw_only_default=True)
class Struct:
    """Subclass with annotated fields: numbers, arrays, a Generator, Structs or lists of them."""

    numba_type: ClassVar[StructType]
    _words: ClassVar[int]
    _defaults: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        fields, offset = {}, 0
        cls._defaults = {}
        for name, annotation in cls.__annotations__.items():
            fields[name] = Field(offset, numba_type_of(annotation))
            offset += 1 + getattr(fields[name].type, "ndim", 0)
            if name in vars(cls):
                cls._defaults[name] = vars(cls)[name]
            setattr(cls, name, _accessor(name, fields[name]))
        cls.numba_type = StructType(f"{cls.__module__}.{cls.__name__}", fields)
        cls._words = offset

    def __init__(self, **fields: Any) -> None:
        self._integers = (ctypes.c_int64 * self._words)()
        self._floats = (ctypes.c_double * self._words).from_buffer(self._integers)
        self._held: dict[str, Any] = {}
        self.address: Address = ctypes.addressof(self._integers)
        given = self._defaults | fields
        for name in self.numba_type.fields:
            setattr(self, name, given[name])

    def keep(self, other: "Struct") -> None:
        """Keep alive a Struct that this one knows only by its address."""
        self._held["kept"] = other


def numba_type_of(annotation: Any) -> Any:
    scalars = {float: types.float64, int: types.int64, bool: types.boolean}
    if annotation in scalars:
        return scalars[annotation]
    if annotation is np.random.Generator:
        return GeneratorType()
    if get_origin(annotation) is list:
        return types.Array(get_args(annotation)[0].numba_type, 1, "C")
    if hasattr(annotation, "__metadata__"):
        dtype, dimensions = annotation.__metadata__
        return types.Array(getattr(types, dtype.__name__), dimensions, "C")
    return annotation.numba_type


def _accessor(name: str, field: Field) -> property:
    at, kind = field

    def write_float(self: Struct, value: float) -> None:
        self._floats[at] = value

    def write_integer(self: Struct, value: int) -> None:
        self._integers[at] = int(value)

    def write_reference(self: Struct, value: Any) -> None:
        if isinstance(kind, GeneratorType):
            self._integers[at] = value.bit_generator.ctypes.bit_generator.value
        elif isinstance(kind, StructType):
            self._integers[at] = value.address
        else:
            if isinstance(kind.dtype, StructType):
                array = np.array([item.address for item in value], dtype=np.int64)
            else:
                value = array = np.array(value, dtype=kind.dtype.name, order="C", copy=None)
            self._held[f"{name} memory"] = array
            self._integers[at : at + 1 + kind.ndim] = [array.ctypes.data, *array.shape]
        self._held[name] = value

    if kind == types.float64:
        return property(lambda self: self._floats[at], write_float)
    if kind in (types.int64, types.boolean):
        return property(lambda self: self._integers[at], write_integer)
    return property(lambda self: self._held[name], write_reference)


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, WORD)


@infer_getattr
class _StructAttributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return kind.fields[name].type if name in kind.fields else None


def _slot(builder: Any, address: Any, offset: int, holds: Any = WORD) -> Any:
    words = builder.inttoptr(address, WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [WORD(offset)]), holds.as_pointer())


def _borrowed_array(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    element = context.get_data_type(kind.dtype)
    strides = [WORD(context.get_abi_sizeof(element))]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(address, element.as_pointer())
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, kind: StructType, address: Any, name: str) -> Any:
    at, field = kind.fields[name]
    if isinstance(field, types.Array):
        data, *shape = (
            builder.load(_slot(builder, address, at + i)) for i in range(field.ndim + 1)
        )
        return _borrowed_array(context, builder, field, data, shape)
    return context.unpack_value(
        builder, field, _slot(builder, address, at, context.get_data_type(field))
    )


@lower_setattr_generic(StructType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    at, field = signature.args[0].fields[name]
    value = context.cast(builder, arguments[1], signature.args[1], field)
    slot = _slot(builder, arguments[0], at, context.get_data_type(field))
    context.pack_value(builder, field, value, slot)


def _caller(returns: Any) -> Any:
    @intrinsic
    def caller(_typing: Any, address: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            passed = cgutils.unpack_tuple(builder, values[1])
            kinds = [value.type for value in passed]
            function = ir.FunctionType(context.get_value_type(returns), kinds)
            return builder.call(builder.inttoptr(values[0], function.as_pointer()), passed)

        return returns(address, types.StarArgTuple.from_types(arguments)), generate

    return caller


call: Callable[..., float] = _caller(types.float64)
"""In compiled code, `call(address, *arguments)` calls a C function that returns a double."""
call_for_status: Callable[..., int] = _caller(types.int32)
call_for_word: Callable[..., int] = _caller(types.int64)


def array_reader(example: np.ndarray[Any, Any]) -> Any:
    """A compiled function from an address to a read-only array of the example's type and shape."""
    dtype = from_dtype(example.dtype)
    kind, shape = types.Array(dtype, example.ndim, "C", readonly=True), example.shape

    @intrinsic
    def read(_typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return _borrowed_array(context, builder, kind, values[0], [WORD(n) for n in shape])

        return kind(address), generate

    return read
