"""A user's files, with errors that name them."""

import contextlib
import os
import tomllib
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from samplers.errors import InputError, RunError

TOO_DEEP = "is nested too deeply: the limit is a few hundred levels."


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} {TOO_DEEP}") from None


def check_free(target: Path, overwrite: bool) -> None:
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists. Choose another name, or pass --overwrite.")


@contextlib.contextmanager
def written_aside(target: Path) -> Iterator[Path]:
    """A path to write to, which takes the target's place only once it is whole."""
    aside = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield aside
        aside.replace(target)
    except OSError as error:
        raise RunError(f"Cannot write {target}: {os.strerror(error.errno or 5)}.") from None
    finally:
        with contextlib.suppress(OSError):
            aside.unlink()
