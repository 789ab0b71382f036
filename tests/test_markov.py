from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from runner.inputs.matrix import read_chain
from samplers import InputError
from samplers.markov import MarkovChain, metropolis_hastings, mixing_time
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
