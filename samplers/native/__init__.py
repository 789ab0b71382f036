"""Everything that knows about machine code: pointers, compilation and its cache."""

from samplers.native.build import Entry, compiled, entry
from samplers.native.struct import Address, Struct, call

__all__ = ["Address", "Entry", "Struct", "call", "compiled", "entry"]
