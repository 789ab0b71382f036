"""Other tools' draws: ArviZ NetCDF or Zarr, CSV files of chains, and emcee's HDF5."""

import bisect
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.inputs.cells import Cells
from runner.inputs.indexes import arrangement
from runner.inputs.json_values import JSON_SUFFIXES
from runner.inputs.not_chains import check_columns, check_comments, check_tree
from runner.inputs.table import plain_name, table_of
from runner.inputs.unpacking import unpacked
from samplers.errors import InputError
from samplers.model.scope import Unusable
from samplers.model.variable import Variable, variables_from

HDF5 = b"\x89HDF"
STAN_TUNING = {
    "accept_stat__",
    "stepsize__",
    "treedepth__",
    "n_leapfrog__",
    "energy__",
    "int_time__",
}
STAN_STATISTICS = {"lp__": "lp", "divergent__": "diverging"}


@dataclass
class Draws:
    """Each array is chain by draw by its own shape."""

    variables: list[Variable]
    posterior: list[Any]
    statistics: dict[str, Any]
    is_ensemble: bool = False
    has_warmup: bool = False
    is_ours: bool = False
    notes: list[str] = field(default_factory=list)


def read_draws(path: Path, files: ExitStack) -> Draws:
    """Large files are read as they are used, and stay open as long as `files`."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    try:
        if path.is_dir():
            return _tree(
                path / "trace.zarr" if (path / "run.json").exists() else path, "zarr", files
            )
        with path.open("rb") as file:
            is_hdf5 = file.read(4) == HDF5
        return (_emcee(path) or _tree(path, "h5netcdf", files)) if is_hdf5 else _table(path)
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read draws from {path}: {error}") from None


def _tree(path: Path, engine: str, files: ExitStack) -> Draws:
    import xarray

    tree = files.enter_context(xarray.open_datatree(path, engine=engine))
    group = tree.children.get("posterior", tree)
    own = {
        variable.name: variable for variable in variables_from(group.attrs.get("variables", "[]"))
    }

    if not own:
        check_tree(path, tree)

    def arrays(node: Any) -> dict[str, Any]:
        drawn = {str(n): a for n, a in node.data_vars.items() if {"chain", "draw"} <= set(a.dims)}
        return {
            n: a.transpose("chain", "draw", ...) for n, a in drawn.items() if a.dtype.kind in "fiub"
        }

    def described(name: str, array: Any) -> Variable:
        coords = {
            dim: list(map(str, array[dim].values)) for dim in array.dims[2:] if dim in array.coords
        }
        return Variable(name, array.shape[2:], array.dims[2:], coords, array.dtype.kind != "f")

    if not (posterior := arrays(group)):
        raise InputError(f"{path} has no posterior variables with the dimensions chain and draw.")
    statistics = arrays(tree["sample_stats"]) if "sample_stats" in tree.children else {}
    is_ensemble = group.attrs.get("inference_library") in ("emcee", "zeus")
    return Draws(
        [own.get(name) or described(name, array) for name, array in posterior.items()],
        [array.variable for array in posterior.values()],
        {name: statistics[name].variable for name in ("lp", "diverging") if name in statistics},
        is_ensemble,
        is_ours=bool(own),
    )


def _emcee(path: Path) -> Draws | None:
    import h5py

    with h5py.File(path) as file:
        groups = [g for g in file.values() if isinstance(g, h5py.Group) and "nwalkers" in g.attrs]
        if len(groups) > 1:
            raise InputError(f"{path} holds {len(groups)} emcee runs. Save one by itself.")
        for group in groups:
            done = int(group.attrs["iteration"])  # the arrays are grown ahead of the run
            chain, density = (group[name][:done].swapaxes(0, 1) for name in ("chain", "log_prob"))
            return Draws([Variable("theta", chain.shape[2:])], [chain], {"lp": density}, True, True)
    return None


def _table(path: Path) -> Draws:
    with unpacked(path) as source:
        if source.suffix in (".npy", ".npz", ".parquet", *JSON_SUFFIXES):
            raise InputError(
                f"Draws are not read from {source.suffix} files. Save {path} as ArviZ NetCDF, or "
                "as CSV with a `chain` column."
            )
        cells = Cells(source)
        next(cells.filled_rows(), None)
        check_comments(path, cells.comments.values())
        table, row_numbers = table_of(cells, allow_nan=True)
    # CmdStan may save its warm-up, and says where that ends.
    ends = [n for n, line in cells.comments.items() if line.startswith("# Adaptation terminated")]
    if len(ends) > 1:
        raise InputError(f"{path} joins {len(ends)} of CmdStan's files. Give each by itself.")
    warmup = bisect.bisect(row_numbers, max(ends, default=0))
    if warmup == len(row_numbers):
        raise InputError(f"{path} holds no draws after its warm-up.")

    def values(name: str) -> Any:
        if isinstance(table[name], Unusable):
            raise InputError(table[name].reason)
        return table[name][warmup:]

    columns = {name: values(name) for name in table if name not in STAN_TUNING}
    texts = [name for name in columns if table.is_text(name)]
    rows, indexes, notes = arrangement(columns, texts)
    notes += check_columns(path, columns, is_labelled=len(rows) > 1 or "lp__" in columns)
    if not (names := [name for name in columns if name not in (*indexes, *STAN_STATISTICS)]):
        raise InputError(f"{path} has no columns of draws.")
    if text := next((name for name in texts if name not in indexes), None):
        raise InputError(f"The column {text!r} of {path} is text.")
    if tuning := [name for name in table if name in STAN_TUNING]:
        notes.append(f"Stan's own statistics, so not judged: {', '.join(tuning)}.")
    return Draws(
        [Variable(name) for name in names],
        [columns[name][rows] for name in names],
        {ours: columns[stans][rows] for stans, ours in STAN_STATISTICS.items() if stans in columns},
        is_ensemble="walker" in map(plain_name, indexes),
        notes=notes,
    )
