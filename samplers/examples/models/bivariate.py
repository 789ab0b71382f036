"""Gibbs sampling of a bivariate normal with correlation 0.9."""

import numpy as np

from samplers import Gibbs, Real

CORRELATION = 0.9
SD = np.sqrt(1 - CORRELATION**2)  # of either coordinate, given the other

parameters = {"x": Real(), "y": Real()}


def log_density(x, y):
    return -0.5 * (x**2 + ((y - CORRELATION * x) / SD) ** 2)


def draw_x(rng, y):
    return rng.normal(CORRELATION * y, SD)


def draw_y(rng, x):
    return rng.normal(CORRELATION * x, SD)


moves = [Gibbs("x", draw_x), Gibbs("y", draw_y)]
