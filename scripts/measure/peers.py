"""Other samplers on our model files, each at a named setting.

Each returns its draws by name, and its evaluations before and during them. emcee and Cobaya start
at the best mode and are given its covariance, free of charge.
"""

import logging
import runpy
import time
import warnings
from typing import NamedTuple

import numpy as np

from runner.inputs.loading import load_model
from samplers import Positive, diagnostics
from samplers.adaptation.batches import Space, completed, evaluated
from samplers.adaptation.preflight import find_starts
from samplers.adaptation.search import Search
from samplers.adaptation.settings import Settings
from samplers.chain.compiling import compile_agreeing
from samplers.kernels.density import Density
from samplers.model.variable import split_row
from scripts.measure.posteriordb import scalars

ENOUGH_ESS = 1000  # a peer's rate is taken at this ESS, and scaled
PATIENCE = 60  # seconds
BURN_IN = 0.1  # of the steps


class Result(NamedTuple):
    draws: dict
    warmup: int
    sampling: int

    @property
    def ess(self):
        found = diagnostics.measure(np.array(list(scalars(self.draws).values()), dtype=float))
        return float(np.nan_to_num(min(found.ess_bulk.min(), found.ess_tail.min())))


class Unconstrained:
    """A NumPy model as the flat function that emcee and Cobaya take."""

    def __init__(self, model, data, seed, compiled=True):
        self.program = load_model(model, data).program
        self.rng = np.random.default_rng(seed)
        starts, _ = find_starts(self.program, seed, 8)
        if compiled:  # only where evaluations are counted, and not timed
            compile_agreeing(self.program, starts)
        self.density = Density(self.program, self.rng)
        space = Space(self.program, np.arange(starts.shape[1]), self.rng)
        search = Search(space, Settings(seed), starts[0], self.density.at(starts[0]))
        self.peak = completed(search.run(1), lambda batch: evaluated(self.density, batch)).modes[0]

    def near_the_mode(self):
        while True:
            point = self.peak.position + 0.3 * self.peak.factor @ self.rng.normal(size=self.size)
            if self.density.at(point) > self.peak.log_density - 5 * self.size:
                return point

    @property
    def size(self):
        return self.peak.position.size

    def result(self, positions, evaluations):
        """`positions` is chain by step by coordinate."""
        kept = positions[:, int(BURN_IN * positions.shape[1]) :]
        kept = kept[:, :: 1 + kept[..., 0].size // 40_000]
        values = np.array([self.density.values_of(x) for x in kept.reshape(-1, self.size)])
        rows = self.density.stored_row_values(values).reshape(*kept.shape[:2], -1)
        draws = split_row(self.program.variables, rows)
        return Result(draws, int(BURN_IN * evaluations), int((1 - BURN_IN) * evaluations))


def _until_enough(more):
    deadline = time.process_time() + PATIENCE
    while (result := more()).ess < ENOUGH_ESS and time.process_time() < deadline:
        pass
    return result


def ensemble(flat, setting, log_prob):
    import emcee

    walkers = max(32, 2 * flat.size + 2)
    moves = emcee.moves.DEMove() if setting == "DEMove" else None
    sampler = emcee.EnsembleSampler(walkers, flat.size, log_prob, moves=moves)
    sampler.random_state = np.random.RandomState(flat.rng.integers(2**31)).get_state()
    return sampler, np.array([flat.near_the_mode() for _ in range(walkers)])


def emcee(model, data, seed, setting):
    flat = Unconstrained(model, data, seed)
    sampler, start = ensemble(flat, setting, flat.density.at)

    def more():
        state = None if sampler.iteration else start
        sampler.run_mcmc(state, max(sampler.iteration // 2, 600), skip_initial_state_check=True)
        return flat.result(sampler.get_chain().swapaxes(0, 1), sampler.iteration * len(start))

    return _until_enough(more)


def cobaya(model, data, seed, _setting):
    from cobaya import run

    flat = Unconstrained(model, data, seed)
    names, factor = [f"p{i}" for i in range(flat.size)], flat.peak.factor
    widths = 300 * np.linalg.norm(factor, axis=1)

    def likelihood(**point):
        return flat.density.at(np.array([point[name] for name in names]))

    info = {
        "likelihood": {"model": {"external": likelihood, "input_params": names}},
        "params": {
            name: {"prior": {"min": x - width, "max": x + width}, "ref": x}
            for name, x, width in zip(names, flat.peak.position, widths, strict=True)
        },
        "sampler": {
            "mcmc": {
                "covmat": factor @ factor.T,
                "covmat_params": names,
                "seed": seed,
                "max_samples": min(2000 * flat.size, 30_000),
                "Rminus1_stop": 0,
                "max_tries": 10**6,
            }
        },
        "debug": logging.ERROR,
    }
    table = run(info)[1].products()["sample"].data
    positions = np.repeat(table[names].to_numpy(), table["weight"].to_numpy().astype(int), axis=0)
    return flat.result(positions[None], len(positions))


def nutpie(model, data, seed, setting, draws=1000, cores=1, patience=PATIENCE):
    import nutpie

    compiled = nutpie.compile_pymc_model(load_model(model, data).front_end.model)
    adaptation = {"low-rank": "low_rank", "diagonal": "diag"}[setting]
    sampler = nutpie.sample(
        compiled,
        draws=draws,
        chains=4,
        cores=cores,
        seed=seed,
        adaptation=adaptation,
        progress_bar=False,
        blocking=False,
    )
    try:
        trace = sampler.wait(timeout=patience)
    except TimeoutError:
        sampler.cancel()
        return None
    kept = {name: x.values for name, x in trace["posterior"].items() if not name.endswith("__")}
    steps = (
        int(trace[group]["n_steps"].sum()) for group in ("warmup_sample_stats", "sample_stats")
    )
    return Result(kept, *steps)


def numpyro(model, data, seed, setting):
    import jax
    import numpyro
    from numpyro.distributions import ImproperUniform, constraints
    from numpyro.infer import MCMC, NUTS

    program, names = load_model(model, data).program, runpy.run_path(str(model))

    def stated():
        values = {}
        for name, slot in program.layout.slots.items():
            is_positive = isinstance(names["parameters"][name], Positive)
            support = constraints.positive if is_positive else constraints.real
            values[name] = numpyro.sample(name, ImproperUniform(support, (), slot.variable.shape))
        takes = program.density.takes
        numpyro.factor(
            "all", names["log_density"](**{n: values.get(n, program.data.get(n)) for n in takes})
        )
        for name, value in names["derived"](**values).items() if "derived" in names else ():
            numpyro.deterministic(name, value)

    kernel = NUTS(stated, dense_mass=setting == "dense")
    mcmc = MCMC(
        kernel,
        num_warmup=500,
        num_samples=1000,
        num_chains=4,
        chain_method="sequential",
        progress_bar=False,
    )
    mcmc.warmup(jax.random.key(seed), extra_fields=["num_steps"], collect_warmup=True)
    warmup = int(mcmc.get_extra_fields()["num_steps"].sum())
    mcmc.run(jax.random.key(seed + 1000), extra_fields=["num_steps"])
    draws = {name: np.asarray(x) for name, x in mcmc.get_samples(group_by_chain=True).items()}
    return Result(draws, warmup, int(mcmc.get_extra_fields()["num_steps"].sum()))


def run_peer(peer, setting, model, data, seed):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return globals()[peer](model, data, seed, setting)
