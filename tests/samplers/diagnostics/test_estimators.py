import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from samplers import diagnostics
from samplers.diagnostics.ranks import measure


@given(
    seed=st.integers(0, 10**6),
    chains=st.integers(2, 5),
    draws=st.integers(20, 3000),
    memory=st.sampled_from([-0.6, 0.0, 0.7, 0.999]),
    shape=st.sampled_from([np.positive, np.round, np.sinh]),
)
def test_diagnostics_equal_arviz(seed, chains, draws, memory, shape):
    noise = np.random.default_rng(seed).standard_normal((chains, draws))
    series = shape(lfilter([1], [1, -memory], noise))
    ours = diagnostics.measure(series[None])
    assert ours.rhat[0] == pytest.approx(array_stats.rhat(series), rel=1e-7)
    assert ours.ess_bulk[0] == pytest.approx(array_stats.ess(series, method="bulk"), rel=1e-7)
    tail = array_stats.ess(series, method="tail", prob=(0.05, 0.95))
    assert ours.ess_tail[0] == pytest.approx(tail, rel=1e-7)
    error = array_stats.mcse(series, method="mean")
    assert diagnostics.standard_error(series[None])[0] == pytest.approx(error, rel=1e-7)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_value_that_is_not_finite_spoils_its_column_only(value):
    columns = np.random.default_rng(0).standard_normal((2, 4, 100))
    columns[0, 1, 7] = value
    result = np.array(diagnostics.measure(columns))
    assert np.isnan(result[:, 0]).all() and np.isfinite(result[:, 1]).all()


def test_nested_rhat_sees_groups_apart_and_forgives_short_chains():
    draws = lfilter([1], [1, -0.8], np.random.default_rng(0).standard_normal((1, 512, 60)))
    assert diagnostics.measure(draws).rhat[0] > 1.05
    assert diagnostics.measure(draws, groups=8).rhat[0] < 1.01
    draws[:, ::8] += 2
    assert diagnostics.measure(draws, groups=8).rhat[0] > 1.03


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    chains=st.sampled_from([2, 4, 7, 64]),
    memory=st.sampled_from([-0.6, 0.0, 0.7, 0.995]),
    shape=st.sampled_from([np.positive, np.round, np.exp, np.sign, lambda x: np.maximum(x, 0)]),
    apart=st.sampled_from([(0, 1), (0.5, 1), (0, 1.5)]),
)
def test_a_long_column_is_binned_to_nearly_the_same(seed, chains, memory, shape, apart):
    noise = np.random.default_rng(seed).standard_normal(
        (chains, diagnostics.MOST_RANKED // chains + 1)
    )
    series = lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)
    series[0] = apart[0] + apart[1] * series[0]
    columns = shape(series)[None]
    (rhat, *sizes), (exact_rhat, *exact_sizes) = (
        diagnostics.measure(columns),
        measure(columns, None),
    )
    assert rhat[0] - 1 == pytest.approx(exact_rhat[0] - 1, rel=0.01, abs=1e-5)
    assert np.ravel(sizes) == pytest.approx(np.ravel(exact_sizes), rel=0.01)
