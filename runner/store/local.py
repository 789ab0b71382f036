"""A bucket in a folder. Each file is written aside, synced, and then linked or renamed.

A lease is a folder through which its holder's files pass. Once a successor has removed it, the file
server itself refuses the holder's writes, whatever that machine still has in its caches.
"""

import contextlib
import errno
import os
import shutil
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from runner.store.bucket import Bucket, StoreError, Superseded
from samplers.errors import InputError

STAGING = ".staging"
SYNCS_AT_ONCE = 8
GONE = (errno.ENOENT, errno.ESTALE)
CACHE_LIFE = 120.0  # seconds: twice as long as NFS caches a folder by default


class _Taken(Exception):
    """Another writer created the key first."""


class LocalBucket(Bucket):
    def __init__(self, folder: str) -> None:
        self.root = Path(folder).expanduser().absolute()
        self.url = str(self.root)
        self._lease = self.root / STAGING

    def get(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise StoreError(f"Cannot read {self.root / key}: {error.strerror}.") from None

    def keys(self, folder: str) -> list[str]:
        walk = os.walk(self.root / folder)
        skip = len(self.url) + 1
        return sorted(f"{parent[skip:]}/{name}" for parent, _, names in walk for name in names)

    def create(self, key: str, body: bytes) -> bytes:
        for _ in self._while_cached():
            with contextlib.suppress(_Taken):
                self._land(key, body, self._link)
                return body
            if (standing := self.get(key)) is not None:
                return standing
        raise AssertionError

    def _while_cached(self) -> Iterator[None]:
        """Turns to try again, while this machine's view of a folder may be out of date."""
        deadline = time.monotonic() + CACHE_LIFE
        while time.monotonic() < deadline:
            yield
            time.sleep(0.05)
        raise StoreError(f"{self.root} holds files that can be neither read nor replaced.")

    def _link(self, staged: Path, target: Path) -> None:
        try:
            os.link(staged, target)
        except FileExistsError:
            raise _Taken from None
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                raise
            raise InputError(
                f"The file system of {self.root} has no hard links, which keep two writers "
                "from overwriting each other. Put the run on another file system."
            ) from None

    def put(self, key: str, body: bytes) -> None:
        self._land(key, body, os.replace)

    def _land(self, key: str, body: bytes, move: Callable[[Path, Path], None]) -> None:
        """`revoke` sweeps away what killed writers staged, so a live one may have to try again."""
        with self._writing():
            while True:
                _make_folder(self.root / STAGING)
                with self._staged({key: body}, self.root / STAGING) as staged:
                    try:
                        return move(staged[key], self.root / key)
                    except FileNotFoundError:
                        if staged[key].exists():
                            raise

    def delete(self, keys: Iterable[str]) -> None:
        with self._writing():
            for key in keys:
                (self.root / key).unlink(missing_ok=True)

    def lease(self, token: str) -> None:
        self._lease = self.root / STAGING / token
        with self._writing():
            _make_folder(self._lease)

    def revoke(self, tokens: Iterable[str]) -> None:
        staging = self.root / STAGING
        with self._writing():
            for token in tokens:
                for _ in self._while_cached():
                    if _is_removed(staging / token):
                        break
            self.delete(f"{STAGING}/{path.name}" for path in staging.iterdir() if path.is_file())

    def put_if(self, objects: Mapping[str, bytes], check: Callable[[], None]) -> None:
        with self._under_lease(), self._staged(objects, self._lease) as staged:
            check()
            for key, path in staged.items():
                os.replace(path, self.root / key)

    def delete_if(self, keys: Collection[str], check: Callable[[], None]) -> None:
        check()
        with self._under_lease():
            for key in keys:
                if (self.root / key).exists():
                    os.replace(self.root / key, removed := self._lease / uuid.uuid4().hex)
                    removed.unlink()

    @contextlib.contextmanager
    def _under_lease(self) -> Iterator[None]:
        with self._writing():
            try:
                yield
            except OSError as error:
                if error.errno not in GONE:
                    raise
                raise Superseded.of(self.url) from None

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"Cannot write to {self.root}: {error.strerror}.") from None

    def check_can_hold(self, names: Collection[str]) -> None:
        folded = Counter(name.casefold() for name in names)
        alike = [name for name in names if folded[name.casefold()] > 1]
        if alike and _ignores_case(next(p for p in (self.root, *self.root.parents) if p.is_dir())):
            raise InputError(
                f"The names {', '.join(alike)} differ only in case, which the file system of "
                f"{self.root} ignores. Rename one."
            )

    def zarr_store(self, folder: str) -> Any:
        from zarr.storage import LocalStore

        return LocalStore(self.root / folder, read_only=True)

    @contextlib.contextmanager
    def _staged(self, objects: Mapping[str, bytes], aside: Path) -> Iterator[dict[str, Path]]:
        staged = {key: aside / uuid.uuid4().hex for key in objects}
        folders = {(self.root / key).parent for key in objects}
        try:
            with ThreadPoolExecutor(SYNCS_AT_ONCE) as threads:
                each = threads.map if len(objects) > 1 else map
                list(each(_write, staged.values(), objects.values()))
                changed = folders.union(*map(_make_folder, folders))
                yield staged
                list(each(_sync, changed))
        finally:
            for path in staged.values():
                with contextlib.suppress(OSError):
                    path.unlink()


def _is_removed(folder: Path) -> bool:
    """It is not, while it has files that are too new to be listed."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (*GONE, errno.ENOTEMPTY, errno.EEXIST):
            raise
        return error.errno in GONE
    return True


def _ignores_case(folder: Path) -> bool:
    with contextlib.suppress(OSError), tempfile.NamedTemporaryFile(dir=folder) as probe:
        return (folder / Path(probe.name).name.upper()).exists()
    return False


def _make_folder(folder: Path) -> list[Path]:
    """Returns the folders that gained an entry."""
    if folder.is_dir():
        return []
    changed = _make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    return [*changed, folder.parent]


def _write(path: Path, body: bytes) -> None:
    with path.open("wb") as file:
        file.write(body)
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
