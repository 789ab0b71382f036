"""Every kernel: invariance from exact draws, mixing from a bad start, and splitting."""

import dataclasses
import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from samplers import (
    BirthDeath,
    Enumerate,
    Gibbs,
    Integer,
    Interval,
    Jump,
    Metropolis,
    Model,
    Ordered,
    Positive,
    RandomScan,
    Real,
    Simplex,
    SplitMerge,
)
from samplers.adaptation.families import FAMILIES, Guess
from samplers.adaptation.mixture import Mixture
from samplers.adaptation.phase import Phase, Progress
from samplers.adaptation.power_transform import PowerTransform
from samplers.chain.advancing import Chain
from samplers.chain.compiling import compile_agreeing
from samplers.chain.coordinates import Coordinates
from samplers.chain.instruction import Tempering
from samplers.chain.snapshot import Snapshot
from samplers.kernels.density import Density
from samplers.model.program import bind
from samplers.records import decode, encode
from tests.answers import assert_mean

SIGNIFICANCE = 1e-4


def smooth_density(a, b):
    """a ~ Gamma(3), and b ~ Normal(a, 1)."""
    return 2 * np.log(a) - a - 0.5 * (b - a) ** 2


SMOOTH = Model(
    parameters={"a": Positive(), "b": Real()},
    log_density=smooth_density,
    gradient=lambda a, b: (smooth_density(a, b), 2 / a - 1 + b - a, a - b),
)
SPLIT = Model(
    parameters=SMOOTH.parameters,
    log_prior=lambda a, b: -a / 2 - 0.5 * (b / 4) ** 2,
    log_likelihood=lambda a, b: smooth_density(a, b) + a / 2 + 0.5 * (b / 4) ** 2,
)


def scale_a(rng, a):
    factor = np.exp(rng.normal())
    return a * factor, np.log(factor)


GIBBS_B = Gibbs("b", lambda rng, a: rng.normal(a, 1.0))
STRETCH = Jump("a", lambda a: (2 * a, np.log(2)), lambda a: (a / 2, -np.log(2)))


def smooth_case(model, sampler="slice", moves=None, **changes):
    model = dataclasses.replace(model, moves=moves) if moves else model

    def exact(rng):
        a = rng.gamma(3)
        return np.array([np.log(a), rng.normal(a)])

    def uniforms(values, _rng):
        a, b = values[..., 0], values[..., 1]
        return np.stack([stats.gamma.cdf(a, 3), stats.norm.cdf(b - a)], axis=-1)

    return model, sampler, changes, exact, uniforms, np.array([4.0, -30.0])


def count_case(high, moves):
    """k ~ Binomial(high, 0.4), with k standard normal components."""
    logs = stats.binom.logpmf(np.arange(high + 1), high, 0.4)
    model = Model(
        parameters={"k": Integer(0, high), "x": Real(shape="k")},
        log_density=lambda k, x: logs[k] - 0.5 * np.sum(x**2 + np.log(2 * np.pi)),
        moves=moves,
    )

    def uniforms(values, rng):
        k = values[..., 0]
        total = np.nansum(values[..., 1:], axis=-1) + rng.normal(size=k.shape)
        return np.stack([smoothed(k, high, rng), stats.norm.cdf(total / np.sqrt(k + 1))], axis=-1)

    def exact(rng):
        return np.array([rng.binomial(high, 0.4), *rng.normal(size=high)])

    return model, "slice", {}, exact, uniforms, np.array([high] + [9.0] * high)


def smoothed(k, high, rng):
    return stats.binom.cdf(k, high, 0.4) - rng.random(k.shape) * stats.binom.pmf(k, high, 0.4)


def integer_case(moves):
    logs = stats.binom.logpmf(np.arange(31), 30, 0.4)
    model = Model(parameters={"k": Integer(0, 30)}, log_density=lambda k: logs[k], moves=moves)

    def exact(rng):
        return np.array([float(rng.binomial(30, 0.4))])

    return model, "", {}, exact, lambda values, rng: smoothed(values, 30, rng), np.array([30.0])


def birth(exchangeable):
    return BirthDeath(
        "k",
        lambda rng: rng.normal(0, 2),
        lambda new: -(new**2) / 8 - np.log(8 * np.pi) / 2,
        exchangeable,
    )


def split_merge(log_jacobian):
    return SplitMerge(
        "k",
        lambda rng: rng.normal(),
        lambda u: -0.5 * (u**2 + np.log(2 * np.pi)),
        lambda component, u: (component - u, component + u),
        lambda first, second: ((first + second) / 2, (second - first) / 2),
        lambda: log_jacobian,
    )


CRUDE = {  # a poor fit with every part of the proposal in play
    "mixture": Mixture.of(
        np.array([2.0, 1]),
        np.array([[0.5, 2], [1.5, 4]]),
        np.array([[[0.4, 0], [0.5, 1]], [[0.3, 0], [0, 1.5]]]),
        8,
    ),
    "transform": PowerTransform(
        np.array([1.0, 3]), np.array([0.5, 2]), np.array([[0.55, 1.3], [1.15, 0.7]])
    ),
    "heavy": 0.5,
}
BENT = Coordinates(  # b given a, wrongly, with every term in play
    hubs=np.array([0]),
    effects=np.array([1]),
    centre=np.array([1.0, 3]),
    scale=np.array([0.6, 1.5]),
    basis=np.array([[-1.0]]),
    terms=np.array([[[0.2, 0.5], [-0.4, -0.3], [0.1, -0.8], [-0.2, -1.1], [0.3, 0.2]]]),
    bends=np.array([[-0.15]]),
)
AROUND_ZERO = replace(CRUDE["mixture"], means=np.array([[0.5, -0.5], [1.5, 0.5]]))
CASES = {
    "metropolis, learnt coordinates": smooth_case(SMOOTH, "metropolis", learnt=BENT),
    "slice, learnt coordinates": smooth_case(SMOOTH, "slice", learnt=BENT),
    "fitted, learnt coordinates": smooth_case(SMOOTH, "fitted", learnt=BENT, mixture=AROUND_ZERO),
    "nuts, learnt coordinates": smooth_case(SMOOTH, "nuts", learnt=BENT, step_sizes={"nuts": 0.25}),
    "nuts, divided steps": smooth_case(SMOOTH, "nuts", divides=True, step_sizes={"nuts": 1.1}),
    "hmc, divided steps": smooth_case(SMOOTH, "hmc", divides=True, step_sizes={"hmc": 1.1}),
    "metropolis": smooth_case(SMOOTH, "metropolis"),
    "slice": smooth_case(SMOOTH, "slice"),
    "fitted": smooth_case(SMOOTH, "fitted", **CRUDE),
    "nuts": smooth_case(SMOOTH, "nuts", step_sizes={"nuts": 0.25}),
    "hmc": smooth_case(SMOOTH, "hmc", step_sizes={"hmc": 0.2}),
    "tempering": smooth_case(SPLIT),
    "gibbs and hastings": smooth_case(SMOOTH, moves=[GIBBS_B, Metropolis("a", scale_a)]),
    "random scan and jump": smooth_case(
        SMOOTH, moves=[RandomScan(GIBBS_B, STRETCH, Metropolis("a", scale_a))]
    ),
    "enumeration": integer_case([Enumerate("k")]),
    "integer walk": integer_case([]),
    "nested birth": count_case(4, [birth(False)]),
    "birth and split": count_case(4, [birth(True), split_merge(np.log(2))]),
}
BROKEN = {
    "no hastings term": smooth_case(
        SMOOTH, moves=[GIBBS_B, Metropolis("a", lambda rng, a: (scale_a(rng, a)[0], 0.0))]
    ),
    "no jacobian": count_case(4, [birth(True), split_merge(0.0)]),
}


@functools.cache
def prepared(name):
    model, sampler, changes, exact, *_ = (CASES | BROKEN)[name]
    program, rng = bind(model, {}), np.random.default_rng(0)
    compile_agreeing(program, np.array([exact(rng)]))
    tunings = []
    for block in program.schedule.blocks:
        at = program.layout.coordinates(list(block.updates))
        tunings.append(replace(FAMILIES[sampler].first(Guess(at, np.zeros(at.size))), **changes))
    return program, tunings


def chain_from(name, start, number=0, kind="sampling", snapshot=None):
    program, tunings = prepared(name)
    starts, tempering = np.tile(start, (number + 1, 1)), None
    if name == "tempering":
        rungs = np.repeat(starts[:, None], 4, axis=1)
        tempering = Tempering(np.array([0, 0.1, 0.4, 1]), rungs, np.zeros(0), np.zeros(0))
    heights = np.full(number + 1, Density(program, np.random.default_rng(0)).at(start))
    phase = Phase(
        index=0,
        kind=kind,
        starts=starts,
        start_densities=heights,
        tunings=tunings,
        tempering=tempering,
        progress=Progress(steps=1),
    )
    return Chain(program, decode(encode(phase), Phase), 7, number).begin(snapshot)


def smallest_p_after_exact_starts(name):
    *_, exact, uniforms, bad = (CASES | BROKEN)[name]
    rng, chain, ends = np.random.default_rng(1), chain_from(name, bad), []
    for _ in range(6000):
        chain.density.at(exact(rng))
        if name == "tempering":  # exact for the hot rungs too, as far as a long run makes them
            chain.advance(3)
        ends.append(chain.advance(4)["values"][-1])
    return min(stats.kstest(u, "uniform").pvalue for u in uniforms(np.array(ends), rng).T)


@pytest.mark.parametrize("name", CASES)
def test_exact_draws_stay_exact(name):
    assert smallest_p_after_exact_starts(name) > SIGNIFICANCE


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_kernel_fails_the_same_test(name):
    assert smallest_p_after_exact_starts(name) < SIGNIFICANCE


@pytest.mark.parametrize("name", CASES)
def test_it_mixes_from_a_bad_start(name):
    *_, uniforms, bad = CASES[name]
    chains = [chain_from(name, bad, number, kind="warmup") for number in range(2)]
    for chain in chains:  # step sizes adapt on the way in, and are then frozen
        chain.advance(2000)
        for step in chain.steps.values():
            step.wanted_acceptance = 0.0
    draws = uniforms(
        np.array([chain.advance(40_000)["values"] for chain in chains]), np.random.default_rng(2)
    )
    assert_mean(draws, 0.5)
    assert_mean(draws < 0.02, 0.02)
    assert_mean(draws > 0.98, 0.02)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=5)
@given(
    first=st.integers(1, 40),
    second=st.integers(1, 40),
    kind=st.sampled_from(["warmup", "sampling"]),
)
def test_a_save_and_restore_changes_nothing(name, first, second, kind):
    start = CASES[name][3](np.random.default_rng(first))
    whole, part = (
        chain_from(name, start, kind=kind).advance(first + second),
        chain_from(name, start, kind=kind),
    )
    before = part.advance(first)
    after = chain_from(
        name, start, kind=kind, snapshot=decode(encode(part.snapshot()), Snapshot)
    ).advance(second)
    for group, rows in whole.items():
        np.testing.assert_array_equal(rows, np.vstack([before[group], after[group]]))


@pytest.mark.parametrize("sampler", ["auto", "nuts", "slice"])
@pytest.mark.slow
def test_every_constraint_has_the_right_jacobian_and_gradient(sample, sampler):
    def log_density(p, w, o, n):
        return 2 * np.log(p - 1) + np.sum(np.arange(3) * np.log(w)) - 0.5 * np.sum(o**2) + n

    model = Model(
        parameters={
            "p": Interval(1, 3),
            "w": Simplex(3),
            "o": Ordered(2),
            "n": Interval(-np.inf, 0),
        },
        log_density=log_density,
        gradient=lambda p, w, o, n: (
            log_density(p, w, o, n),
            2 / (p - 1),
            np.arange(3) / w,
            -o,
            1.0,
        ),
    )
    posterior = sample(model, sampler=sampler, ess=3000).posterior
    for name, mean in {
        "p": 2.5,
        "w": [1 / 6, 2 / 6, 3 / 6],
        "o": np.array([-1, 1]) / np.sqrt(np.pi),
        "n": -1,
    }.items():
        assert_mean(posterior[name], mean)


def test_a_tempered_chain_goes_on_from_a_snapshot_of_the_first_release():
    """That has no point for the chain on the prior alone."""
    start = np.array([1.0, 3.0])
    (chain := chain_from("tempering", start)).advance(5)
    saved = chain.snapshot()
    earlier = replace(saved, points=saved.points[:-1], positions=saved.positions[:-1])
    resumed = chain_from("tempering", start, snapshot=earlier)
    np.testing.assert_array_equal(resumed.snapshot().points[:-1], earlier.points)
    assert np.isfinite(resumed.advance(5)["values"]).all()
