"""Small published data, and a comparison at the Monte Carlo error."""

import numpy as np

from samplers import diagnostics

# Gaver and O'Muircheartaigh (1987)
PUMPS = {
    "failures": np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22]),
    "time": np.array([94.32, 15.72, 62.88, 125.76, 5.24, 31.44, 1.048, 1.048, 2.096, 10.48]),
}
STANDARD_ERRORS = 4.5


def assert_mean(draws, truth):
    """`draws` is chain by draw by anything."""
    draws = np.asarray(draws, dtype=float)
    columns = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)
    errors = (columns.mean(axis=(1, 2)) - np.ravel(truth)) / diagnostics.standard_error(columns)
    assert np.all(np.abs(errors) < STANDARD_ERRORS), errors


def assert_same_posterior(ours, theirs):
    """The same variables, with the same share of draws under each of three quantiles."""
    assert set(ours.data_vars) == set(theirs)
    for name, other in theirs.items():
        levels = np.quantile(np.asarray(other), [0.1, 0.5, 0.9], axis=(0, 1)) + 1e-9
        shares, errors = [], []
        for draws in (np.asarray(ours[name]), np.asarray(other)):
            below = (draws[:, :, None] <= levels).reshape(*draws.shape[:2], -1).astype(float)
            shares.append(below.mean(axis=(0, 1)))
            errors.append(diagnostics.standard_error(np.moveaxis(below, 2, 0)))
        assert np.all(np.abs(shares[0] - shares[1]) <= STANDARD_ERRORS * np.hypot(*errors)), name
