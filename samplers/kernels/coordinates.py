"""Coordinates in which each effect has mean 0 and width 1, whatever a few hub coordinates are.

An effect's precision is the sum of two, a prior's and the data's, each log-linear in the hubs. Its
mean is linear in them in either part, with a third part for non-centred forms, and may bend. The
map is triangular, so its Jacobian and gradient cost as little as it does.
"""

import math

from samplers.arrays import Indices, Matrices, Matrix, Vector
from samplers.native import Struct, compiled, entry
from samplers.native.linear import dot

# An effect's linear predictors: two log precisions, their means, and the mean where they are equal.
PREDICTORS = 5
BENDING_HUBS = 3  # the first, whose products enter the mean


class Change(Struct):
    """Vectors are over a block's coordinates. With no effects, nothing is changed."""

    hubs: Indices
    effects: Indices
    centre: Vector
    scale: Vector
    basis: Matrix  # orthonormal rows that rotate the effects; empty if they are taken as they are
    terms: Matrices  # effect by predictor by feature
    bends: Matrix  # effect by product
    features: Vector  # 1, then the standardised hubs; this and the rest are of the latest point
    products: Vector
    means: Vector
    widths: Vector
    shares: Vector  # of the first precision
    turns: Vector  # the mean's derivative in the difference of the log precisions
    work: Vector
    pulls: Vector  # on the features, and then on the products


@compiled
def _condition(change: Change, point: Vector) -> float:
    """Sets the effects' means and widths at these hubs, and returns the log Jacobian."""
    features, at, log_jacobian = change.features, 0, 0.0
    for k in range(change.hubs.size):
        hub = change.hubs[k]
        features[k + 1] = (point[hub] - change.centre[hub]) / change.scale[hub]
        for other in range(k + 1 if k < BENDING_HUBS else 0):
            change.products[at] = features[k + 1] * features[other + 1]
            at += 1
    for j in range(change.effects.size):
        terms = change.terms[j]
        first, second = dot(features, terms[0]), dot(features, terms[1])
        root = math.exp(-0.5 * abs(first - second))
        larger = 1 / (1 + root**2)
        share, both = larger if first > second else root**2 * larger, root * larger
        one, two, three = dot(features, terms[2]), dot(features, terms[3]), dot(features, terms[4])
        mean = share * one + (1 - share) * two + both * three
        change.means[j] = mean + dot(change.products, change.bends[j])
        change.shares[j] = share
        change.turns[j] = both * (both * (one - two) + (0.5 - share) * three)
        log_width = 0.5 * (math.log(larger) - (first if first > second else second))
        change.widths[j] = math.exp(log_width)
        log_jacobian += log_width
    return log_jacobian


@compiled
def _rotate(change: Change, point: Vector) -> None:
    """From `work` to the effects' places in the point."""
    for j in range(change.effects.size):
        rotated = dot(change.work, change.basis[j]) if change.basis.size else change.work[j]
        point[change.effects[j]] = rotated


@compiled
def to_learnt(change: Change, point: Vector) -> float:
    """In place. Returns the log Jacobian of the way back, less a constant."""
    log_jacobian = _condition(change, point)
    for j in range(change.effects.size):
        at = change.effects[j]
        change.work[j] = (point[at] - change.centre[at]) / change.scale[at]
    _rotate(change, point)
    for j in range(change.effects.size):
        point[change.effects[j]] = (point[change.effects[j]] - change.means[j]) / change.widths[j]
    return log_jacobian


@compiled
def from_learnt(change: Change, point: Vector) -> float:
    """In place. Returns the same log Jacobian."""
    log_jacobian, work = _condition(change, point), change.work
    for j in range(work.size):
        work[j] = 0.0
    for j in range(work.size):
        value = change.means[j] + change.widths[j] * point[change.effects[j]]
        if change.basis.size:
            row = change.basis[j]
            for i in range(work.size):
                work[i] += value * row[i]
        else:
            work[j] = value
    for j in range(work.size):
        at = change.effects[j]
        point[at] = change.centre[at] + change.scale[at] * work[j]
    return log_jacobian


@compiled
def pull_back(change: Change, learnt: Vector, gradient: Vector) -> None:
    """In place, at the latest point: the gradient of the density in the learnt coordinates."""
    features, pulls, size = change.features, change.pulls, change.features.size
    for j in range(change.effects.size):
        change.work[j] = gradient[change.effects[j]] * change.scale[change.effects[j]]
    _rotate(change, gradient)
    for k in range(pulls.size):
        pulls[k] = 0.0
    for j in range(change.effects.size):
        at, share, terms = change.effects[j], change.shares[j], change.terms[j]
        slope, both = gradient[at], math.sqrt(share * (1 - share))
        gradient[at] = slope * change.widths[j]
        narrowing, turning = -0.5 * (gradient[at] * learnt[at] + 1), slope * change.turns[j]
        first, second = narrowing * share + turning, narrowing * (1 - share) - turning
        for k in range(1, size):
            means = share * terms[2, k] + (1 - share) * terms[3, k] + both * terms[4, k]
            pulls[k] += first * terms[0, k] + second * terms[1, k] + slope * means
        for k in range(change.products.size):
            pulls[size + k] += slope * change.bends[j, k]
    at = size
    for k in range(1, size):
        for other in range(1, k + 1 if k <= BENDING_HUBS else 0):
            pulls[k] += pulls[at] * features[other]
            pulls[other] += pulls[at] * features[k]
            at += 1
    for k in range(change.hubs.size):
        gradient[change.hubs[k]] += pulls[k + 1] / change.scale[change.hubs[k]]


class Conversion(Struct):
    points: Matrix
    gradients: Matrix  # with no rows, if there are none
    log_jacobians: Vector
    is_back: bool


@entry
def convert(change: Change, work: Conversion) -> float:
    for row in range(len(work.points)):
        if work.is_back:
            work.log_jacobians[row] = from_learnt(change, work.points[row])
        else:
            work.log_jacobians[row] = to_learnt(change, work.points[row])
        if work.gradients.size:
            pull_back(change, work.points[row], work.gradients[row])
    return 0.0
