"""From the ways of naming a run to its bucket."""

import os
from collections.abc import Mapping
from typing import Any, Protocol

from runner.store.bucket import Bucket
from runner.store.local import LocalBucket
from samplers.errors import InputError


class Opened(Protocol):
    """A tree that `runner.load` gave. It knows where its run is."""

    @property
    def attrs(self) -> Mapping[Any, Any]: ...


Location = str | os.PathLike[str] | Opened


def bucket_at(location: Location) -> Bucket:
    place = getattr(location, "attrs", {}).get("run", location)
    if not isinstance(place, str | os.PathLike):
        raise InputError(f"A run is a path, a URL or a tree of ours, not a {type(place).__name__}.")
    text = os.fspath(place).removeprefix("file://")
    if "://" not in text:
        return LocalBucket(text)
    from runner.store.remote import RemoteBucket

    return RemoteBucket(text)
