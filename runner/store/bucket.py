"""Named objects that appear whole or not at all: the only thing that a run asks of storage."""

import abc
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from samplers.errors import RunError


class StoreError(RunError):
    """The storage failed. What it held before is intact."""


class Superseded(RunError):
    """Another coordinator has taken the run over."""

    @classmethod
    def of(cls, url: str) -> "Superseded":
        return cls(f"Another coordinator has resumed {url}, and goes on with it.")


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
    def delete(self, keys: Iterable[str]) -> None: ...

    @abc.abstractmethod
    def lease(self, token: str) -> None:
        """From now on `put_if` and `delete_if` act under this token."""

    @abc.abstractmethod
    def revoke(self, tokens: Iterable[str]) -> None:
        """Void these leases, with their writes in flight. Call it once their `check` would fail."""

    @abc.abstractmethod
    def put_if(self, objects: Mapping[str, bytes], check: Callable[[], None]) -> None:
        """Store these if `check` passes. However late, none lands on a successor's write."""

    @abc.abstractmethod
    def delete_if(self, keys: Collection[str], check: Callable[[], None]) -> None: ...

    @abc.abstractmethod
    def check_can_hold(self, names: Collection[str]) -> None:
        """Refuse storage that would silently spoil a run with arrays of these names."""

    @abc.abstractmethod
    def zarr_store(self, folder: str) -> Any:
        """For reading."""
