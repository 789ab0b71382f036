"""A run's small records: who began it, who coordinates it, and how it stands."""

import contextlib
import json
import re
import uuid
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from runner.options import Options
from runner.store.bucket import StoreError, Superseded
from runner.store.location import Location, bucket_at
from runner.store.status import Status, clock_time
from samplers.errors import InputError
from samplers.model.variable import Variable

FORMAT = 2
TRACE = "trace.zarr"
ROOT = f"{TRACE}/zarr.json"
ROOT_COPY = "trace-root.json"
FOLDERS = (TRACE, "epochs", "status", "decisions", "segments", "snapshots")


class Epoch(msgspec.Struct, frozen=True, kw_only=True):
    """What one coordinator was asked to do."""

    options: Options
    inputs: str  # the key of the model and data
    versions: dict[str, str]
    token: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    model: str
    created: str
    variables: list[Variable]
    moves: list[str]
    first: Epoch


def sealed(body: bytes) -> bytes:
    return body + zlib.crc32(body).to_bytes(4)


def unsealed(stored: bytes | None) -> bytes | None:
    """None if it is missing or damaged."""
    intact = stored and len(stored) > 4 and zlib.crc32(stored[:-4]).to_bytes(4) == stored[-4:]
    return stored[:-4] if stored and intact else None


def _readable(record: Any) -> bytes:
    """With NumPy's numbers as plain ones."""
    return msgspec.json.format(msgspec.json.encode(record, enc_hook=lambda n: n.item()))


class Run:
    def __init__(self, location: Location) -> None:
        self.bucket = bucket_at(location)
        self.url = self.bucket.url
        self.epoch = 0  # ours, once we coordinate

    def _record(self, key: str, kind: Any) -> Any:
        stored = self.bucket.get(key)
        try:
            return stored if stored is None else msgspec.json.decode(stored, type=kind)
        except msgspec.DecodeError as error:
            raise StoreError(f"{self.url}/{key} is damaged: {error}.") from None

    def exists(self) -> bool:
        return self.bucket.get("run.json") is not None

    def manifest(self) -> Manifest:
        fields = self._record("run.json", dict)
        if fields is None:
            raise InputError(f"There is no run at {self.url}: it has no run.json.")
        if isinstance(version := fields.get("format"), int) and version > FORMAT:
            raise InputError(
                f"{self.url} is in format {version}, and this mcmc-runner reads formats up to "
                f"{FORMAT}. Upgrade mcmc-runner."
            )
        manifest: Manifest = self._record("run.json", Manifest)
        return manifest

    def check_vacant(self) -> None:
        used = [folder for folder in FOLDERS if self.bucket.keys(folder)]
        if self.exists():
            raise self._taken()
        if used:
            raise InputError(f"{self.url} already holds {used[0]}/. Choose another --out.")

    def _taken(self) -> InputError:
        return InputError(
            f"{self.url} already holds a run. Go on with `mcmc resume {self.url}`, "
            "or choose another --out."
        )

    def create(self, manifest: Manifest, inputs: bytes) -> None:
        """The inputs come first, so that a run which exists can always be resumed."""
        key, body = manifest.first.inputs, _readable(manifest)
        self.bucket.put(key, inputs)
        if self.bucket.create("run.json", body) != body:
            if self.manifest().first.inputs != key:
                self.bucket.delete([key])
            raise self._taken()

    def _numbered(self, folder: str) -> list[str]:
        return [key for key in self.bucket.keys(folder) if re.fullmatch(r"\w+/\d+\.json", key)]

    def _latest_number(self) -> int:
        return max((int(key[len("epochs/") : -5]) for key in self._numbered("epochs")), default=0)

    def _intact(self, key: str, kind: Any) -> Any:
        """None if it is damaged, too."""
        try:
            return msgspec.json.decode(self.bucket.get(key) or b"", type=kind)
        except msgspec.DecodeError:
            return None

    def _epochs(self, latest: int) -> Iterator[Epoch]:
        """Those that are intact, from this one back."""
        each = (self._intact(f"epochs/{n:06}.json", Epoch) for n in range(latest, 0, -1))
        return filter(None, each)

    def latest_epoch(self) -> Epoch:
        return next(self._epochs(self._latest_number()), None) or self.manifest().first

    def take_over(self, epoch: Epoch) -> None:
        """The lease comes first, so that any successor finds it there to be revoked."""
        self.bucket.lease(epoch.token)
        body, self.epoch = _readable(epoch), self._latest_number() + 1
        while self.bucket.create(f"epochs/{self.epoch:06}.json", body) != body:
            self.epoch += 1
        self.bucket.revoke(earlier.token for earlier in self._epochs(self.epoch - 1))

    def check_at_rest(self) -> None:
        if self.status().status == "running":
            raise InputError(f"{self.url} is still running. Wait for it to end, or stop it.")

    def borrow(self) -> None:
        """Write to a run at rest, for as long as nobody resumes it."""
        self.check_at_rest()
        self.take_over(msgspec.structs.replace(self.latest_epoch(), token=uuid.uuid4().hex))

    def check_ours(self) -> None:
        if self.bucket.get(f"epochs/{self.epoch + 1:06}.json") is not None:
            raise Superseded.of(self.url)

    def put_ours(self, objects: Mapping[str, bytes]) -> None:
        self.bucket.put_if(objects, self.check_ours)

    def trace_root(self) -> bytes | None:
        """The trace's own metadata, or their copy if they are damaged. None if there are none."""
        if self.bucket.get(ROOT) is None:
            return None
        for key in (ROOT, ROOT_COPY):
            with contextlib.suppress(ValueError):
                json.loads(stored := self.bucket.get(key) or b"")
                return stored
        raise StoreError(
            f"{self.url}/{ROOT} is damaged. Restore it from a copy, or delete it: `mcmc resume` "
            "then makes the same draws again."
        )

    def damaged_records(self) -> list[str]:
        """Those that a resume replaces or does without."""
        latest = [key for folder in ("epochs", "status") for key in self._numbered(folder)[-1:]]
        damaged = [key for key in latest if self._intact(key, msgspec.Raw) is None]
        root = self.bucket.get(ROOT)
        is_lost = root is None and self.bucket.get(ROOT_COPY) is not None
        return damaged + [ROOT] * (is_lost or root != self.trace_root())

    def agree(self, key: str, body: bytes) -> bytes:
        """Record a decision unless it is on record. Returns the one that holds."""
        standing = unsealed(self.bucket.create(key, sealed(body)))
        if standing is None:  # decisions are functions of the draws, so ours is the lost one
            self.bucket.put(key, sealed(body))
        return standing or body

    def report(self, status: Status) -> None:
        status.beat()
        self.bucket.put(f"status/{self.epoch:06}.json", _readable(status))

    def status(self) -> Status:
        manifest, keys = self.manifest(), self._numbered("status")[-1:]
        stored: Status | None = self._intact(keys[0], Status) if keys else None
        options = manifest.first.options
        status = stored or Status(seed=options.seed, target=options.target)
        status.run = self.url
        if status.status == "running" and not status.is_alive():
            status.status, status.seconds_left = "interrupted", None
            since = f" since {clock_time(status.heartbeat)}" if status.heartbeat else ""
            status.reasons = [f"Its coordinator has given no sign of life{since}."]
            if keys and not stored:
                status.reasons = [f"{keys[0]} is damaged. The draws do not depend on it."]
            status.count_only(self._published_draws(), options.chains)
        return status

    def _published_draws(self) -> int:
        attributes = json.loads(self.trace_root() or "{}").get("attributes", {})
        return int(json.loads(attributes.get("mark", "{}")).get("draws", 0))
