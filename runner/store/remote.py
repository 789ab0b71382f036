"""A bucket in an object store, through obstore. Credentials are never stored."""

import contextlib
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import urlsplit

from obstore import exceptions
from obstore.store import from_url

from runner.store.aws import endpoint_in_environment, profile_settings
from runner.store.bucket import Bucket, StoreError
from samplers.errors import InputError

Result = TypeVar("Result")
PATIENCE = 300.0  # seconds of errors to sit out, once the store has answered at all
FIRST_PATIENCE = 4.0
REQUESTS_AT_ONCE = 16
CONFLICTS = (exceptions.AlreadyExistsError, exceptions.PreconditionError)


class RemoteBucket(Bucket):
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.password or parts.query:
            raise InputError("Give credentials in the environment, not in the run's URL.")
        if parts.scheme == "memory":
            raise InputError("A run in memory would be lost. Give a folder or an object store.")
        self.url = url.rstrip("/")
        self._store, self._patience = _store_at(self.url), FIRST_PATIENCE

    def _patiently(self, request: Callable[[], Result]) -> Result:
        # obstore's own retries leave out conditional writes and broken downloads.
        deadline, pause = time.monotonic() + self._patience, 0.1
        while True:
            try:
                result = request()
            except (*CONFLICTS, FileNotFoundError):
                self._patience = PATIENCE
                raise
            except (exceptions.BaseError, OSError) as error:
                passing = isinstance(error, exceptions.GenericError | OSError)
                if not passing or time.monotonic() > deadline:
                    cause = str(error).partition("\n")[0]
                    raise StoreError(f"The store at {self.url} failed: {cause}") from None
                time.sleep(pause := min(2 * pause, 5))
            else:
                self._patience = PATIENCE
                return result

    def get(self, key: str) -> bytes | None:
        try:
            return self._patiently(lambda: bytes(self._store.get(key).bytes()))
        except FileNotFoundError:
            return None

    def keys(self, folder: str) -> list[str]:
        listing = self._patiently(lambda: self._store.list(folder).collect())
        return sorted(item["path"] for item in listing)

    def _put(self, key: str, body: bytes, mode: Any) -> None:
        try:
            self._patiently(lambda: self._store.put(key, body, mode=mode, use_multipart=False))
        except FileNotFoundError:
            raise StoreError(f"The bucket of {self.url} does not exist. Create it.") from None

    def create(self, key: str, body: bytes) -> bytes:
        while True:
            with contextlib.suppress(*CONFLICTS):
                self._put(key, body, "create")
                return body
            if (standing := self.get(key)) is not None:
                return standing

    def put(self, key: str, body: bytes) -> None:
        self._put(key, body, "overwrite")

    def _version(self, key: str) -> Any:
        try:
            head = self._patiently(lambda: self._store.head(key))
        except FileNotFoundError:
            return "create"
        return {name: head[name] for name in ("e_tag", "version") if head[name]}

    def put_if(self, objects: Mapping[str, bytes], check: Callable[[], None]) -> None:
        def lands(key: str, version: Any) -> bool:
            with contextlib.suppress(*CONFLICTS):
                self._put(key, objects[key], version)
                return True
            return False  # a predecessor's last write, or our own whose answer was lost

        left = list(objects)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            while left:
                versions = list(threads.map(self._version, left))
                check()
                landed = threads.map(lands, left, versions)
                left = [key for key, done in zip(left, landed, strict=True) if not done]

    def delete(self, keys: Iterable[str]) -> None:
        if listed := list(keys):
            with contextlib.suppress(FileNotFoundError):
                self._patiently(lambda: self._store.delete(listed))

    def check_can_hold(self, names: Collection[str]) -> None:
        key = f".probe-{uuid.uuid4().hex}"
        self.create(key, b"first")
        standing = self.create(key, b"second")
        self.delete([key])
        if standing != b"first":
            raise InputError(
                f"The store at {self.url} ignores conditional writes, which keep two writers "
                "from overwriting each other. Upgrade it, or use another."
            )

    def lease(self, token: str) -> None:
        """Nothing to do: `check` is never stale, and each write names what it replaces."""

    def revoke(self, tokens: Iterable[str]) -> None:
        pass

    def delete_if(self, keys: Collection[str], check: Callable[[], None]) -> None:
        check()
        self.delete(keys)

    def zarr_store(self, folder: str) -> Any:
        from zarr.storage import ObjectStore

        return ObjectStore(_store_at(f"{self.url}/{folder}", retries=60), read_only=True)


def _store_at(url: str, retries: int = 1) -> Any:
    settings = profile_settings() if url.startswith(("s3://", "s3a://")) else {}
    endpoint = settings.get("endpoint") or endpoint_in_environment()
    try:
        return from_url(
            url,
            client_options={
                "allow_http": endpoint.startswith("http://"),
                "timeout": timedelta(seconds=PATIENCE),
            },
            retry_config={"max_retries": retries},
            **settings,
        )
    except (exceptions.BaseError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{url} is not a usable object-store URL: {cause}") from None
