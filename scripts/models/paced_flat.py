"""A flat function with a bound and a blob, which pauses so that spare workers have work."""

import os
import time

import numpy as np

PAUSE = float(os.environ.get("PACED_SECONDS", 0))

initial, names, blobs = [0.5, 1.0], ["centre", "width"], ["ratio"]
bounds = [(None, None), (0, None)]


def log_prob(theta):
    time.sleep(PAUSE)
    centre, width = theta
    return -0.5 * (centre / width) ** 2 + 4 * np.log(width) - 3 * width, centre / width
