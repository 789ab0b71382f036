"""A run as NetCDF, as CSV, or as GetDist's files."""

import contextlib
import csv
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from runner.analysis.intervals import as_latex_text
from runner.columns import Sample
from runner.files import check_free, written_aside
from runner.store.location import Location
from runner.store.reader import open_sample, open_tree
from runner.store.run import Run
from samplers.arrays import Array, Indices
from samplers.errors import InputError
from samplers.model.labels import printable

CSV_VALUES = 1 << 21
FORMULA = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    """So that a spreadsheet shows it and does not run it."""
    return "'" * cell.startswith(FORMULA) + "\n".join(map(printable, cell.split("\n")))


def export(path: Location, file: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """NetCDF holds every group. The others hold the posterior and the density, one row a draw."""
    run, target = Run(path), Path(file).expanduser()
    suffix = target.suffix.lower()
    if suffix not in (".nc", ".csv", ".txt"):
        raise InputError(f"{target} must end in .nc, .csv or, for GetDist, .txt.")
    companions = (".paramnames", ".ranges") if suffix == ".txt" else ()
    targets = [target, *map(target.with_suffix, companions)]
    for each in targets:
        check_free(each, overwrite)
    sample = open_sample(run)
    with contextlib.ExitStack() as stack:
        asides = [stack.enter_context(written_aside(each)) for each in targets]
        if suffix == ".nc":
            _write_netcdf(run, *asides)
        elif suffix == ".csv":
            _write_csv(sample, *asides)
        else:
            _write_getdist(sample, *asides)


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
    width, densities = sample.posterior_width, sample.statistic("lp")[0]
    labels = ["chain", "draw", *(as_text(sample.label(column)) for column in range(width)), "lp__"]
    with path.open("w", newline="", encoding="utf-8") as header:
        csv.writer(header, lineterminator="\n").writerow(labels)
    for chains, draws, values in _stretches(sample):
        _append(path, [chains, draws, *values, densities[chains, draws]], ",")


def _write_getdist(sample: Sample, chain: Path, names: Path, ranges: Path) -> None:
    """GetDist takes no NaN, so a scalar that has any is left out."""
    columns, (densities, _) = sample.steady_columns(), sample.natural_density()
    columns = columns[
        np.concatenate([np.isfinite(b).all(axis=(1, 2)) for b in sample.blocks(columns)])
    ]
    described, limits, taken = [], [], set[str]()
    for column in columns:
        (variable, element), label = sample.place(column), sample.label(column)
        name = re.sub(r"\W+", "_", label.removesuffix("]"), flags=re.ASCII)
        while name in taken:
            name += "_"
        taken.add(name)
        shown = re.sub(r"[#!\\^~<>|]", " ", label)  # GetDist or its plots would act on these
        text = as_latex_text(shown).replace(" ", r"\ ")
        described.append(f"{name}{'*' * variable.derived}\t\\mathrm{{{text}}}\n")
        ends = ("N" if end is None else repr(end) for end in variable.bounds_of(element))
        limits.append(
            " ".join([name, *ends, *["periodic"] * (element in variable.periodic)]) + "\n"
        )
    names.write_text("".join(described), encoding="utf-8")
    ranges.write_text("".join(limits), encoding="utf-8")
    for chains, draws, values in _stretches(sample):
        _append(chain, [np.ones_like(draws), -densities[chains, draws], *values[columns]], " ")


def _stretches(sample: Sample) -> Iterator[tuple[Indices, Indices, Array]]:
    """The chain and the draw of each row, and the posterior's columns."""
    step = max(CSV_VALUES // (sample.chains * sample.posterior_width), 1)
    for start in range(0, sample.draws, step):
        stop = min(start + step, sample.draws)
        draws, chains = np.mgrid[start:stop, : sample.chains].reshape(2, -1)
        yield chains, draws, sample.rows(start, stop).transpose(2, 1, 0).reshape(-1, draws.size)


def _append(path: Path, columns: list[Any], delimiter: str) -> None:
    import pyarrow
    import pyarrow.csv

    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
    with path.open("ab") as file:
        pyarrow.csv.write_csv(pyarrow.table(columns, [""] * len(columns)), file, options)
