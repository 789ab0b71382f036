"""Checkpoints: stretches of one chain that are durable before the trace holds them."""

import hashlib
import io
import zipfile
from typing import Any, NamedTuple

import numpy as np

from runner.store.bucket import Bucket
from runner.store.run import FORMAT, Run, sealed, unsealed
from samplers.chain.snapshot import Rows, Snapshot
from samplers.records import decode, encode

ResumePoints = list[Snapshot | None]
"""For each chain, its latest snapshot within the published rows; None for the phase's start."""


class Segment(NamedTuple):
    rows: Rows
    end: Snapshot


def segment_key(phase: int, chain: int, start: Snapshot | None) -> str:
    """Named after the state that it starts from, so it can only continue that very history."""
    digest = hashlib.sha256(encode((FORMAT, start))).hexdigest()[:16]
    return f"segments/{phase}-{chain}-{start.rows if start else 0}-{digest}.zip"


def commit(bucket: Bucket, key: str, segment: Segment) -> Segment:
    """Returns the segment that holds: another writer's, if that one came first."""
    body = sealed(_packed(segment))
    standing = bucket.create(key, body)
    if standing == body:
        return segment
    if (intact := unsealed(standing)) is None:
        bucket.put(key, body)
    return _unpacked(intact) if intact else segment


def recover(bucket: Bucket, key: str) -> Segment | None:
    intact = unsealed(bucket.get(key))
    return _unpacked(intact) if intact else None


def _packed(segment: Segment) -> bytes:
    import zarr  # a short run's actors never get this far

    files: dict[str, Any] = {}
    widths = [[name, part.shape[1]] for name, part in segment.rows.items()]
    group = zarr.create_group(zarr.storage.MemoryStore(files), attributes={"columns": widths})
    snapshot = np.frombuffer(encode(segment.end), dtype=np.uint8)
    for name, data in (("rows", np.hstack(list(segment.rows.values()))), ("snapshot", snapshot)):
        config: Any = {"write_empty_chunks": True}
        group.create_array(name, data=data, chunks=data.shape, compressors=None, config=config)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content.to_bytes())
    return buffer.getvalue()


def _unpacked(body: bytes) -> Segment:
    import zarr
    from zarr.buffer.cpu import Buffer

    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        files: Any = {name: Buffer.from_bytes(archive.read(name)) for name in archive.namelist()}
    group: Any = zarr.open_group(zarr.storage.MemoryStore(files))
    names, widths = zip(*group.attrs["columns"], strict=True)
    parts = np.split(group["rows"][:], np.cumsum(widths)[:-1], axis=1)
    end = decode(group["snapshot"][:].tobytes(), Snapshot)
    return Segment(dict(zip(names, parts, strict=True)), end)


def read_resume_points(bucket: Bucket, phase: int, chains: int, published: int) -> ResumePoints:
    """Without them the chains are drawn again from the phase's start, to the same values."""
    intact = unsealed(bucket.get(f"snapshots/{phase}"))
    resume_points: ResumePoints = (
        decode(intact, list[Snapshot | None]) if intact else [None] * chains
    )
    return [
        resume_point if resume_point and resume_point.rows <= published else None
        for resume_point in resume_points
    ]


def drop_published(run: Run, phase: int, resume_points: ResumePoints) -> None:
    """Keep the resume points, then delete the segments that lie before them."""
    if any(resume_points):
        run.put_ours({f"snapshots/{phase}": sealed(encode(resume_points))})

    def is_published(key: str) -> bool:
        try:
            its_phase, chain, start = map(int, key.removeprefix("segments/").split("-")[:3])
        except ValueError:
            return False  # not ours: a file manager's, say
        resume_point = resume_points[chain] if its_phase == phase and resume_points else None
        return its_phase < phase or (resume_point is not None and start < resume_point.rows)

    run.bucket.delete(filter(is_published, run.bucket.keys("segments")))
