"""The search for modes, on densities with walls of every kind."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from samplers import Model, Real
from samplers.adaptation.preflight import find_starts
from samplers.adaptation.search import Searcher
from samplers.adaptation.warmup import Planner, Settings
from samplers.model.program import bind


def searched(model, seed):
    """The first phase of warm-up."""
    program = bind(model, {})
    planner = Planner(program, Settings(seed))
    phase = planner.first(*find_starts(program, seed, 4))
    while phase.is_search:
        rows = [Searcher(program, phase, seed, chain).advance(phase.rows) for chain in range(4)]
        phase = planner.after(phase, {"outcomes": np.stack([r["outcomes"] for r in rows])}, [])
    return phase


@given(
    seed=st.integers(0, 10**6),
    size=st.integers(1, 3),
    is_oblique=st.booleans(),
    has_gradient=st.booleans(),
)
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
