"""Probes look for other modes where the search cannot."""

import dataclasses
import itertools

import numpy as np
import pytest

from runner.coordinator.ledger import decision
from runner.store.run import Run
from samplers import Gibbs, Integer, Model, Real
from samplers.adaptation import probing
from samplers.adaptation.probe import Prober
from samplers.adaptation.region import Region
from samplers.adaptation.settings import Settings
from samplers.adaptation.warmup import Planner
from samplers.model.program import bind
from scripts.measure.faults import same_run
from scripts.measure.targets import TARGETS, modes_above_a_funnel
from tests.answers import assert_mean


def many_dimensions(drop):
    """The mode at x = -4 lies this far below that at 4."""

    def log_density(x, y):
        return -50 * (abs(x) - 4) ** 2 - drop * (x < 0) - 0.5 * np.sum(y**2)

    return Model(
        parameters={"x": Real(), "y": Real(205)},
        log_density=log_density,
        gradient=lambda x, y: (log_density(x, y), 100 * (4 * np.sign(x) - x), -y),
        initial=lambda: {"x": 4.0},
    )


def notes_of(out):
    return " ".join(Run(out).status().notes)


@pytest.mark.parametrize(("drop", "side"), [(300.0, 4), (-300.0, -4)])
def test_chains_end_in_the_mode_with_the_mass_wherever_they_begin(sample, drop, side):
    tree = sample(many_dimensions(drop), out="run")
    assert tree.attrs["status"] == "converged"
    assert_mean(tree.posterior.x, side)
    assert ("found little mass" if drop > 0 else "settled apart") in notes_of("run")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_low_mode_with_half_the_mass_is_known_by_its_width(sample, seed):
    def log_density(x, y):
        sd = 1.0 if x > 0 else 3.0
        return -50 * (abs(x) - 4) ** 2 - 0.5 * np.sum((y / sd) ** 2) - y.size * np.log(sd)

    def gradient(x, y):
        return log_density(x, y), 100 * (4 * np.sign(x) - x), -y / (1 if x > 0 else 9)

    model = dataclasses.replace(many_dimensions(0.0), log_density=log_density, gradient=gradient)
    assert set(np.sign(sample(model, seed=seed, max_draws=20).posterior.x.values).flat) == {-1, 1}


def test_rare_values_among_many_integers_keep_no_probe_out(sample):
    model = Model(
        parameters={"on": Integer(0, 1, shape=3000)},
        log_density=lambda on: np.log(0.003 / 0.997) * np.sum(on),
        moves=[Gibbs("on", lambda rng: 1.0 * (rng.random(3000) < 0.003))],
    )
    sample(model, out="run", warmup=30, max_draws=8)
    assert "20 joined the chains" in notes_of("run")


def test_one_chain_stops_and_says_where_the_other_mode_is(sample):
    tree = sample(many_dimensions(0.0), chains=1)
    assert tree.attrs["status"] == "not_converged" and "near (x=-" in tree.attrs["reasons"]


def test_many_chains_give_a_whole_group_to_the_other_mode(sample):
    x = sample(many_dimensions(0.0), chains=32, warmup=300, max_draws=20).posterior.x
    sides = np.sign(x.mean("draw").values).reshape(4, 8)
    assert set(sides[0]) == {-1, 1} and np.all(sides == sides[0])


@pytest.mark.parametrize(("size", "seed"), [(4, 0), (8, 1), (8, 2), (12, 3)])
@pytest.mark.slow
def test_chains_that_climb_out_of_necks_keep_to_both_modes(sample, size, seed):
    x = sample(modes_above_a_funnel(size).model, seed=seed, max_draws=200).posterior.x
    assert 0.1 < (x > 0).mean() < 0.9


@pytest.mark.slow
def test_probes_find_the_mode_that_ascents_into_a_funnel_hide(sample):
    tree = sample(modes_above_a_funnel(8, with_gradient=True).model, max_draws=200)
    assert 0.1 < (tree.posterior.x > 0).mean() < 0.9


@pytest.mark.parametrize("name", ["modes beside jumps", "modes in 211 dimensions"])
def test_no_probe_depends_on_those_that_its_worker_ran_before(sample, monkeypatch, name):
    model, options = TARGETS[name].model, {"warmup": 200, "max_draws": 50}
    in_turn, advance = sample(model, out="run", **options), Prober.advance

    def afresh(prober, count):
        successor = Prober(prober.density.program, prober.phase, prober.seed, prober.number)
        successor.begin(prober.snapshot())
        prober.rows += 1
        return advance(successor, 1)

    monkeypatch.setattr(Prober, "advance", afresh)
    assert "probes" in notes_of("run") and same_run(sample(model, **options), in_turn)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_a_mode_is_not_dropped_beside_one_that_is_higher_only_by_its_correlation(sample, seed):
    model = TARGETS["correlated mode, 211 dimensions"].model
    tree = sample(model, seed=seed, warmup=150, max_draws=8)
    assert set(np.sign(tree.posterior.x.values).flat) == {-1, 1}


def test_a_probe_that_is_still_climbing_is_not_given_up():
    rng = np.random.default_rng(0)
    region = Region.of(rng.normal(size=(500, 3)), rng.normal(size=500))
    positions = 50 + rng.normal(size=(30, 3))
    assert region.has_stranded(positions, rng.normal(-300, 1, 30))
    assert not region.has_stranded(positions, np.linspace(-400, -300, 30))


def phases_of(out):
    run = Run(out)
    return list(itertools.takewhile(bool, (decision(run, n) for n in itertools.count())))


def test_the_verdict_is_told_of_a_find_that_warm_up_keeps_undoing(sample, monkeypatch):
    monkeypatch.setattr(probing, "_with_chains_at", lambda _program, phase, *_: phase)
    tree = sample(many_dimensions(0.0), out="run")
    assert (tree.posterior.x > 0).all() and tree.attrs["status"] == "not_converged"
    assert "A probe settled near (x=-" in tree.attrs["reasons"]
    # Warm-up follows the last find too, so that no kept draw is on its way from a probe.
    before, sampling = phases_of("run")[-2:]
    assert (before.kind, sampling.progress.finds) == ("warmup", probing.MOST_FINDS)


def test_probes_follow_a_return_to_warm_up(sample):
    sample(model := many_dimensions(300.0), out="run", max_draws=8)
    sampling = phases_of("run")[-1]
    again = Planner(bind(model, {}), Settings(1)).again(sampling, 1000, "divergences")
    assert not probing.are_needed(sampling) and probing.are_needed(again)
