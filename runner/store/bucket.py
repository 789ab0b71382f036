"""Named objects that appear whole or not at all: the only thing that a run asks of storage."""

import abc
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Protocol

from samplers.errors import InputError, RunError


class Opened(Protocol):
    """A tree that `runner.load` gave. It knows where its run is."""

    @property
    def attrs(self) -> Mapping[Any, Any]: ...


Location = str | os.PathLike[str] | Opened


class StoreError(RunError):
    """The storage failed. What it held before is intact."""


class Superseded(RunError):
    """Another coordinator has taken the run over."""


class Bucket(abc.ABC):
    url: str

    @abc.abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abc.abstractmethod
    def keys(self, folder: str) -> list[str]:
        """Those anywhere below the folder, sorted."""

    @abc.abstractmethod
    def create(self, key: str, body: bytes) -> bytes:
        """Store the body unless the key is taken. Returns what stands there."""

    @abc.abstractmethod
    def put(self, key: str, body: bytes) -> None: ...

    @abc.abstractmethod
    def put_if(self, objects: Mapping[str, bytes], check: Callable[[], None]) -> None:
        """Store these if `check` passes. However late, none lands on a successor's write."""

    @abc.abstractmethod
    def delete(self, keys: Iterable[str]) -> None: ...

    @abc.abstractmethod
    def check_can_hold(self, names: Collection[str]) -> None:
        """Refuse storage that would silently spoil a run with arrays of these names."""

    @abc.abstractmethod
    def fence(self) -> None:
        """Void a predecessor's writes in flight. Call it once its `check` would fail."""

    @abc.abstractmethod
    def zarr_store(self, folder: str) -> Any:
        """For reading."""


def bucket_at(location: Location) -> Bucket:
    place = getattr(location, "attrs", {}).get("run", location)
    if not isinstance(place, str | os.PathLike):
        raise InputError(f"A run is a path, a URL or a tree of ours, not a {type(place).__name__}.")
    text = os.fspath(place)
    if "://" in text.removeprefix("file://"):
        from runner.store.remote import RemoteBucket

        return RemoteBucket(text)
    from runner.store.local import LocalBucket

    return LocalBucket(text.removeprefix("file://"))
