"""A file of data, opened through its compression, with errors that name it."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from samplers.errors import InputError

OPENERS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DAMAGED = (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


class Unpacked(NamedTuple):
    path: Path
    name: Path  # of what it holds: y.csv, for y.csv.gz
    file: Any  # binary, and seekable

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()

    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.file, encoding="utf-8-sig")

    def array(self) -> np.ndarray:
        return np.lib.format.read_array(self.file, allow_pickle=False)


def not_text(path: Path) -> InputError:
    return InputError(
        f"{path} is neither UTF-8 text nor another format that is read. Save it as UTF-8 text."
    )


@contextmanager
def unpacked(path: Path) -> Iterator[Unpacked]:
    try:
        with ExitStack() as stack:
            name, file = path, stack.enter_context(path.open("rb"))
            inner: Any = file if file.seekable() else io.BytesIO(file.read())
            if opener := OPENERS.get(path.suffix.lower()):
                name, inner = path.with_suffix(""), stack.enter_context(opener(inner))
            elif path.suffix.lower() == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(inner))
                member = _member(archive, path)
                name, inner = Path(member.filename), stack.enter_context(archive.open(member))
            yield Unpacked(path, name, inner)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise not_text(path) from None
    except DAMAGED as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"Cannot read {path}: {cause}.") from None


def _member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    files = [
        each
        for each in archive.infolist()
        if not each.is_dir() and not each.filename.startswith("__MACOSX")
    ]
    chosen = [each for each in files if each.filename.lower().endswith(".json")] or files
    if len(chosen) != 1:
        raise InputError(f"{path} must hold one file of data, and holds {len(chosen)}.")
    if chosen[0].flag_bits & 1:
        raise InputError(f"{path} needs a password. Unpack it first.")
    return chosen[0]
