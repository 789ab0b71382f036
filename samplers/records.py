"""Records of numbers and arrays as bytes: MessagePack, with each array in NumPy's .npy format."""

import io
from typing import Any, TypeVar

import msgspec
import numpy as np

Record = TypeVar("Record")


def _encode_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    buffer = io.BytesIO()
    np.save(buffer, value, allow_pickle=False)
    return buffer.getvalue()


def _decode_array(_kind: Any, stored: bytes) -> Any:
    return np.load(io.BytesIO(stored), allow_pickle=False)


def encode(record: Any) -> bytes:
    return msgspec.msgpack.encode(record, enc_hook=_encode_array)


def decode(stored: bytes, kind: type[Record]) -> Record:
    return msgspec.msgpack.decode(stored, type=kind, dec_hook=_decode_array)
