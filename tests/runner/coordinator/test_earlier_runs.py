"""Starting from another run."""

import shutil

import numpy as np
import pytest

import runner
from samplers import InputError, Model, Positive, Real
from tests.answers import assert_mean
from tests.conftest import mcmc, write_model


def shifted(theta, centre):
    return -0.5 * np.sum((theta - centre) ** 2 * [1, 100, 1e4])


def warm_up_cost(tree):
    return tree.attrs["evaluations"] - int(tree.sample_stats.n_evaluations.sum())


def hamiltonian(size):
    scales = np.geomspace(0.01, 100, size)

    def gradient(x, centre):
        return -np.sum(np.logaddexp(x / scales - centre, centre - x / scales)), -np.tanh(
            x / scales - centre
        ) / scales

    def log_density(x, centre):
        return -np.sum(np.logaddexp(x / scales - centre, centre - x / scales))

    return Model(parameters={"x": Real(size)}, log_density=log_density, gradient=gradient), scales


@pytest.mark.parametrize("centre", [0.002, 0.05, 1000.0])
def test_a_flat_function_stays_right_however_far_it_has_moved(sample, centre):
    first = sample(shifted, initial=np.ones(3), args=(0.0,), explore="off")
    second = sample(shifted, initial=first, args=(centre,), explore="off", seed=2)
    assert_mean(second.posterior.theta, [centre] * 3)
    assert centre > 0.01 or warm_up_cost(second) < warm_up_cost(first)


@pytest.mark.parametrize("size", [40, 220])
@pytest.mark.parametrize("centre", [0.1, 60.0])
@pytest.mark.slow
def test_tuning_with_a_gradient_is_taken_over(sample, size, centre):
    model, scales = hamiltonian(size)
    first = sample(model, {"centre": 0.0}, explore="off")
    second = sample(model, {"centre": centre}, initial=first.attrs["run"], explore="off", seed=2)
    assert_mean(second.posterior.x, centre * scales)
    assert centre > 1 or warm_up_cost(second) < warm_up_cost(first) / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_mode_that_the_new_data_favour_is_found_though_the_old_one_remains(sample, seed):
    def log_prob(theta, odds):
        return np.logaddexp(-50 * np.sum((theta - 3) ** 2), odds - 50 * np.sum((theta + 3) ** 2))

    first = sample(log_prob, initial=[3.0, 3.0], args=(-80.0,), seed=seed)
    second = sample(log_prob, initial=first, args=(30.0,), seed=seed)
    assert_mean(second.posterior.theta, [-3, -3])


def test_draws_that_a_new_prior_rules_out(sample):
    def model(low):
        return Model(
            parameters={"x": Real()},
            log_density=lambda x: -0.5 * (x - low - 8) ** 2 if x > low else -np.inf,
        )

    assert_mean(sample(model(-1.0), initial=sample(model(-40.0))).posterior.x, 7)


def test_a_resume_needs_no_earlier_run(sample):
    write_model("parameters = {'x': Real(2)}\ndef log_density(x): return -np.sum(x**4)")
    sample("model.py", out="first")
    straight = sample("model.py", initial="first")
    mcmc("run", "model.py", "--initial", "first", "--out", "run", "--seed", 1, "--inline")
    for folder in ("first", *(f"run/{name}" for name in ("decisions", "trace.zarr", "status"))):
        shutil.rmtree(folder)
    assert runner.resume("run", inline=True).posterior.equals(straight.posterior)


def test_other_parameters_are_refused(sample):
    first = sample(Model(parameters={"x": Positive()}, log_density=lambda x: -x))
    with pytest.raises(InputError, match="same parameters"):
        sample(Model(parameters={"y": Positive()}, log_density=lambda y: -y), initial=first)
