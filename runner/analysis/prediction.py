"""Posterior predictive draws and pointwise likelihoods, added to a run's trace."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace
from scipy.special import logsumexp

from runner.analysis.new_data import replaced_data
from runner.columns import BLOCK_VALUES, Sample
from runner.coordinator.continuity import check_continuity
from runner.inputs.bundle import unpack
from runner.inputs.loading import Loaded, load_stored
from runner.store.location import Location
from runner.store.reader import open_sample, open_tree
from runner.store.run import Run
from runner.store.stage import Stage
from runner.store.table import Field, Table
from samplers import diagnostics
from samplers.adaptation.preflight import find_starts
from samplers.arrays import Array
from samplers.chain.snapshot import generator_for
from samplers.errors import InputError
from samplers.frontends.protocol import PerDraw
from samplers.model.variable import Variable, check_names

if TYPE_CHECKING:
    from xarray import DataTree

SUMMED = "`log_likelihood` returns its sum. For LOO, return one term an observation."
LOO_DRAWS = 4000  # of all chains; more only cost memory, since the data set the error
STREAM = 2**32  # a spawn key that no chain has


def predict(
    path: Location,
    data: Any = None,
    *,
    model: Any = None,
    log_likelihood: bool = False,
    seed: int | None = None,
) -> "DataTree":
    """Add predictions to a run, on its own data or on new, and return the run."""
    from runner.api import load

    add_predictions(Run(path), data, model, log_likelihood, seed)
    return load(path)


def add_predictions(
    run: Run, data: Any, model: Any, log_likelihood: bool, seed: int | None
) -> list[str]:
    """Returns the groups that it wrote."""
    sample = open_sample(run)
    run.check_at_rest()
    if seed is not None and seed < 0:
        raise InputError("The seed cannot be negative.")
    loaded, seed = (
        _own_model(run, model),
        (run.latest_epoch().options.seed or 0) if seed is None else seed,
    )
    jobs = _jobs(loaded, data, log_likelihood)
    rng = generator_for(seed, STREAM)
    shapes = {group: _variables(job(sample.rows(0, 1)[:1, 0], rng)) for group, job in jobs.items()}
    if log_likelihood and not any(variable.shape for variable in shapes["log_likelihood"]):
        raise InputError(SUMMED)
    run.borrow()
    stage, sample = Stage(run), open_sample(run)
    stale = () if data is None else ("predictive_density", "predictions_log_likelihood")
    for group in (*jobs, *stale):
        stage.remove(group)
    stage.publish()  # so that no reader takes the new chunks for the old
    for group, job in jobs.items():
        variables = [
            _labelled(variable, loaded, group.startswith("predictions"))
            for variable in shapes[group]
        ]
        table = _filled(
            Table(stage, [Field(group, v) for v in variables], sample.chains), sample, job, rng
        )
        if group == "predictions_log_likelihood":
            stage.publish()
            _add_density(stage, Sample(table.chains, table.draws, variables, [], table.read))
    stage.publish()
    return list(jobs)


def _own_model(run: Run, model: Any) -> Loaded:
    epoch = run.latest_epoch()
    loaded, edited = load_stored(run, epoch.inputs, model)
    find_starts(loaded.program, epoch.options.seed or 0, 1)
    check_continuity(run, loaded.program, edited)
    return loaded


def pointwise_likelihood(run: Run) -> Array:
    """Chain by draw by observation: as stored, or else from the run's model, without storing."""
    sample, tree = open_sample(run), open_tree(run)
    stride = -(-sample.chains * sample.draws // LOO_DRAWS)
    stored = tree["log_likelihood"].data_vars if "log_likelihood" in tree.children else {}
    terms = [array[:, ::stride].values for array in stored.values()]
    if not terms:
        if not unpack(run, run.latest_epoch().inputs).source:
            raise InputError("Add it with `runner.predict(run, model=..., log_likelihood=True)`.")
        if not (job := _own_model(run, None).front_end.likelihood(None)):
            raise InputError("Its model gives no likelihood for each observation.")
        rows = np.moveaxis(sample.spaced(np.arange(sample.posterior_width), stride), 0, 2)
        results = job(np.concatenate(rows), generator_for(0, STREAM))
        terms = [each.reshape(*rows.shape[:2], *each.shape[1:]) for each in results.values()]
    if all(each.ndim == 2 for each in terms):
        raise InputError(SUMMED)
    return np.concatenate([each.reshape(*each.shape[:2], -1) for each in terms], axis=2)


def _jobs(loaded: Loaded, data: Any, log_likelihood: bool) -> dict[str, PerDraw]:
    front_end, fitted = loaded.front_end, loaded.program
    new = None if data is None else replaced_data(fitted, data) if fitted.data.used else data
    wanted: dict[str, Callable[[], PerDraw | None]] = {}
    if new is None:
        wanted["posterior_predictive"] = lambda: front_end.simulator(None)
    else:
        wanted["predictions"] = lambda: front_end.simulator(new)
        wanted["predictions_log_likelihood"] = lambda: front_end.likelihood(new)
    if log_likelihood:
        wanted["log_likelihood"] = lambda: front_end.likelihood(None)
    jobs = {group: job for group, make in wanted.items() if (job := make())}
    if not jobs or (log_likelihood and "log_likelihood" not in jobs):
        raise InputError(
            "The model needs `predict` to simulate observations, and `log_likelihood` for their "
            "density (on new data, with every column that it takes). In Stan they are generated "
            "quantities, the second named `log_lik`."
        )
    return jobs


def _variables(example: Mapping[str, Any]) -> list[Variable]:
    check_names(example)
    return [Variable(n, v.shape[1:], integer=v.dtype.kind in "iub") for n, v in example.items()]


def _labelled(variable: Variable, loaded: Loaded, is_new: bool) -> Variable:
    """With the dimensions of the observed data of that name, so that ArviZ pairs them."""
    if variable.name not in loaded.program.observed:
        return variable
    observed = loaded.program.observed[variable.name].variable
    if is_new and len(observed.shape) == len(variable.shape):
        return replace(variable, dims=observed.dims)
    is_alike = not is_new and observed.shape == variable.shape
    return replace(observed, integer=variable.integer) if is_alike else variable


def _filled(table: Table, sample: Sample, job: PerDraw, rng: np.random.Generator) -> Table:
    step = max(BLOCK_VALUES // (sample.chains * (table.width + sample.posterior_width)), 1)
    for start in range(0, sample.draws, step):
        rows = sample.rows(start, min(start + step, sample.draws))
        results = job(rows.reshape(-1, rows.shape[2]), rng)
        for variable in (field.variable for field in table.fields):
            result = results.get(variable.name, np.zeros(0))
            if result.shape[1:] != variable.shape or (variable.integer and np.any(result % 1 != 0)):
                raise InputError(
                    f"{variable.name!r} must keep its shape and type from draw to draw."
                )
        table.append([results[f.variable.name].reshape(*rows.shape[:2], -1) for f in table.fields])
        table.write()
        table.stage.flush()
        table.settle()
    return table


@np.errstate(all="ignore")
def _add_density(stage: Stage, terms: Sample) -> None:
    """Each new observation's likelihood, averaged over the draws."""
    for variable in terms.posterior:
        logs, errors = [], []
        for block in terms.blocks(terms.columns(variable.name)):
            logs.append(logsumexp(block, axis=(1, 2)) - np.log(block[0].size))
            errors.append(diagnostics.standard_error(np.exp(block - logs[-1][:, None, None])))
        for suffix, parts in (("", logs), ("_mcse", errors)):
            values = np.concatenate(parts).reshape(variable.shape)
            stage.constant(
                f"predictive_density/{variable.name}{suffix}", values, variable.dimensions
            )
    stage.group("predictive_density", scale="log")
