"""Changes to trace.zarr, made in memory and published so that a reader never sees half of one.

Chunks go first, then each node's metadata, and last the root with all the metadata consolidated.
A chunk is only ever replaced by one that extends it, so an older root still reads right.
"""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import zarr
from zarr.buffer.cpu import Buffer
from zarr.codecs import BloscCodec, Crc32cCodec

from runner.store.run import ROOT_COPY, TRACE, Run
from samplers.arrays import Array
from samplers.model.labels import typed_labels
from samplers.model.variable import Variable

METADATA = "zarr.json"
DATE_TYPE = "date_type"  # an attribute of dates: their unit and time zone, as pandas names them
CODECS = (BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"), Crc32cCodec())
CHUNK_VALUES = 1 << 17


def chunk_shape(shape: Sequence[int], values: int) -> tuple[int, ...]:
    """At most this many values, whole along the last axes first."""
    chunks: list[int] = []
    for extent in reversed(shape):
        chunks.insert(0, max(min(extent, values), 1))
        values //= chunks[0]
    return tuple(chunks)


class Stage:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._files: dict[str, Any] = {}
        self._store = zarr.storage.MemoryStore(self._files)
        root = json.loads(run.trace_root() or "{}")
        self.attributes: dict[str, Any] = root.get("attributes", {})
        for path, node in root.get("consolidated_metadata", {}).get("metadata", {}).items():
            node.pop("consolidated_metadata", None)
            self._files[f"{path}/{METADATA}"] = Buffer.from_bytes(json.dumps(node).encode())
        self._written: dict[str, bytes] = {}
        self._removed: list[str] = []

    def __contains__(self, path: str) -> bool:
        return f"{path}/{METADATA}" in self._files

    def group(self, name: str, **attributes: Any) -> None:
        zarr.open_group(self._store, path=name, mode="a").update_attributes(attributes)

    def array(
        self,
        path: str,
        shape: Sequence[int],
        chunks: Sequence[int],
        dtype: Any,
        dims: Iterable[str],
    ) -> Any:
        """Define an array, or give it a new length. Write whole chunks to it."""
        self._files.pop(f"{path}/{METADATA}", None)
        return zarr.create_array(
            self._store,
            name=path,
            shape=tuple(shape),
            chunks=tuple(chunks),
            dtype=dtype,
            compressors=CODECS,
            fill_value=np.nan if dtype is float else None,
            dimension_names=list(dims),
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},  # so a missing chunk is known to be lost
        )

    def constant(self, path: str, value: Any, dims: Iterable[str], **attributes: Any) -> None:
        """An array that never changes."""
        if path in self:
            return
        data: Array = np.asarray(value)
        if data.dtype.kind in "Mm":
            import xarray

            encoded = xarray.conventions.encode_cf_variable(xarray.Variable("flat", data.ravel()))
            data, attributes = encoded.values.reshape(data.shape), attributes | encoded.attrs
        dtype = data.dtype if data.dtype.kind in "fiub" else str
        array = self.array(path, data.shape, chunk_shape(data.shape, CHUNK_VALUES), dtype, dims)
        array[...] = data.astype(dtype)
        if attributes:
            array.update_attributes(attributes)

    def coordinates(self, group: str, variable: Variable) -> None:
        for dim, plain in variable.coords.items():
            if f"{group}/{dim}" not in self:
                kind = variable.coord_types.get(dim, "")
                attributes = {DATE_TYPE: kind} if kind.startswith("datetime") else {}
                self.constant(f"{group}/{dim}", typed_labels(plain, kind), [dim], **attributes)

    def remove(self, group: str) -> None:
        if group in self:
            self._removed += self.run.bucket.keys(f"{TRACE}/{group}")
        for name in [name for name in self._files if name.startswith(f"{group}/")]:
            del self._files[name]

    def flush(self) -> None:
        """Store the chunks written so far. No reader is led to them until `publish`."""
        chunks = [name for name in self._files if not name.endswith(METADATA)]
        self._put({name: self._files.pop(name).to_bytes() for name in chunks})

    def publish(self) -> None:
        self.flush()
        self._files.pop(METADATA, None)
        zarr.create_group(self._store, attributes=self.attributes)
        with warnings.catch_warnings(action="ignore"):  # that the specification lacks it
            zarr.consolidate_metadata(self._store)
        nodes = {name: content.to_bytes() for name, content in self._files.items()}
        root = nodes.pop(METADATA)
        del self._files[METADATA]  # or Zarr would look nodes up in it
        self._put({name: body for name, body in nodes.items() if self._written.get(name) != body})
        self.run.put_ours({ROOT_COPY: root, f"{TRACE}/{METADATA}": root})
        self._written = nodes
        if self._removed:
            self.run.bucket.delete_if(self._removed, self.run.check_ours)
        self._removed = []

    def _put(self, files: Mapping[str, bytes]) -> None:
        objects = {f"{TRACE}/{name}": body for name, body in files.items()}
        self._removed = [key for key in self._removed if key not in objects]
        self.run.put_ours(objects)
