"""A run as one NetCDF or CSV file."""

import csv
import os
import uuid
from pathlib import Path

import numpy as np

from runner.columns import Sample
from runner.store.bucket import Location, StoreError
from runner.store.reader import open_sample, open_tree
from runner.store.run import Run
from samplers.errors import InputError

CSV_VALUES = 1 << 21
FORMULA = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    """So that a spreadsheet shows it and does not run it."""
    return f"'{cell}" if cell.startswith(FORMULA) else cell


def export(path: Location, file: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """NetCDF holds every group. CSV holds the posterior and the log-density, one row a draw."""
    run, target = Run(path), Path(file).expanduser()
    if target.suffix.lower() not in (".nc", ".csv"):
        raise InputError(f"{target} must end in .nc or .csv.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists. Choose another name, or pass --overwrite.")
    sample, aside = open_sample(run), target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if target.suffix.lower() == ".csv":
            _write_csv(sample, aside)
        else:
            _write_netcdf(run, aside)
        aside.replace(target)
    except OSError as error:
        raise StoreError(f"Cannot write {target}: {os.strerror(error.errno or 5)}.") from None
    finally:
        aside.unlink(missing_ok=True)


def _write_netcdf(run: Run, path: Path) -> None:
    tree = open_tree(run)
    for node in tree.subtree:
        group = node.to_dataset(inherit=False).drop_encoding()
        words = {
            n: (v.dims, v.values.astype(object))
            for n, v in group.coords.items()
            if v.dtype.kind == "T"
        }
        group = group.assign_coords(words)
        group.attrs.pop("mark", None)
        mode = "w" if node.is_root else "a"
        group.to_netcdf(path, mode, group=None if node.is_root else node.path, engine="h5netcdf")  # type: ignore[call-overload]


def _write_csv(sample: Sample, path: Path) -> None:
    import pyarrow
    import pyarrow.csv

    width, densities = sample.posterior_width, sample.statistic("lp")[0]
    step = max(CSV_VALUES // (sample.chains * width), 1)
    labels = ["chain", "draw", *(as_text(sample.label(column)) for column in range(width)), "lp__"]
    with path.open("w", newline="", encoding="utf-8") as header:
        csv.writer(header, lineterminator="\n").writerow(labels)
    with path.open("ab") as file:
        for start in range(0, sample.draws, step):
            stop = min(start + step, sample.draws)
            draws, chains = np.mgrid[start:stop, : sample.chains].reshape(2, -1)
            values = sample.rows(start, stop).transpose(2, 1, 0).reshape(width, -1)
            columns = [chains, draws, *values, densities[:, start:stop].T.ravel()]
            options = pyarrow.csv.WriteOptions(include_header=False)
            pyarrow.csv.write_csv(pyarrow.table(columns, labels), file, options)
