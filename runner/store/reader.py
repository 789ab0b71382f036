"""Reading a published trace. A lost or damaged chunk is an error, never a fill value."""

from typing import TYPE_CHECKING, Any

import zarr
from zarr.storage import WrapperStore

from runner.columns import Sample
from runner.store.bucket import StoreError
from runner.store.run import TRACE, Run
from runner.store.stage import DATE_TYPE, METADATA
from samplers.errors import InputError
from samplers.model.variable import variables_from

if TYPE_CHECKING:
    import xarray


class _Whole(WrapperStore[Any]):
    root = b""  # as it was found intact

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if key == METADATA and self.root:
            return prototype.buffer.from_bytes(self.root)
        found = await super().get(key, prototype, byte_range)
        if found is None and key.rpartition("/")[2].startswith("c"):
            raise StoreError(f"The chunk {TRACE}/{key} is missing. Restore it from a copy.")
        return found


class _Checked:
    """An array whose failed checksum is reported in words."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.chunks = array, array.shape, array.chunks

    def __getitem__(self, selection: Any) -> Any:
        try:
            return self._array[selection]
        except ValueError:
            path = f"{TRACE}/{self._array.path}"
            raise StoreError(f"A chunk of {path} is damaged. Restore it from a copy.") from None


def _store(run: Run) -> Any:
    run.manifest()
    if (root := run.trace_root()) is None:
        raise InputError(f"{run.url} has no draws yet.")
    store = _Whole(run.bucket.zarr_store(TRACE))
    store.root = root
    return store


def _root(run: Run) -> Any:
    return zarr.open_group(_store(run), mode="r", zarr_format=3, use_consolidated=True)


def open_arrays(run: Run, paths: list[str]) -> list[Any]:
    root = _root(run)
    return [_Checked(root[path]) for path in paths]


def read_group(run: Run, name: str) -> dict[str, Any]:
    """A small group's arrays, whole. Empty if there is none."""
    root = _root(run)
    return {key: _Checked(array)[...] for key, array in root[name].arrays()} if name in root else {}


def open_sample(run: Run, prefix: str = "") -> Sample:
    """The kept draws, or with the prefix `warmup_` those of warm-up."""
    root, groups = _root(run), (f"{prefix}posterior", f"{prefix}sample_stats")
    if groups[0] not in root or not root[f"{groups[0]}/draw"].shape[0]:
        raise InputError(f"{run.url} has no kept draws yet: it has not finished warming up.")
    posterior, statistics = (variables_from(root[group].attrs["variables"]) for group in groups)
    arrays = [
        _Checked(root[f"{group}/{variable.name}"])
        for group, variables in zip(groups, (posterior, statistics), strict=True)
        for variable in variables
    ]
    return Sample.of(arrays, posterior, statistics)


def open_tree(run: Run) -> "xarray.DataTree":
    """Lazily: values are read when they are used."""
    import xarray

    return xarray.open_datatree(_store(run), engine="zarr", consolidated=True, zarr_format=3)


def with_own_dates(tree: "xarray.DataTree") -> "xarray.DataTree":
    """In the unit and the time zone that the model gave them."""
    for node in tree.children.values():
        for name, stored in list(node.coords.items()):
            if kind := stored.attrs.get(DATE_TYPE):
                dates = stored.to_index()
                node.coords[name] = (dates.tz_localize("UTC") if "," in kind else dates).astype(
                    kind
                )
    return tree
