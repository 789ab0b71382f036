"""The model's source and the data that it uses, as one object kept with the run."""

import ast
import hashlib
import io
import math
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from runner.inputs.source import Source
from runner.store.bucket import StoreError
from runner.store.run import Run
from samplers.model.scope import frozen


class Origin(msgspec.Struct, frozen=True):
    source: Source | None  # without its files; None for a Python object
    data_file: str = ""
    data_digest: str = ""
    unstored: list[str] = []  # data that only a pickle could hold
    literals: dict[str, str] = {}  # lists, tuples and dicts of plain values, as Python writes them


class Bundle(NamedTuple):
    origin: Origin
    source: Source | None
    data: dict[str, Any]

    def edited(self) -> list[str]:
        """The files that differ now from what the run keeps."""
        changed = digest_of(self.origin.data_file) not in ("", self.origin.data_digest)
        files = self.source.edited() if self.source else []
        return [*files, self.origin.data_file] if changed else files


def digest_of(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _key(body: bytes) -> str:
    return f"inputs-{hashlib.sha256(body).hexdigest()[:16]}.zip"


def digest_in(key: str) -> str:
    return key.removeprefix("inputs-").removesuffix(".zip")


def _is_array(value: Any) -> bool:
    plain = type(value) in (np.ndarray, int, float, bool, str) or isinstance(value, np.generic)
    return plain and not np.asarray(value).dtype.hasobject


def _is_literal(value: Any) -> bool:
    """Whether its `repr` gives it back, in value and in type."""
    if type(value) is dict:
        return _is_literal(list(value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_literal, value))
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (int, bool, str)


def pack(source: Source | None, data: Mapping[str, Any], data_file: str) -> tuple[str, bytes]:
    """The key and the body."""
    arrays = {name: value for name, value in data.items() if _is_array(value)}
    literals = {n: repr(v) for n, v in data.items() if n not in arrays and _is_literal(v)}
    unstored = [name for name in data if name not in arrays and name not in literals]
    bare = msgspec.structs.replace(source, files={}) if source else None
    origin = Origin(bare, data_file, digest_of(data_file), unstored, literals)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("origin.json"), msgspec.json.encode(origin))
        for name, text in source.files.items() if source else ():
            archive.writestr(zipfile.ZipInfo(f"model/{name}"), text)
        for name in sorted(arrays):
            with archive.open(zipfile.ZipInfo(f"data/{name}.npy"), "w", force_zip64=True) as file:
                np.save(file, data[name], allow_pickle=False)
    body = buffer.getvalue()
    return _key(body), body


def unpack(run: Run, key: str) -> Bundle:
    body = run.bucket.get(key) or b""
    if _key(body) != key:
        raise StoreError(
            f"{run.url}/{key} is missing or damaged. Pass the model and data with --model and "
            "--data."
        )
    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        origin = msgspec.json.decode(archive.read("origin.json"), type=Origin)
        files, data = {}, {n: ast.literal_eval(text) for n, text in origin.literals.items()}
        for path in archive.namelist():
            folder, _, name = path.partition("/")
            if folder == "model":
                files[name] = archive.read(path)
            elif folder == "data":
                array = np.load(archive.open(path), allow_pickle=False)
                data[name.removesuffix(".npy")] = frozen(array) if array.ndim else array.item()
    source = msgspec.structs.replace(origin.source, files=files) if origin.source else None
    return Bundle(origin, source, data)
