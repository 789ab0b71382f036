"""The search: walls, units, roughness, other modes, and what it costs."""

import re
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.store.run import Run
from samplers import InputError, Interval, Model, Real
from samplers.adaptation.ascent import STRIDE, Ascent, Place
from samplers.adaptation.batches import Batch, Space, completed, evaluated, together
from samplers.adaptation.modes import Mode
from samplers.adaptation.preflight import find_starts
from samplers.adaptation.settings import Settings
from samplers.adaptation.warmup import Planner
from samplers.kernels.density import Density
from samplers.model.program import bind
from scripts.measure import suites
from scripts.measure.targets import TARGETS
from tests.answers import assert_mean


def searched(model, seed):
    """The first phase of warm-up."""
    program = bind(model, {})
    planner, density = Planner(program, Settings(seed)), Density(program, np.random.default_rng())
    starts, evaluations = find_starts(program, seed, 4)
    job = planner.searched(planner.first(starts, 4, evaluations))
    return completed(job, lambda batch: evaluated(density, batch))


@given(
    seed=st.integers(0, 10**6),
    size=st.integers(1, 3),
    is_oblique=st.booleans(),
    has_gradient=st.booleans(),
)
@pytest.mark.slow
def test_chains_start_in_both_of_two_modes_whatever_walls_cut_them(
    seed, size, is_oblique, has_gradient
):
    rng = np.random.default_rng(seed)
    walls = np.eye(size) + is_oblique * rng.uniform(0, 0.5, (size, size))
    centre, scale = rng.normal(size=size), 10 ** rng.uniform(-1, 1, size)

    def log_density(x, y):
        height = -0.5 * (((abs(x) - 4) / 0.2) ** 2 + np.sum(((y - centre) / scale) ** 2))
        return height if np.all((walls @ y > 0) & (y < 5)) else -np.inf

    def gradient(x, y):
        return log_density(x, y), (4 * np.sign(x) - x) / 0.04, (centre - y) / scale**2

    model = Model(
        parameters={"x": Real(), "y": Real(size)},
        log_density=log_density,
        gradient=gradient if has_gradient else None,
        initial=lambda: {"x": 4.0, "y": 1.0},
    )
    assert set(np.sign(searched(model, seed).starts[:, 0])) == {-1, 1}


@given(seed=st.integers(0, 10**6), size=st.integers(1, 6), roughness=st.sampled_from([0, 0.02]))
def test_a_normal_is_found_and_weighed_in_any_units(seed, size, roughness):
    rng = np.random.default_rng(seed)
    scales = 10 ** rng.uniform(-15, 15, size)
    centre = scales * rng.normal(size=size) * 10 ** rng.uniform(0, 6, size)
    whiten = np.linalg.inv(np.linalg.cholesky(0.1 * np.eye(size) + 0.9))

    def log_density(x):
        noise = zlib.crc32(x.tobytes()) / 2**31 - 1
        return -0.5 * np.sum((whiten @ ((x - centre) / scales)) ** 2) + roughness * noise

    start = centre + scales * rng.normal(size=size)
    model = Model(
        parameters={"x": Real(size)}, log_density=log_density, initial=lambda: {"x": start}
    )
    phase = searched(model, seed)
    mean, factor = phase.tunings[0].mixture.moments()
    assert phase.progress.learnt > 0.6 and not phase.modes
    np.testing.assert_allclose((mean - centre) / scales, 0, atol=0.3)
    np.testing.assert_allclose(np.linalg.norm(factor, axis=1) / scales, 1, atol=0.3)


@pytest.mark.parametrize("seed", range(4))
def test_the_other_labelling_of_a_mixture_is_found_from_a_best_fit(sample, seed):
    rng = np.random.default_rng(seed)
    y = np.concatenate([rng.normal(20, 2, 70), rng.normal(31, 4, 130)])

    def log_prob(theta):
        means, widths, share = theta[:2, None], theta[2:4, None], theta[4]
        if not (
            np.all((means > 0) & (means < 60) & (widths > 0.5) & (widths < 20)) and 0 < share < 1
        ):
            return -np.inf
        return np.log(
            [share, 1 - share] @ (np.exp(-0.5 * ((y - means) / widths) ** 2) / widths)
        ).sum()

    tree = sample(log_prob, initial=[20, 31, 2, 4, 0.35], seed=seed)
    assert tree.attrs["status"] == "converged"
    assert_mean(tree.posterior.theta[..., 0] < tree.posterior.theta[..., 1], 0.5)


def test_the_effort_is_the_users_to_set_and_the_notes_say_it(sample):
    model, looks = TARGETS["modes of unequal weight"].model, {}
    for effort in ("off", "auto", "thorough"):
        sample(model, explore=effort, out=effort, max_draws=20)
        notes = " ".join(Run(effort).status().notes)
        looks[effort] = [int(n.replace(",", "")) for n in re.findall(r"([\d,]+) looks", notes)]
    assert not looks["off"] and "--explore" in " ".join(Run("off").status().notes)
    assert 0 < 10 * looks["auto"][0] < looks["thorough"][0]
    with pytest.raises(InputError, match="explore"):
        sample(model, explore="some")


@pytest.mark.parametrize("name", ["xray", "jitter", "period", "distances"])
@pytest.mark.slow
def test_a_flat_function_costs_fewer_calls_than_emcee(name):
    attempts = [suites.ours(None, name, 400, seed) for seed in range(1, 6)]
    assert {attempt.outcome for attempt in attempts} == {"right"}
    calls = np.median([attempt.cost.calls for attempt in attempts])
    assert calls < suites.theirs("emcee", None, name, 400, False).calls


def test_jobs_that_share_batches_get_their_own_values():
    def job(size):
        first = yield Batch(np.full((size, 1), size))
        second = yield Batch(first + 1)
        return second.ravel().tolist() if size != 2 else (yield Batch(second[:1])).item()

    results = completed(together(map(job, (1, 2, 3))), lambda batch: 10 * batch.positions)
    assert results == [[110], 2100, [310] * 3]


def test_the_foot_of_a_narrow_peak_is_not_taken_for_a_known_modes_tail():
    model = Model(parameters={"x": Real(4)}, log_density=lambda x: -0.5 * np.sum(x**2))
    space = Space(bind(model, {}), np.arange(4), np.random.default_rng())
    mode, position = Mode(np.zeros(4), 0.0, np.eye(4), 0.0, 0.1), np.full(4, 2.0)
    assert mode.holds(space, Place(position, -8.0, mode.factor))
    assert not mode.holds(space, Place(position, -5.0, mode.factor))


def two_levels(y, scale):
    """A centred hierarchy, whose density rises without bound as its scale shrinks."""

    def log_density(mean, scale, effects):
        squares = np.sum((effects - mean) ** 2) / scale**2 + np.sum((y - effects) ** 2)
        return -y.size * np.log(scale) - 0.5 * (squares + (mean / 1000) ** 2)

    def gradient(mean, scale, effects):
        pulls = (effects - mean) / scale**2
        on_scale = (np.sum(pulls * (effects - mean)) - y.size) / scale
        density = log_density(mean, scale, effects)
        return density, pulls.sum() - mean / 1e6, on_scale, y - effects - pulls

    parameters = {"mean": Real(), "scale": scale, "effects": Real(y.size)}
    return Model(parameters=parameters, log_density=log_density, gradient=gradient)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_chains_start_near_the_mass_when_every_ascent_ends_in_a_funnel(seed):
    y = 300 + np.random.default_rng(seed).normal(size=20)
    phase = searched(two_levels(y, Interval(0, 50)), seed)
    assert np.abs(phase.starts[:, 2:] - 300).max() < 20
    assert phase.progress.has_gaps


def test_an_ascent_does_not_leap_far_into_a_bound():
    model, visited = two_levels(np.arange(10.0) * 1e6, Interval(0, 5)), []
    program = bind(model, {})
    space, rng = Space(program, np.arange(12), None), np.random.default_rng(0)
    density, start = Density(program, rng), rng.uniform(-2, 2, 12)

    def evaluate(batch):
        visited.extend(batch.positions[:, 1])
        return evaluated(density, batch)

    completed(Ascent(space, 0.0).run(Place(start, density.at(start), np.eye(12))), evaluate)
    assert 0 < np.abs(visited[1] - start[1]) <= STRIDE * (1 + 1e-9)
