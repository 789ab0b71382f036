"""Six group means, centred, so that a run has a search, warm-up and probes."""

import pymc as pm

with pm.Model() as model:
    spread = pm.Gamma("spread", 3, 1)
    means = pm.Normal("means", pm.Normal("centre", 0, 5), spread, shape=6)
    pm.StudentT("y", nu=5, mu=means, sigma=2, observed=[3.1, -1.2, 0.4, 6.3, 2.2, -3.5])
