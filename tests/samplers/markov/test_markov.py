import gzip
import json
from pathlib import Path

import numpy as np
import pandas
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from runner.inputs.matrix import read_chain
from samplers import InputError
from samplers.errors import RunError
from samplers.markov import MarkovChain, metropolis_hastings, mixing_time
from samplers.markov.aggregation import by_aggregation
from samplers.markov.elimination import by_elimination, without_diagonal
from samplers.markov.linear_system import by_linear_system
from tests.answers import assert_mean
from tests.conftest import mcmc

WEATHER = [[0.6, 0.4], [0.3, 0.7]]


def random_matrix(seed, size, density=0.5):
    rng = np.random.default_rng(seed)
    weights = rng.random((size, size)) * (rng.random((size, size)) < density)
    weights[np.arange(size), rng.integers(size, size=size)] += 0.1
    return weights / weights.sum(axis=1, keepdims=True)


def test_two_states():
    Path("m.csv").write_text(",sun,rain\nsun,0.6,0.4\nrain,0.3,0.7\n")
    facts = mcmc("markov", "m.csv", "--start", "rain", "--steps", 2, "--json").json
    assert facts["stationary"] == pytest.approx([3 / 7, 4 / 7])
    assert facts["distribution"] == pytest.approx([3 / 7 * (1 - 0.3**2), 4 / 7 + 3 / 7 * 0.3**2])
    assert [facts[k] for k in ("irreducible", "period", "reversible", "mixing_time")] == [
        True,
        1,
        True,
        1,
    ]
    assert_mean(MarkovChain(WEATHER).simulate(0, 20_000, rng=1)[None], 4 / 7)
    assert MarkovChain(WEATHER).distribution(0, 10**12) == pytest.approx([3 / 7, 4 / 7])


@pytest.mark.parametrize(
    "text",
    [
        "0.6,0.4\n0.3,0.7",
        "a,b\n.6,.4\n.3,.7",
        "a,.6,.4\nb,.3,.7",
        "1,2\n.6,.4\n.3,.7",
        ",0,1\n0,.6,.4\n1,.3,.7",
        "\ufeffWeather\r\n\r\nstate;a;b\r\nb;0,3;0,7\r\na;0,6;0,4\r\n",
        "3/5\t2/5\n3/10\t7/10",
        "from,to,p\na,a,.6\na,b,.4\nb,a,.3\nb,b,.7",
        "0.6 0.4\n0.3 0.7\n",
        "# Weather\n# sun rain\n 6.0D-01  4.0D-01\n#.5 .5\n 3.0D-01  7.0D-01\n",
        "# from to p\na a .6\na b .4\n# a b .9\nb a .3\nb b .7",
        '"a" "b"\n"a" 0.6 0.4\n"b" 0.3 0.7',
        "p,from,to,note\n.6,a,a,dry\n.4,a,b\n.3,b,a\n.7,b,b",
        "0.6\t\t0.4\n0.3\t0.7",
    ],
)
def test_a_matrix_as_people_save_it(text):
    Path("m.csv").write_bytes(text.encode())
    np.testing.assert_allclose(read_chain(Path("m.csv")).matrix.toarray(), WEATHER)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".6,.3\n.4,.7", "transpose"),
        ("1.2,-.2\n.3,.7", "is -0.2"),
        (".5,.5,0\n.5,.5", "square"),
        ("from,to,p\na,a,.5\na,a,.5", "twice"),
        (".5,.5\n.6,.4\n.3,.7", "square"),
        ("a,b\n.6,\n.3,.7", "empty cell"),
        (",a,b\na,1,0\nc,0,1", "name the states"),
    ],
)
def test_a_wrong_matrix_is_refused(text, message):
    Path("m.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_chain(Path("m.csv"))


@given(seed=st.integers(0, 10**6), size=st.integers(1, 7), density=st.sampled_from([0, 0.15, 0.6]))
def test_small_chains_against_their_eigenvalues_and_powers(seed, size, density):
    matrix = random_matrix(seed, size, density)
    chain, eigenvalues = MarkovChain(matrix), np.linalg.eigvals(matrix)
    every = chain.stationary_distributions
    np.testing.assert_allclose(every @ matrix, every, atol=1e-12)
    assert len(every) == np.isclose(eigenvalues, 1, atol=1e-9).sum()
    assert np.allclose(every.sum(axis=1), 1)
    unit = eigenvalues[np.isclose(np.abs(eigenvalues), 1, atol=1e-9)]
    assert chain.period == next(n for n in range(1, 500) if np.allclose(unit**n, 1))
    flows = every.sum(axis=0)[:, None] * matrix
    assert chain.is_reversible == np.allclose(flows, flows.T)
    if (steps := chain.mixing_time().steps) is not None:
        far = [
            np.abs(np.linalg.matrix_power(matrix, n) - every).sum(axis=1).max() / 2 > 0.25 + 1e-12
            for n in range(steps + 1)
        ]
        assert far == [True] * steps + [False]


@given(seed=st.integers(0, 10**6), size=st.integers(2, 8))
def test_metropolis_hastings_is_in_balance_with_its_target(seed, size):
    target = np.random.default_rng(seed).dirichlet(np.ones(size))
    flows = (
        target[:, None] * metropolis_hastings(target, random_matrix(seed, size)).matrix.toarray()
    )
    np.testing.assert_allclose(flows, flows.T, atol=1e-15)


def test_the_bound_holds_over_the_exact_mixing_time(monkeypatch):
    lazy = MarkovChain(0.9 * np.eye(60) + 0.1 * random_matrix(1, 60, 0.1))
    exact = lazy.mixing_time()
    monkeypatch.setattr(mixing_time, "MOST_EXACT", 10)
    assert lazy.mixing_time().kind == "upper bound"
    assert exact.steps <= lazy.mixing_time().steps < 10 * exact.steps


@pytest.mark.parametrize("shape", ["queue", "ring", "expander"])
@pytest.mark.slow
def test_a_hundred_thousand_states(shape):
    size, rng = 100_000, np.random.default_rng(0)
    states = np.arange(size)
    ends = {
        "queue": [np.maximum(states - 1, 0), states, np.minimum(states + 1, size - 1)],
        "ring": [(states + 1) % size, states, (states + 2) % size],
        "expander": [(states + 1) % size, states, rng.integers(size, size=size)],
    }[shape]
    weights = (
        np.tile([0.4, 0.3, 0.3], (size, 1)) if shape == "queue" else rng.dirichlet([5, 5, 5], size)
    )
    matrix = sparse.csr_array((weights.T.ravel(), (np.tile(states, 3), np.concatenate(ends))))
    chain = MarkovChain(matrix)
    assert np.abs(chain.stationary @ matrix - chain.stationary).sum() < 1e-10
    assert (chain.is_irreducible, chain.period, chain.is_reversible) == (True, 1, shape == "queue")
    assert chain.mixing_time().kind == "upper bound"


def test_an_edge_may_have_probability_zero():
    Path("m.csv").write_text("from,to,p\na,a,0\na,b,1\nb,a,1")
    assert read_chain(Path("m.csv")).period == 2


def test_a_matrix_in_json_or_an_array():
    states = ["sun", "rain"]
    frame = pandas.DataFrame(WEATHER, states, states)
    edges = frame.stack().rename_axis(["from", "to"]).rename("p").reset_index()
    for orient in ("columns", "index", "split", "values", "records", "table"):
        frame.to_json(f"{orient}.json", orient=orient)
        if orient not in ("values", "index"):
            edges.to_json(f"edges-{orient}.json", orient=orient, index=None)
    Path("named.json").write_text(json.dumps({"states": states, "P": WEATHER}))
    Path("m.csv.gz").write_bytes(gzip.compress(frame.to_csv().encode()))
    np.save("m.npy", WEATHER)
    sparse.save_npz("m.npz", sparse.csr_array(WEATHER))
    scipy.io.mmwrite("m.mtx", sparse.coo_array(WEATHER))
    for path in Path().iterdir():
        chain = read_chain(path)
        np.testing.assert_allclose(chain.matrix.toarray(), WEATHER, err_msg=path.name)
        assert chain.states == states or path.stem in ("m", "values")
    Path("m.json").write_text('{"a": {"b": 1}, "b": {"c": 1}, "c": {"a": 1}}')
    with pytest.raises(InputError, match="may be either"):
        read_chain(Path("m.json"))


def from_cycles(cycles, weights):
    """Flows round cycles enter each state as they leave it, so these weights are stationary."""
    starts = np.concatenate([states for states, _ in cycles])
    ends = np.concatenate([np.roll(states, -1) for states, _ in cycles])
    flows = np.concatenate([np.full(len(states), flow) for states, flow in cycles])
    rates = sparse.csr_array((flows / weights[starts], (starts, ends)))
    rates /= 1.25 * rates.sum(axis=1).max()
    return rates + sparse.diags_array(1 - rates.sum(axis=1))


def clustered(shape, size, links, seed=0):
    """A chain of clusters in a row, one more than the links, and its stationary distribution."""
    rng, count = np.random.default_rng(seed), len(links) + 1
    clusters = np.arange(count * size).reshape(count, size)
    masses = np.resize([3.0, 1.0], count)
    weights = rng.uniform(1, 2, clusters.shape)
    weights *= (masses / weights.sum(axis=1))[:, None]
    cycles = [(states, 1.0) for states in clusters]
    for states in clusters:
        others = [rng.permutation(states), rng.permutation(states)]
        cycles += [(each, 0.3) for each in (others if shape == "expander" else [states[::-1]])]
    cycles += [(rng.choice(size, 2) + clusters[at : at + 2, 0], f) for at, f in enumerate(links)]
    return from_cycles(cycles, weights.ravel()), weights.ravel() / weights.sum()


@pytest.mark.parametrize("shape", ["ring", "expander"])
@pytest.mark.parametrize("size", [200, 350, 4000, 50_000])
@pytest.mark.slow
def test_two_clusters_that_barely_exchange(shape, size):
    matrix, weights = clustered(shape, size, [1e-14])
    chain = MarkovChain(matrix)
    assert chain.stationary[:size].sum() == pytest.approx(0.75, abs=1e-9)
    np.testing.assert_allclose(chain.stationary, weights, rtol=1e-8)
    assert not chain.is_reversible
    if size > 500:
        assert chain.mixing_time() == (None, "unknown")
    else:  # as of a chain of two states, from the lighter
        flow = weights[:size] @ matrix[:size, size:].sum(axis=1)
        expected = np.log(0.75 / 0.25) / (flow / 0.75 + flow / 0.25)
        assert chain.mixing_time().steps == pytest.approx(expected, rel=1e-6)


@given(
    shape=st.sampled_from(["ring", "expander"]),
    size=st.integers(3, 300),
    exponents=st.lists(st.integers(0, 40), min_size=1, max_size=5),
    seed=st.integers(0, 10**6),
)
def test_each_method_is_right_or_declines(shape, size, exponents, seed):
    matrix, weights = clustered(shape, size, [10.0**-n for n in exponents], seed)
    rates = without_diagonal(matrix)
    np.testing.assert_allclose(by_elimination(rates), weights, rtol=1e-11)
    for found in (
        MarkovChain(matrix).stationary,
        by_aggregation(rates),
        by_linear_system(rates, weights, factorise=True),
    ):
        assert found is None or np.abs(found - weights).sum() < 1e-8


@pytest.mark.parametrize(
    ("size", "links"),
    [(6000, [1e-3, 1e-30, 1e-8, 1.0]), (8, np.resize([1e-14, 1e-5, 1e-22], 2500))],
    ids=["large", "many"],
)
def test_weak_links_of_several_scales(size, links):
    matrix, weights = clustered("expander", size, links)
    np.testing.assert_allclose(MarkovChain(matrix).stationary, weights, rtol=1e-8)


def wells(depth):
    """Two wells either side of a barrier whose every step is likely. Not reversible."""
    weights = 0.5 ** np.minimum(np.arange(2 * depth), np.arange(2 * depth)[::-1])
    weights[:depth] *= 3
    cycles = [(np.arange(at, at + 3), weights[at : at + 3].min()) for at in range(2 * depth - 2)]
    return from_cycles(cycles, weights)


@pytest.mark.parametrize("depth", [100, 800])
def test_a_barrier_without_any_weak_link(depth):
    assert MarkovChain(wells(depth)).stationary[:depth].sum() == pytest.approx(0.75, abs=1e-9)


@pytest.mark.parametrize("size", [400, 3000])
def test_weights_beyond_the_range_of_a_float(size):
    def drifting(rises):
        steps = sparse.diags_array([1 - rises[1:], rises[:-2]], offsets=[-1, 2], format="csr")
        return MarkovChain(steps + sparse.diags_array(1 - steps.sum(axis=1)))

    for rise in (1e-6, 1 - 1e-6):
        chain = drifting(np.full(size, rise))
        np.testing.assert_allclose(chain.stationary @ chain.matrix, chain.stationary, atol=1e-12)
    with pytest.raises(RunError, match="cannot be found reliably"):
        drifting(np.repeat([1e-6, 1 - 1e-6], size // 2)).stationary  # noqa: B018


def test_detailed_balance_counts_the_weakest_links():
    pairs = [(np.array([at, at + 1]), 1e-14 if at % 300 == 299 else 1.0) for at in range(899)]
    weights = np.random.default_rng(0).uniform(1, 2, 900)
    for states, is_reversible in (([0, 400], True), ([0, 400, 800], False)):
        chain = MarkovChain(from_cycles([*pairs, (np.array(states), 1e-15)], weights))
        assert chain.is_reversible == is_reversible
        np.testing.assert_allclose(chain.stationary, weights / weights.sum(), rtol=1e-9)
