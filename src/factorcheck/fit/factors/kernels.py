"""The loops of the factor fit. Symmetric matrices are packed, and `places` says how.

A view's `grams` hold the scores' second moments over each feature's samples: one column per feature, or a
single column for all where nothing is missing.
"""

import math

import numpy as np

from factorcheck.core.jit import kernel
from factorcheck.core.types import Array

#: The planes of the factors x features array that `sweep_loadings` fills.
N_PLANES = 5
VARIANCE, GRADIENT, CURVATURE, NORMALISER, SAVING = range(N_PLANES)
#: The rows of its sums by factor.
INCLUDED, DETERMINED, SLAB_ENERGY, DIVERGENCE = range(4)
#: Beyond this, `exp(-x)` is nothing beside any slab's weight, and its series would diverge.
_LONGEST_DECAY = 60.0
#: The matrices that are inverted together.
_BUNDLE = 64


@kernel
def second_moments(means: Array, moments: Array) -> None:
    """Add the outer product of each column of `means` to that column of `moments`."""
    place = 0
    for one in range(len(means)):
        for other in range(one + 1):
            moment, first, second = moments[place], means[one], means[other]
            for at in range(len(moment)):
                moment[at] += first[at] * second[at]
            place += 1


@kernel
def invert_each(matrices: Array, places: Array) -> Array:
    """Invert each row, a positive definite matrix, in place. Gives their log determinants.

    A bundle of them is swept at once, pivot by pivot, so that the loops over the bundle vectorise.
    """
    rank, size = len(places), min(_BUNDLE, len(matrices))
    bundle, logs = np.zeros((matrices.shape[1], size)), np.zeros(len(matrices))
    column, scaled, inverse = np.empty((rank, size)), np.empty((rank, size)), np.empty(size)
    for first in range(0, len(matrices), _BUNDLE):
        count = min(size, len(matrices) - first)
        for at in range(count):
            for place in range(len(bundle)):
                bundle[place, at] = matrices[first + at, place]
        for step in range(rank):
            for at in range(count):
                # The prior alone makes every pivot 1; less is rounding error.
                pivot = max(bundle[places[step, step], at], 1.0)
                logs[first + at] += math.log(pivot)
                inverse[at] = 1 / pivot
            for one in range(rank):
                place = places[one, step]
                for at in range(count):
                    column[one, at] = bundle[place, at]
                for at in range(count):
                    scaled[one, at] = column[one, at] * inverse[at]
            for one in range(rank):
                for other in range(one + 1):
                    place = places[one, other]
                    for at in range(count):
                        bundle[place, at] -= column[one, at] * scaled[other, at]
            for one in range(rank):
                place = places[one, step]
                for at in range(count):
                    bundle[place, at] = -inverse[at] if one == step else scaled[one, at]
        for at in range(count):
            for place in range(len(bundle)):
                matrices[first + at, place] = -bundle[place, at]
    return logs


@kernel
def multiply_each(matrices: Array, which: Array, vectors: Array, places: Array) -> Array:
    """Each row of `vectors` times the matrix that `which` names."""
    rank, unpacked = len(places), -1
    products, square = np.empty(vectors.shape), np.empty((rank, rank))
    for row in range(len(vectors)):
        if which[row] != unpacked:
            unpacked = which[row]
            _unpack(matrices[unpacked], places, square)
        for one in range(rank):
            total = 0.0
            for other in range(rank):
                total += square[one, other] * vectors[row, other]
            products[row, one] = total
    return products


@kernel
def centre_grams(grams: Array, totals: Array, means: Array, places: Array) -> None:
    """Take out of `grams` what one group's mean scores contribute."""
    for one in range(len(places)):
        for other in range(one + 1):
            _subtract_product(grams[places[one, other]], totals[one], means[other])


@kernel
def sweep_loadings(
    cross: Array,
    grams: Array,
    places: Array,
    noise_precision: Array,
    slab_precision: Array,
    inclusion: Array,
    means: Array,
    planes: Array,
) -> Array:
    """Update the spike-and-slab posterior `means`, one factor after another. Gives sums by factor.

    `GRADIENT` is the likelihood's at a loading's posterior mean, which the prior balances, and `CURVATURE`
    is that per unit of the least-squares value.
    The divergence from the prior is the sum `DIVERGENCE` less the logarithms of `NORMALISER`.
    """
    rank, width = means.shape
    sums, left, own = np.empty((4, rank)), np.empty(width), np.empty(width)
    slab_mean, slab_variance, probability = np.empty(width), np.empty(width), np.empty(width)
    for factor in range(rank):
        _left_over(cross, grams, places, means, factor, left, own)
        alpha, theta, mean = slab_precision[factor], inclusion[factor], means[factor]
        variance, gradient = planes[VARIANCE, factor], planes[GRADIENT, factor]
        curvature, normaliser = planes[CURVATURE, factor], planes[NORMALISER, factor]
        # Short loops over few arrays, each of which the compiler can vectorise.
        for at in range(width):
            left[at] *= noise_precision[at]
            own[at] *= noise_precision[at]
            slab_variance[at] = 1 / (own[at] + alpha)
            slab_mean[at] = left[at] * slab_variance[at]
        for at in range(width):
            slab = theta * math.sqrt(alpha * slab_variance[at])
            normaliser[at] = slab + (1 - theta) * _decay(left[at] * slab_mean[at] / 2)
            probability[at] = slab / normaliser[at]
        for at in range(width):
            mean[at] = probability[at] * slab_mean[at]
            variance[at] = probability[at] * (slab_variance[at] + (1 - probability[at]) * slab_mean[at] ** 2)
        for at in range(width):
            shrinkage = 1 - probability[at] * own[at] * slab_variance[at]
            gradient[at], curvature[at] = left[at] * shrinkage, own[at] * shrinkage
        included = determined = energy = divergence = 0.0
        for at in range(width):
            included += probability[at]
            determined += probability[at] * own[at] * slab_variance[at]
            energy += mean[at] * slab_mean[at]
            divergence += (
                left[at] * (mean[at] - slab_mean[at] / 2) - own[at] * (mean[at] ** 2 + variance[at]) / 2
            )
        sums[INCLUDED, factor], sums[DETERMINED, factor] = included, determined
        sums[SLAB_ENERGY, factor], sums[DIVERGENCE, factor] = energy, divergence
    return sums


@kernel
def explained_squares(cross: Array, grams: Array, places: Array, means: Array, planes: Array) -> Array:
    """By feature, the expected fall in squared error that all factors bring. `SAVING` gets each one's own."""
    rank, width = means.shape
    explained, left, own = np.zeros(width), np.empty(width), np.empty(width)
    for factor in range(rank):
        _left_over(cross, grams, places, means, factor, left, own)
        mean, variance, saving = means[factor], planes[VARIANCE, factor], planes[SAVING, factor]
        total = cross[factor]
        for at in range(width):
            saving[at] = 2 * mean[at] * left[at] - own[at] * (mean[at] ** 2 + variance[at])
            explained[at] += saving[at] + mean[at] * (total[at] - left[at])
    return explained


@kernel
def shares(cross: Array, grams: Array, places: Array, means: Array) -> Array:
    """Factors x features: the sum of squares that is each factor's share."""
    parts, left, own = np.empty(means.shape), np.empty(means.shape[1]), np.empty(means.shape[1])
    for factor in range(len(means)):
        _left_over(cross, grams, places, means, factor, left, own)
        for at in range(len(left)):
            parts[factor, at] = means[factor, at] * (
                cross[factor, at] + left[at] - own[at] * means[factor, at]
            )
    return parts


@kernel
def quadratic_forms(grams: Array, places: Array, vectors: Array) -> Array:
    """By feature, `vector' gram vector`."""
    forms, row = np.zeros(vectors.shape[1]), np.empty(vectors.shape[1])
    for one in range(len(vectors)):
        row[:] = 0
        for other in range(len(vectors)):
            _subtract_product(row, vectors[other], grams[places[one, other]])
        _subtract_product(forms, row, vectors[one])
    return forms


@kernel
def paired_sums(grams: Array, places: Array, weights: Array) -> Array:
    """Entry (j, k): the sum over features of the moment (j, k) times row k of `weights`."""
    sums = np.empty(places.shape)
    for one in range(len(places)):
        for other in range(len(places)):
            moment, weight, total = grams[places[one, other]], weights[other], 0.0
            for at in range(len(weight)):
                total += moment[at] * weight[at]
            sums[one, other] = total
    return sums


@kernel
def working_response(residuals: Array, weights: Array, fitted: Array, squares: Array) -> None:
    """Add `weights * fitted` to `residuals`. `squares` gets each feature's weighted sum of `fitted²`."""
    for feature in range(len(residuals)):
        residual, weight, fit, total = residuals[feature], weights[feature], fitted[feature], np.float32(0)
        for at in range(len(fit)):
            residual[at] += weight[at] * fit[at]
            total += weight[at] * fit[at] * fit[at]
        squares[feature] = total


@kernel
def _left_over(
    cross: Array, grams: Array, places: Array, means: Array, factor: int, left: Array, own: Array
) -> None:
    """A factor's inner products with what the others leave of each feature, and with itself."""
    is_common = grams.shape[1] == 1
    total, diagonal = cross[factor], grams[places[factor, factor]]
    for at in range(len(left)):
        left[at], own[at] = total[at], diagonal[0] if is_common else diagonal[at]
    for other in range(len(means)):
        if other != factor and is_common:
            _add_multiple(left, means[other], -grams[places[factor, other], 0])
        elif other != factor:
            _subtract_product(left, means[other], grams[places[factor, other]])


@kernel
def _unpack(packed: Array, places: Array, square: Array) -> None:
    for one in range(len(places)):
        for other in range(len(places)):
            square[one, other] = packed[places[one, other]]


@kernel
def _add_multiple(total: Array, values: Array, multiple: float) -> None:
    for at in range(len(total)):
        total[at] += multiple * values[at]


@kernel
def _subtract_product(total: Array, one: Array, other: Array) -> None:
    for at in range(len(total)):
        total[at] -= one[at] * other[at]


@kernel
def _decay(x: float) -> float:
    """`exp(-x)` for `x >= 0`, within 1e-11, by arithmetic alone: a call to `exp` would not vectorise."""
    y = (x if x < _LONGEST_DECAY else _LONGEST_DECAY) / 256
    return (1 - y * (1 - y * (1 / 2 - y * (1 / 6 - y * (1 / 24 - y * (1 / 120)))))) ** 256
