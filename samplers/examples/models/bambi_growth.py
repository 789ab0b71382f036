"""Growth on simulated plots in Bambi, with an intercept for each plot."""

import bambi
import numpy as np
import pandas

rng = np.random.default_rng(1)
plot, rain = np.repeat(np.arange(8), 6), rng.uniform(20, 60, 48)
growth = 3 + 0.2 * rain + rng.normal(0, 2, 8)[plot] + rng.normal(0, 1, 48)
table = pandas.DataFrame({"growth": growth, "rain": rain, "plot": plot.astype(str)})

model = bambi.Model("growth ~ rain + (1 | plot)", table)
