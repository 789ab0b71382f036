"""What "converged" may and may not be said of."""

import re
import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from runner.convergence.hazards import stuck_stretches
from runner.convergence.pacing import next_check
from runner.options import Options
from runner.store.run import Run
from samplers import BirthDeath, Integer, Interval, Metropolis, Model, Real, diagnostics
from samplers.adaptation.families import Guess, NoUTurn
from samplers.adaptation.phase import Phase
from samplers.chain.advancing import Chain
from samplers.kernels.sweep import DIVERGENCES
from samplers.model.program import bind
from scripts.measure.calibrate import attempt
from scripts.measure.targets import TARGETS, switched_effect, two_modes
from tests.answers import assert_mean
from tests.conftest import mcmc


def normal(**others):
    return Model(
        parameters={"x": Real(), "y": Real()},
        log_density=lambda x, y: -0.5 * (x * x + y * y),
        **others,
    )


def assert_not_converged(tree, *words):
    assert tree.attrs["status"] == "not_converged"
    assert all(word in tree.attrs["reasons"] for word in words), tree.attrs["reasons"]
    assert tree.posterior.sizes["draw"] < 1_000_000, "it did not stop by itself"


@pytest.mark.parametrize("seed", range(4))
def test_a_start_in_one_of_two_equal_modes_gives_both(sample, seed):
    tree = sample(lambda theta: -0.5 * (abs(theta[0]) - 10) ** 2, initial=[10.0], seed=seed)
    assert_mean(tree.posterior.theta > 0, 0.5)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.slow
def test_no_target_of_the_calibration_is_called_converged_and_wrong(name):
    outcome = attempt(name, 1)
    assert not outcome.wrong and (outcome.converged or not TARGETS[name].well_behaved)


def test_a_constant_derived_quantity_converges_and_is_shown_so(sample):
    assert sample(normal(derived=lambda: {"one": 1.0}), out="run").attrs["status"] == "converged"
    assert any(
        line.split()[:3] == ["one", "1", "constant"]
        for line in mcmc("summary", "run").out.splitlines()
    )


def test_a_derived_nan_never_passes_unless_it_is_not_watched(sample):
    model = normal(derived=lambda x: {"root": np.sqrt(x)})
    assert_not_converged(sample(model), "root", "NaN")
    assert sample(model, monitor=["x", "y"]).attrs["status"] == "converged"


@pytest.mark.parametrize("everywhere", [True, False])
def test_a_parameter_that_never_moves_is_named(sample, everywhere):
    def propose(rng, y):
        frozen = everywhere or y % 1 == 0.5
        return (y if frozen else y + rng.normal()), 0.0

    starts = iter([0.5, 0.25] + [None] * 10**4)

    def initial(rng):
        return {"y": next(starts) or rng.normal()}

    model = normal(moves=[Metropolis("y", propose)], initial=initial)
    assert_not_converged(
        sample(model, chains=4, warmup=200) if everywhere else unsearched(sample, model),
        "y never moves",
    )


def unsearched(sample, model):
    """The search would move the starts; it is not made where a length varies."""
    import dataclasses

    birth = BirthDeath("k", lambda rng: rng.normal(), lambda new: stats.norm.logpdf(new))
    return sample(
        dataclasses.replace(
            model,
            parameters={**model.parameters, "k": Integer(0, 1), "z": Real("k")},
            log_density=lambda x, y, z: -0.5 * (x * x + y * y + np.sum(z**2 + np.log(2 * np.pi))),
            moves=[*model.moves, birth],
        ),
        warmup=200,
    )


def test_two_equal_modes_are_weighted_equally(sample):
    assert_mean(sample(TARGETS["equal modes"].model).posterior.x > 0, 0.5)


@pytest.mark.parametrize("chains", [1, 4])
def test_a_sampler_that_cannot_cross_says_where_the_modes_are(sample, chains):
    assert_not_converged(
        sample(TARGETS["equal modes"].model, sampler="metropolis", chains=chains), "near (x=["
    )


def test_one_point_from_initial_still_gives_spread_starts(sample):
    starts = sample(normal(initial=lambda: {"x": 0.0, "y": 0.0})).starts["values"].values
    assert np.ptp(starts, axis=0).min() > 0.3


def test_a_flat_direction_stops_by_itself_and_is_named(sample):
    model = Model(
        parameters={"a": Real(), "b": Real(), "c": Real()},
        log_density=lambda a, b, c: -0.5 * ((a + b) ** 2 + c * c),
    )
    assert_not_converged(sample(model), "a, b drift")


@pytest.mark.slow
def test_divergences_that_cannot_be_cured_are_a_reason(sample):
    def log_density(v, x):  # more funnels than there can be hubs
        return np.sum(-(v**2) / 32 - v - 0.5 * np.exp(-2 * v) * x**2)

    def gradient(v, x):
        return log_density(v, x), -v / 16 - 1 + np.exp(-2 * v) * x**2, -x * np.exp(-2 * v)

    parameters = {"v": Real(12), "x": Real(12)}
    model = Model(parameters=parameters, log_density=log_density, gradient=gradient)
    assert_not_converged(sample(model, sampler="nuts", warmup=100, max_draws=1000), "diverged")


def test_a_flat_density_on_an_interval_converges(sample):
    tree = sample(Model(parameters={"x": Interval(2, 5)}, log_density=lambda x: 0.0))
    assert tree.attrs["status"] == "converged"
    assert_mean(tree.posterior.x, 3.5)


def jumping(log_likelihood, centre):
    return Model(
        parameters={"k": Integer(0, 3), "z": Real("k")},
        log_prior=lambda z: -0.5 * np.sum(z**2 + np.log(2 * np.pi)),
        log_likelihood=log_likelihood,
        moves=[
            BirthDeath(
                "k",
                lambda rng: rng.normal(centre),
                lambda new: -0.5 * ((new - centre) ** 2 + np.log(2 * np.pi)),
            )
        ],
    )


def test_a_flat_likelihood_gives_the_prior_on_k(sample):
    k = sample(jumping(lambda: 0.0, 0.5), ess=3000).posterior.k.values
    assert_mean(k[..., None] == np.arange(4), 0.25)


def test_k_may_rest_only_where_the_jumps_show_that_it_should(sample):
    assert_not_converged(sample(jumping(lambda: 0.0, 1000.0)), "k")
    tree = sample(jumping(lambda k: -200.0 * (k - 2) ** 2, 0.0))
    assert tree.attrs["status"] == "converged" and (tree.posterior.k == 2).all()


@pytest.mark.parametrize("chains", [1, 64])
def test_one_long_chain_and_many_short_ones(sample, chains):
    tree = sample("example:mixture", chains=chains, ess=1000)
    assert tree.attrs["status"] == "converged"
    assert_mean(tree.posterior.x, 1.2)


def test_mcse_stops_on_the_precision_of_the_means(sample):
    error = diagnostics.standard_error(
        sample("example:mixture", mcse=0.005).posterior.x.values[None]
    )[0]
    assert 0.004 < error <= 0.005


def test_limits_end_a_run_with_reasons_and_code_3():
    ended = mcmc("run", "example:mixture", "--inline", "--max-draws", 40, "--json", code=3).json
    assert (ended["status"], ended["draws"], len(ended["acceptance"])) == ("not_converged", 40, 4)
    assert "limit of 40 draws" in ended["reasons"][0] and any("ESS" in r for r in ended["reasons"])


def test_tempering_weighs_unequal_modes_in_ten_dimensions(sample):
    tree = sample(two_modes(10, 0.25, (-2.0, 2.5), (0.5, 0.8)).model, sampler="tempering", ess=3000)
    assert tree.attrs["status"] == "converged"
    assert (tree.posterior.x.mean("x_dim_0") < 0).mean() == pytest.approx(0.25, abs=0.03)
    assert (
        abs(tree.attrs["log_evidence"] - 5 * np.log(2 * np.pi))
        < 3 * tree.attrs["log_evidence_error"]
    )


def test_tempering_gives_the_evidence(sample):
    y = np.array([3.0, -1.0, 0.5])
    model = Model(
        parameters={"x": Real(3)},
        log_prior=lambda x: -0.5 * np.sum((x / 5) ** 2 + np.log(50 * np.pi)),
        log_likelihood=lambda x: -0.5 * (((y - x) / 0.2) ** 2 + np.log(0.08 * np.pi)),
    )
    sample(model, sampler="tempering", out="run", ess=2000)
    status, exact = Run("run").status(), stats.norm.logpdf(y, 0, np.sqrt(25.04)).sum()
    assert abs(status.log_evidence - exact) < 3 * status.log_evidence_error < 0.3


@given(goal=st.integers(10**5, 10**9), is_limit=st.booleans())
def test_the_checks_planned_for_a_long_run_cost_a_third_more_than_the_last(goal, is_limit):
    target, checks = Options(max_draws=goal if is_limit else 10**10), [20_000]
    while checks[-1] < goal:
        need = (10**11 if is_limit else goal) / checks[-1]
        checks.append(next_check(checks[-1], need, checks[-1], target))
    assert checks[-1] < 1.03 * goal and sum(checks[1:]) < 1.34 * checks[-1]


@pytest.mark.parametrize("name", ["needle at initial", "unknown frequency"])
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_the_one_peak_with_mass_among_many(name, seed):
    outcome = attempt(name, seed)
    assert outcome.converged and not outcome.wrong and outcome.evaluations < 100_000


def test_a_period_in_ten_years_of_velocities(sample, reference):
    problem = runpy.run_path(reference / "science/period.py")
    for seed in range(10):
        period = sample(problem["log_prob"], initial=problem["START"], seed=seed).posterior.theta
        assert abs(period[..., 0] - 4.2307).max() < 0.002


def test_a_needle_at_initial_is_met_where_no_search_is_made(sample):
    def terms(x):
        return -0.5 * (x / 3) ** 2, 40 - 0.5 * ((x - 1) / 1e-6) ** 2

    def log_density(x, y):
        return np.logaddexp(*terms(x)) - 0.5 * np.sum(y**2)

    def gradient(x, y):
        share = np.exp(terms(x)[1] - np.logaddexp(*terms(x)))
        return log_density(x, y), share * (1 - x) * 1e12 - (1 - share) * x / 9, -y

    others = {"gradient": gradient, "initial": lambda: {"x": 1.0}}
    model = Model(parameters={"x": Real(), "y": Real(205)}, log_density=log_density, **others)
    tree = sample(model, warmup=150, max_draws=20)
    assert (abs(tree.posterior.x - 1) < 1e-4).any()


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_an_effect_that_rests_on_or_off_is_not_called_constant(sample, seed):
    """The chains switch about once in 10,000 steps, so these runs are too short to weigh it."""
    tree = sample(switched_effect(0.45).model, seed=seed, warmup=400, max_draws=1000)
    assert tree.attrs["status"] == "not_converged"
    assert tree.posterior.g.std() > 0 or "g is seldom or never" in tree.attrs["reasons"]


def test_an_effect_that_is_plainly_on_is_constant(sample):
    tree = sample(switched_effect(1.0).model)
    assert tree.attrs["status"] == "converged" and (tree.posterior.g == 1).all()


def test_advice_offers_only_what_the_run_could_change_to(sample):
    def offered(name, **options):
        reasons = sample(TARGETS[name].model, **options).attrs["reasons"]
        assert reasons
        return set(re.findall(r"--sampler (\w+)|or (tempering)", reasons))

    assert offered("equal modes", sampler="metropolis") >= {("tempering", "")}
    # Tempering would be refused here, and there is no gradient.
    assert offered("discrete modes", max_draws=2000) <= {("slice", "")}


@pytest.mark.slow
def test_thinning_does_not_hide_a_poor_bfmi(sample):
    def log_density(x):  # a Student-t, whose scale no coordinate holds
        return -17.5 * np.log(5 + np.sum(x**2))

    def gradient(x):
        return log_density(x), -35 * x / (5 + np.sum(x**2))

    model = Model(parameters={"x": Real(30)}, log_density=log_density, gradient=gradient)
    options = {"sampler": "nuts", "warmup": 500, "ess": 50}
    every = sample(model, thin=1, max_draws=6000, rhat=1.0001, **options)
    energy = every.sample_stats.energy.values
    by_step = np.mean(np.diff(energy) ** 2) / energy.var()
    assert every.attrs["bfmi"] == pytest.approx(by_step, rel=0.1)
    thinned = sample(model, thin=30, max_draws=200, out="thinned", **options)
    assert thinned.attrs["bfmi"] < 0.3 and "BFMI is 0." in thinned.attrs["reasons"]


@pytest.mark.parametrize(("slope", "diverges"), [(0.0, False), (1e4, True)])
def test_a_step_flung_beyond_a_wall_diverges_and_a_calm_one_does_not(slope, diverges):
    def log_density(x):
        return -0.5 * x**2 - slope * max(x - 0.5, 0) if abs(x) < 0.6 else -np.inf

    model = Model(
        parameters={"x": Real()},
        log_density=log_density,
        gradient=lambda x: (log_density(x), -x - slope * (x > 0.5)),
    )
    tuning = replace(NoUTurn.first(Guess(np.arange(1), np.zeros(1))), step_sizes={"nuts": 0.2})
    starts = {"starts": np.zeros((1, 1)), "start_densities": np.zeros(1)}
    phase = Phase(index=0, kind="sampling", tunings=[tuning], **starts)
    rows = Chain(bind(model, {}), phase, 0, 0).begin().advance(500)
    assert rows["statistics"][:, DIVERGENCES].any() == diverges


@pytest.mark.parametrize("rejected", [0.05, 0.3, 0.7])
def test_chance_rejections_are_not_taken_for_a_chain_that_is_stuck(rejected):
    rng = np.random.default_rng(0)
    densities = np.cumsum(rng.random((4, 5000)) > rejected, axis=1).astype(float)
    assert stuck_stretches(densities)[0] < 5
    densities[2, 1000:1100] = densities[2, 1000]
    draws, times = stuck_stretches(densities)
    assert draws > 60 and 1 <= times <= 2
