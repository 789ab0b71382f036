"""Other tools' draws: ArviZ NetCDF or Zarr, CSV files of chains, and emcee's HDF5."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from runner.files import read_text
from runner.inputs.cells import read_cells
from runner.inputs.table import columns_of, plain_name
from samplers.errors import InputError
from samplers.layout import plain_labels
from samplers.scope import Unusable
from samplers.variable import Variable, variables_from

HDF5 = b"\x89HDF"
COUNTERS = {"chain", "draw", "iteration", "iter", "step", "walker"}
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

    def arrays(node: Any) -> dict[str, Any]:
        drawn = {str(n): a for n, a in node.data_vars.items() if {"chain", "draw"} <= set(a.dims)}
        return {
            n: a.transpose("chain", "draw", ...) for n, a in drawn.items() if a.dtype.kind in "fiub"
        }

    def described(name: str, array: Any) -> Variable:
        coords = {
            dim: plain_labels(array[dim].values) for dim in array.dims[2:] if dim in array.coords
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
    cells = read_cells(path, comment="#")
    if cells.delimiter:
        # CmdStan may save its warm-up, and says where that ends.
        lines = enumerate(read_text(path).split("\n"))
        end = next(
            (number for number, line in lines if line.startswith("# Adaptation terminated")), 0
        )
        first = next((number for number, row in enumerate(cells.rows) if any(row)), 0)
        cells.rows[first + 1 : end] = [[]] * max(end - first - 1, 0)
    table = columns_of(cells, allow_nan=True)

    def numbers(name: str) -> Any:
        if isinstance(table[name], Unusable) or table.is_text(name):
            raise InputError(
                getattr(table[name], "reason", f"The column {name!r} of {path} is text.")
            )
        return table[name]

    owners = next((table[name] for name in table if plain_name(name) in ("chain", "walker")), None)
    if isinstance(owners, Unusable):
        raise InputError(owners.reason)
    names = [name for name in table if plain_name(name) not in COUNTERS and not name.endswith("__")]
    if not names:
        raise InputError(f"{path} has no columns of draws.")
    owners = np.zeros(len(numbers(names[0]))) if owners is None else owners
    chains = [np.flatnonzero(owners == owner) for owner in np.unique(owners)]
    rows = np.array([chain[: min(map(len, chains))] for chain in chains])
    return Draws(
        [Variable(name) for name in names],
        [numbers(name)[rows] for name in names],
        {
            ours: numbers(stans)[rows]
            for stans, ours in STAN_STATISTICS.items()
            if stans in list(table)
        },
        is_ensemble=any(plain_name(name) == "walker" for name in table),
    )
