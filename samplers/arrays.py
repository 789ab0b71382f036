"""Array types. The annotated ones also tell `Struct` how to lay a field out."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Vector = Annotated[Array, np.float64, 1]
Matrix = Annotated[Array, np.float64, 2]
Matrices = Annotated[Array, np.float64, 3]
Indices = Annotated[Array, np.int64, 1]
IndexRows = Annotated[Array, np.int64, 2]
Bins = Annotated[Array, np.uint16, 2]

ROUNDING = 1e-9


def same_to_rounding(first: Any, second: Any) -> bool:
    if first is None or second is None or np.shape(first) != np.shape(second):
        return first is second
    return bool(np.allclose(first, second, rtol=ROUNDING, atol=ROUNDING, equal_nan=True))
