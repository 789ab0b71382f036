"""Sampling from Python."""

import signal
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from runner import display
from runner.coordinator import earlier, launch
from runner.coordinator.loop import Observer
from runner.coordinator.watch import Interrupted
from runner.options import options_from
from runner.store.location import Location
from runner.store.reader import open_tree, with_own_dates
from runner.store.run import Run
from runner.store.status import Status
from samplers.errors import InputError
from samplers.frontends import flat_options

if TYPE_CHECKING:
    from xarray import DataTree

LOADED_BYTES = 1 << 28  # a larger trace is read from its store as it is used


class ConvergenceWarning(UserWarning):
    """The run that is returned has not converged."""


def sample(
    model: Any = None,
    data: Any = None,
    *,
    out: Location | None = None,
    initial: Any = None,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    bounds: Any = None,
    periodic: Sequence[str | int] | None = None,
    covariance: Any = None,
    blobs: Sequence[str] | bool | None = None,
    vectorize: bool | None = None,
    prior_transform: Callable[..., Any] | None = None,
    ndim: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> "DataTree":
    """Run chains until they agree, and return the run in ArviZ's schema.

    `model` is a path, a module, a `samplers.Model`, a model of PyMC, NumPyro, Bambi or BridgeStan,
    or a flat function: emcee's `log_prob(theta, *args, **kwargs)` with `initial`, or dynesty's
    log-likelihood with `prior_transform` and `ndim`. The arguments from `args` to `ndim` are for
    those. Inside `with pm.Model():` it may be left out.
    For any model, `initial` may be an earlier run, whose draws and tuning are the start.
    `options` are those of `mcmc run`.
    Progress is shown on a terminal and in a notebook, unless `progress` says otherwise.
    """
    chosen = options_from(options)
    before, initial = (initial, None) if earlier.is_a_run(initial) else (None, initial)
    said = (names, bounds, periodic, covariance, blobs, vectorize, prior_transform, ndim)
    flat = dict(zip(flat_options.NAMES, said, strict=True))
    stated = flat_options.as_data(initial, args, kwargs or {}, **flat)
    if (
        before is not None
        and not prior_transform
        and callable(model)
        and earlier.was_flat(Run(before))
    ):
        stated |= flat_options.as_data(earlier.latest_draws(Run(before)), (), {})
    if stated:
        if data is not None or not callable(model):
            raise InputError(
                "A point as `initial`, `args`, `kwargs`, `names`, `bounds` and the like go with a "
                "flat function, and no data. A model file states them itself."
            )
        data = flat_options.as_data(None, (), {}, blobs=True) | stated
        flat_options.options_in(data)
    return _watched(lambda seen: launch.start(model, data, out, chosen, seen, before), progress)


def resume(
    path: Location,
    model: Any = None,
    data: Any = None,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    initial: Any = None,
    prior_transform: Callable[..., Any] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> "DataTree":
    """Go on with a run, or extend it to a stricter target. Pass again what was a Python object."""
    data = (
        flat_options.as_data(initial, args, kwargs or {}, prior_transform=prior_transform) or data
    )
    return _watched(lambda observer: launch.resume(path, model, data, options, observer), progress)


def load(path: Location) -> "DataTree":
    """A run as it stands, finished or not."""
    run = Run(path)
    tree, status = with_own_dates(open_tree(run)), run.status()
    tree.attrs |= {"run": run.url, "status": status.status, "reasons": "\n".join(status.reasons)}
    tree.attrs["evaluations"] = status.evaluations
    del tree.attrs["mark"]
    if status.log_evidence is not None:
        tree.attrs["log_evidence"] = status.log_evidence
        tree.attrs["log_evidence_error"] = status.log_evidence_error
    if status.why_no_evidence:
        tree.attrs["why_no_evidence"] = status.why_no_evidence
    if status.bfmi is not None:
        tree.attrs["bfmi"] = status.bfmi
    if status.status != "converged":
        warnings.warn(display.outcome(status).plain, ConvergenceWarning, stacklevel=2)
    return tree.load() if tree.nbytes < LOADED_BYTES else tree


def _watched(job: Callable[[Observer], Status], progress: bool | None) -> "DataTree":
    watcher = display.Watcher(progress)
    try:
        with watcher:
            status = job(watcher)
    except Interrupted as error:
        watcher.print_outcome()
        if error.number == signal.SIGTERM:
            raise SystemExit(128 + error.number) from None
        raise
    if watcher.is_shown and status.status == "converged":
        watcher.print_outcome()
    return load(status.run)
