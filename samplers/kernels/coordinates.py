"""Coordinates in which each effect has mean 0 and width 1, whatever a few hub coordinates are.

An effect's precision is the sum of two, a prior's and the data's, each log-linear in the hubs. Its
mean is linear in them in either part, with a third part for non-centred forms, and may bend. The
map is triangular, so its Jacobian and gradient cost as little as it does.
"""

import math

from samplers.arrays import Indices, Matrix, Vector
from samplers.native import Struct, compiled, entry
from samplers.native.linear import add_rows, clear, copy, exponentiate, log_product, multiply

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
    terms: Matrix  # feature by predictor and effect, so that loops run along the effects
    bends: Matrix  # product by effect
    features: Vector  # 1, then the standardised hubs; this and the rest are of the latest point
    products: Vector
    predictors: Vector  # or, on the way back, the pulls on them
    powers: Vector  # of e: the lesser root precision over the greater, and one over the greater
    means: Vector
    widths: Vector
    shares: Vector  # of the first precision
    both: Vector  # the geometric mean of the two shares
    turns: Vector  # the mean's derivative in the difference of the log precisions
    work: Vector
    rotated: Vector
    pulls: Vector  # on the features, and then on the products


@compiled
def _predict(change: Change, point: Vector) -> None:
    features, at = change.features, 0
    for k in range(change.hubs.size):
        hub = change.hubs[k]
        features[k + 1] = (point[hub] - change.centre[hub]) / change.scale[hub]
        for other in range(k + 1 if k < BENDING_HUBS else 0):
            change.products[at] = features[k + 1] * features[other + 1]
            at += 1
    clear(change.predictors)
    add_rows(features, change.terms, change.predictors)


@compiled
def _condition(change: Change, point: Vector) -> float:
    """Sets the effects' means and widths at these hubs, and returns the log Jacobian."""
    count = change.effects.size
    if not count:
        return 0.0
    _predict(change, point)
    predictors, means, widths = change.predictors, change.means, change.widths
    shares, both, turns = change.shares, change.both, change.turns
    first, second, one = predictors, predictors[count:], predictors[2 * count :]
    two, three = predictors[3 * count :], predictors[4 * count :]
    ratios, narrowest = change.powers, change.powers[count:]
    for j in range(count):
        ratios[j] = -0.5 * abs(first[j] - second[j])
        narrowest[j] = -0.5 * (first[j] if first[j] > second[j] else second[j])
    exponentiate(change.powers)
    for j in range(count):
        larger = 1 / (1 + ratios[j] ** 2)
        shares[j] = larger if first[j] > second[j] else ratios[j] ** 2 * larger
        both[j], widths[j] = ratios[j] * larger, narrowest[j] * math.sqrt(larger)
    for j in range(count):
        means[j] = shares[j] * one[j] + (1 - shares[j]) * two[j] + both[j] * three[j]
        turns[j] = both[j] * (both[j] * (one[j] - two[j]) + (0.5 - shares[j]) * three[j])
    add_rows(change.products, change.bends, means)
    return log_product(widths)


@compiled
def _rotate(change: Change) -> None:
    """From `work` to `rotated`, which is along the effects' own axes."""
    if change.basis.size:
        multiply(change.basis, change.work, change.rotated)
    else:
        copy(change.work, change.rotated)


@compiled
def to_learnt(change: Change, point: Vector) -> float:
    """In place. Returns the log Jacobian of the way back, less a constant."""
    log_jacobian, effects = _condition(change, point), change.effects
    for j in range(effects.size):
        at = effects[j]
        change.work[j] = (point[at] - change.centre[at]) / change.scale[at]
    _rotate(change)
    for j in range(effects.size):
        point[effects[j]] = (change.rotated[j] - change.means[j]) / change.widths[j]
    return log_jacobian


@compiled
def from_learnt(change: Change, point: Vector) -> float:
    """In place. Returns the same log Jacobian."""
    log_jacobian, effects, values = _condition(change, point), change.effects, change.work
    means, widths, centre, scale = change.means, change.widths, change.centre, change.scale
    for j in range(effects.size):
        values[j] = means[j] + widths[j] * point[effects[j]]
    if change.basis.size:
        clear(change.rotated)
        add_rows(values, change.basis, change.rotated)
        values = change.rotated
    for j in range(effects.size):
        at = effects[j]
        point[at] = centre[at] + scale[at] * values[j]
    return log_jacobian


@compiled
def pull_back(change: Change, learnt: Vector, gradient: Vector) -> None:
    """In place, at the latest point: the gradient of the density in the learnt coordinates."""
    effects, count, size = change.effects, change.effects.size, change.features.size
    if not count:
        return
    features, pulls, work, scale = change.features, change.pulls, change.work, change.scale
    widths, shares, both, turns = change.widths, change.shares, change.both, change.turns
    for j in range(count):
        work[j] = gradient[effects[j]] * scale[effects[j]]
    _rotate(change)
    slopes, predictors = change.rotated, change.predictors
    first, second, one = predictors, predictors[count:], predictors[2 * count :]
    two, three = predictors[3 * count :], predictors[4 * count :]
    for j in range(count):
        gradient[effects[j]] = pull = slopes[j] * widths[j]
        first[j] = -0.5 * (pull * learnt[effects[j]] + 1)  # on the whole log precision, so far
    for j in range(count):
        second[j] = first[j] * (1 - shares[j]) - slopes[j] * turns[j]
        first[j] = first[j] * shares[j] + slopes[j] * turns[j]
    for j in range(count):
        one[j], two[j] = slopes[j] * shares[j], slopes[j] * (1 - shares[j])
        three[j] = slopes[j] * both[j]
    multiply(change.terms[1:], predictors, pulls[1:])
    multiply(change.bends, slopes, pulls[size:])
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
