"""A study's cells on one pool. Each result is stored as it comes, so none is ever redone."""

import contextlib
import functools
import os
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from runner.options import WHERE, options_from
from runner.store.bucket import Bucket
from runner.store.location import Location, bucket_at
from runner.study import table
from runner.study.cells import CellWorker, failure
from runner.study.grid import Cell, read_cells
from runner.workers import Lost, open_pool, run_all
from samplers import examples
from samplers.errors import InputError, RunError

if TYPE_CHECKING:
    from xarray import Dataset


class Plan(msgspec.Struct):
    name: str
    cells: list[Cell]


def run_study(
    study: str | os.PathLike[str], out: Location | None = None, **placement: Any
) -> "Dataset":
    """Run what is left of a study, and return its table. `placement`: workers, address, inline."""
    return table.as_dataset(run_cells(os.fspath(study), out, placement, lambda _done, _total: None))


def run_cells(
    study: str,
    out: Location | None,
    placement: Mapping[str, Any],
    progress: Callable[[int, int], None],
) -> table.Results:
    options = options_from(placement, WHERE)
    path = (
        examples.path_of(study) if study.startswith(examples.PREFIX) else Path(study).expanduser()
    )
    cells, bucket = read_cells(path), bucket_at(out or Path("mcmc-runs", path.stem))
    if bucket.get("study.json") is None and any(
        map(bucket.get, ("run.json", "table.csv", "table.nc"))
    ):
        raise InputError(
            f"{bucket.url} holds a run or a table that is not a study's. Choose another --out."
        )
    plan = msgspec.json.encode(Plan(path.stem, cells))
    bucket.put("study.json", plan)
    done = _stored(bucket, cells)
    if left := [cell for cell in cells if done.get(cell.name, failure(""))["status"] == "failed"]:
        with contextlib.closing(open_pool(options, len(left), per_core=1)) as pool:
            pool.connect()
            pool.start(functools.partial(_worker, bucket.url, plan))
            for number, (cell, row) in enumerate(run_all(pool, left), len(cells) - len(left) + 1):
                row = failure("Its actor kept dying.") if isinstance(row, Lost) else row
                bucket.put(_key(cell), msgspec.json.encode(row))
                progress(number, len(cells))
    results = read_results(bucket)
    table.store(bucket, results)
    return results


def _worker(url: str, plan: bytes) -> CellWorker:
    if bucket_at(url).get("study.json") != plan:
        raise RunError(
            f"A node does not see {url}. Put the study on a shared disk or an object store."
        )
    return CellWorker(url)


def _key(cell: Cell) -> str:
    truth = zlib.crc32(msgspec.json.encode(cell.truth))
    return f"results/{cell.name}-{truth:08x}.json"


def _stored(bucket: Bucket, cells: list[Cell]) -> dict[str, dict[str, Any]]:
    keys = set(bucket.keys("results"))
    return {
        c.name: msgspec.json.decode(bucket.get(_key(c)) or b"") for c in cells if _key(c) in keys
    }


def read_results(bucket: Bucket) -> table.Results:
    plan = msgspec.json.decode(bucket.get("study.json") or b"", type=Plan)
    done, waiting = _stored(bucket, plan.cells), {**failure(""), "status": "waiting"}
    settings = list(dict.fromkeys(name for cell in plan.cells for name in cell.settings))
    rows = [
        {
            "cell": cell.name,
            **{name: cell.settings.get(name) for name in settings},
            **done.get(cell.name, waiting),
        }
        for cell in plan.cells
    ]
    return table.Results(plan.name, bucket.url, settings, rows)
