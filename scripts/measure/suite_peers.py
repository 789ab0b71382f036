"""emcee and nautilus on a flat function, and nutpie on a Stan program, each at its best setting.

Each gives a Cost, or None if it reached no trustworthy answer in its time.
"""

import time
import warnings
from typing import NamedTuple

import numpy as np

from runner.inputs.loading import load_model
from samplers import diagnostics
from samplers.frontends.stan_library import CompiledStan
from samplers.frontends.stan_model import declared_data

WALKERS = 32
BURN_IN = 10  # autocorrelation times, and none of the fifty that emcee's manual asks for
MEASURED_TIMES = 50
LIVE_POINTS = 500
CHAINS = 4
# nutpie has failed unless it gets this far. Beyond, its cost is scaled to the ESS asked for.
USABLE_RHAT, USABLE_ESS, USABLE_DIVERGENT = 1.05, 100, 0.01


class Cost(NamedTuple):
    calls: float
    seconds: float  # of CPU
    depth: float | None  # calls that must come one after another, given 32 workers


def _cheapest(costs):
    return min(filter(None, costs), key=lambda cost: cost.calls, default=None)


def emcee(problem, ess, patience):
    """From the autocorrelation time. The depth is that of 64 walkers on a pool of 32."""
    import emcee

    def cost(moves):
        start, rng = problem["START"], np.random.default_rng(1)
        state = start + problem.get("BALL", 1e-4 * start) * rng.normal(size=(WALKERS, start.size))
        sampler = emcee.EnsembleSampler(WALKERS, start.size, problem["log_prob"], moves=moves)
        sampler.random_state = np.random.RandomState(1).get_state()
        seconds, tau = 0.0, np.inf
        while sampler.iteration < 2 * MEASURED_TIMES * tau and seconds < patience:
            began = time.process_time()
            state = sampler.run_mcmc(state, 1000, skip_initial_state_check=True)
            seconds += time.process_time() - began
            tau = sampler.get_autocorr_time(discard=sampler.iteration // 4, tol=0).max()
        if not sampler.iteration > BURN_IN * tau:
            return None
        steps = tau * (BURN_IN + ess / WALKERS)
        depth = 2 * tau * (BURN_IN + ess / (2 * WALKERS))
        return Cost(WALKERS * steps, seconds * steps / sampler.iteration, depth)

    with np.errstate(all="ignore"):
        return _cheapest(cost(moves) for moves in (emcee.moves.DEMove(), None))


def nautilus(problem, ess, patience):
    """It gets the box, and no start."""
    from nautilus import Sampler

    low, high, began = problem["LOW"], problem["HIGH"], time.process_time()
    sampler = Sampler(
        lambda unit: low + unit * (high - low),
        problem["log_prob"],
        n_dim=low.size,
        n_live=LIVE_POINTS,
        seed=1,
    )
    with warnings.catch_warnings(action="ignore"):
        has_finished = sampler.run(n_eff=ess, timeout=patience)
    return Cost(sampler.n_like, time.process_time() - began, None) if has_finished else None


def nutpie_model(program, data):
    """On the library that we use, without the generated quantities, which nobody judges."""
    from nutpie import _lib
    from nutpie.compile_stan import CompiledStanModel

    front_end = load_model(program, data).front_end
    source = front_end.stated.without("generated quantities")
    compiled = CompiledStan.of(source, declared_data(source, front_end.data))
    library = _lib.StanLibrary(compiled.library)
    model = _lib.StanModel(library, {}, {}, {}, compiled.seed, compiled.data, None)
    return CompiledStanModel(_coords={}, data={}, code="", library=library, dims={}, model=model)


def nutpie_run(model, adaptation, draws, patience):
    """Its trace and CPU seconds."""
    import nutpie

    began = time.process_time()
    options = {"chains": CHAINS, "cores": 1, "seed": 1, "progress_bar": False, "blocking": False}
    sampler = nutpie.sample(model, draws=draws, adaptation=adaptation, **options)
    try:
        return sampler.wait(timeout=patience), time.process_time() - began
    except TimeoutError:
        sampler.cancel()
        return None, None


def nutpie(files, ess, patience):
    """Its warm-up and the shortest part of its draws that passes our rule."""
    model = nutpie_model(*files)

    def cost(adaptation, draws):
        trace, seconds = nutpie_run(model, adaptation, draws, patience)
        if trace is None:
            return None
        arrays = (x.values.reshape(CHAINS, draws, -1) for x in trace["posterior"].values())
        columns = np.moveaxis(np.concatenate(list(arrays), axis=2), 2, 0)
        columns = columns[~diagnostics.is_constant(columns.min((1, 2)), columns.max((1, 2)))]
        warmup, steps = (trace[f"{p}sample_stats"]["n_steps"].values for p in ("warmup_", ""))
        for length in np.geomspace(100, draws, 12).round().astype(int):
            found = diagnostics.measure(np.ascontiguousarray(columns[..., :length]))
            reached, rhat = min(found.ess_bulk.min(), found.ess_tail.min()), found.rhat.max()
            if reached >= ess and rhat < 1.01:
                break
        if not (rhat < USABLE_RHAT and reached > USABLE_ESS):
            return cost(adaptation, 4 * draws) if 4 * seconds < patience else None
        if trace["sample_stats"]["diverging"].values.mean() >= USABLE_DIVERGENT:
            return None
        each = warmup.sum(axis=1) + steps[:, :length].sum(axis=1) * max(ess / reached, 1)
        return Cost(each.sum(), seconds * each.sum() / (warmup.sum() + steps.sum()), each.max())

    with warnings.catch_warnings(action="ignore"):
        return _cheapest(cost(adaptation, 1000) for adaptation in ("diag", "low_rank"))
