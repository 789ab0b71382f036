"""A bucket in a folder. Each file is written aside, synced, and then linked or renamed."""

import contextlib
import errno
import os
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from runner.store.bucket import Bucket, StoreError
from samplers.errors import InputError

STAGING = ".staging"
SYNCS_AT_ONCE = 8


class _Taken(Exception):
    """Another writer created the key first."""


class LocalBucket(Bucket):
    def __init__(self, folder: str) -> None:
        self.root = Path(folder).expanduser().absolute()
        self.url = str(self.root)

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
        try:
            self._land({key: body}, lambda: None, self._link)
        except _Taken:
            return self.get(key) or body
        return body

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
        self.put_if({key: body}, lambda: None)

    def put_if(self, objects: Mapping[str, bytes], check: Callable[[], None]) -> None:
        self._land(objects, check, os.replace)

    def _land(
        self,
        objects: Mapping[str, bytes],
        check: Callable[[], None],
        move: Callable[[Path, Path], None],
    ) -> None:
        """A fence sweeps away everybody's staged files. Whoever passes `check` stages again."""
        left = dict(objects)
        while left:
            with self._staged(left) as staged:
                check()
                for key, path in staged.items():
                    try:
                        move(path, self.root / key)
                    except FileNotFoundError:
                        if path.exists():
                            raise
                        break
                    del left[key]

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.root / key).unlink(missing_ok=True)

    def check_can_hold(self, names: Collection[str]) -> None:
        folded = Counter(name.casefold() for name in names)
        alike = [name for name in names if folded[name.casefold()] > 1]
        if alike and _ignores_case(next(p for p in (self.root, *self.root.parents) if p.is_dir())):
            raise InputError(
                f"The names {', '.join(alike)} differ only in case, which the file system of "
                f"{self.root} ignores. Rename one."
            )

    def fence(self) -> None:
        self.delete(self.keys(STAGING))

    def zarr_store(self, folder: str) -> Any:
        from zarr.storage import LocalStore

        return LocalStore(self.root / folder, read_only=True)

    @contextlib.contextmanager
    def _staged(self, objects: Mapping[str, bytes]) -> Iterator[dict[str, Path]]:
        staged = {key: self.root / STAGING / uuid.uuid4().hex for key in objects}
        folders = {(self.root / key).parent for key in objects}
        try:
            changed = folders.union(*map(_make_folder, [self.root / STAGING, *folders]))
            with ThreadPoolExecutor(SYNCS_AT_ONCE) as threads:
                each = threads.map if len(objects) > 1 else map
                list(each(_write, staged.values(), objects.values()))
                yield staged
                list(each(_sync, changed))
        except OSError as error:
            raise StoreError(f"Cannot write to {self.root}: {error.strerror}.") from None
        finally:
            for path in staged.values():
                with contextlib.suppress(OSError):
                    path.unlink()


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
