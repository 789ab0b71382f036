"""A skewed posterior whose density pauses, so that a run lasts long enough to be disturbed."""

import os
import time

import numpy as np

from samplers import Positive, Real

PAUSE = float(os.environ.get("PACED_SECONDS", 0))

parameters = {"x": Real(shape=2), "scale": Positive()}


def log_density(x, scale):
    time.sleep(PAUSE)
    return -0.5 * np.sum((x / scale) ** 2) + 2 * np.log(scale) - 2 * scale


def derived(x):
    return {"total": x.sum()}
