"""The kernels' own arithmetic, beside NumPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samplers.arrays import Matrix, Vector
from samplers.native import Struct, entry, linear


class Operands(Struct):
    matrix: Matrix
    short: Vector
    long: Vector


@entry
def products(work: Operands) -> float:
    linear.multiply(work.matrix, work.long, work.short)
    linear.add_rows(work.short, work.matrix, work.long)
    return 0.0


@entry
def there_and_back(work: Operands) -> float:
    linear.exponentiate(work.long)
    return linear.log_product(work.long)


@given(seed=st.integers(0, 10**6), rows=st.integers(0, 11), columns=st.integers(1, 40))
def test_products_with_a_matrix_of_any_shape(seed, rows, columns):
    rng = np.random.default_rng(seed)
    matrix, vector = rng.normal(size=(rows, columns)), rng.normal(size=columns)
    work = Operands(matrix=matrix, short=np.zeros(rows), long=vector.copy())
    products(work)
    assert work.short == pytest.approx(matrix @ vector)
    assert work.long == pytest.approx(vector + matrix @ vector @ matrix)


@given(powers=st.lists(st.floats(-700, 700), min_size=1, max_size=30))
def test_exponentials_and_the_logarithm_of_their_product(powers):
    work = Operands(matrix=np.zeros((0, 0)), short=np.zeros(0), long=np.array(powers))
    assert there_and_back(work) == pytest.approx(sum(powers), abs=1e-10)
    assert work.long == pytest.approx(np.exp(powers), rel=1e-12, abs=0)


def test_an_undefined_power_stays_undefined():
    work = Operands(matrix=np.zeros((0, 0)), short=np.zeros(0), long=np.array([1.0, np.nan]))
    assert np.isnan(there_and_back(work))
