"""Indices out of range, which JAX clamps or drops where NumPy raises."""

import inspect
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
from jax._src import checkify as rules
from jax._src import source_info_util
from jax.experimental import checkify

# Their functions, such as `repeat` and `bincount`, drop indices on purpose.
DELIBERATE = ("jax/_src/numpy/lax_numpy.py", "jax/_src/numpy/setops.py")
ADVICE = "Indices count from 0. If it is padding, clip it and mask its value with `jnp.where`."


def _is_meant(primitive: Any, mode: Any) -> bool:
    modes, traceback = jax.lax.GatherScatterMode, source_info_util.current().traceback
    if mode == modes.CLIP or (primitive is jax.lax.gather_p and mode == modes.FILL_OR_DROP):
        return True
    frames: Any = traceback.frames if traceback else ()
    return any(frame.file_name.endswith(DELIBERATE) for frame in frames)


def _unless_meant(primitive: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
    def check(*arguments: Any, **settings: Any) -> Any:
        call = inspect.signature(rule).bind(*arguments, **settings)
        if _is_meant(primitive, settings.get("mode")):
            call.arguments["enabled_errors"] = frozenset()
        return rule(*call.args, **call.kwargs)

    return check


def index_error(term: Callable[[Any], Any], values: Any) -> Any:
    """checkify's verdict on the indices that the function uses at these values."""
    lenient = {
        primitive: _unless_meant(primitive, rule)
        for primitive, rule in rules.error_checks.items()
        if primitive.name.startswith(("gather", "scatter"))
    }
    with mock.patch.dict(rules.error_checks, lenient):
        return checkify.checkify(term, checkify.index_checks)(values)[0]


def is_out_of_range(term: Callable[[Any], Any], values: Any) -> Any:
    """Traceable, and free where no index depends on the values."""
    leaves = map(jnp.asarray, jax.tree.leaves(index_error(term, values)))
    return jnp.any(jnp.array([False, *(leaf.any() for leaf in leaves if leaf.dtype == bool)]))
