"""The KL sums over the stored entries of a CSR block. Factors are padded: see `core.vectors`."""

import math

import numpy as np

from factorcheck.core.jit import exact_kernel, kernel
from factorcheck.core.types import Array
from factorcheck.core.vectors import add_scaled, dot, load, store
from factorcheck.families.base import MEETING
from factorcheck.families.kernels import kl_divergence
from factorcheck.matrix.stored_kernels import gather


@exact_kernel
def _kl_terms(x: Array, fit: Array, mean: Array, loss: Array, null: Array, slopes: Array) -> None:
    # Separate branch-free loops, each of which vectorises.
    for j in range(len(x)):
        value = kl_divergence(x[j], fit[j])
        loss[j] = value if x[j] == x[j] else 0.0
    for j in range(len(x)):
        value = kl_divergence(x[j], mean[j])
        null[j] = value if x[j] == x[j] else 0.0
    for j in range(len(x)):
        step = fit[j] - mean[j]
        apart = abs(step) > MEETING * mean[j]
        slope = (null[j] - loss[j] + step if apart else 2 * x[j]) / (step if apart else fit[j] + mean[j])
        slopes[j] = slope if (x[j] > 0) & (loss[j] < math.inf) else 0.0


@kernel
def _add_totals(loss: Array, null: Array, fit: Array, mean: Array, totals: Array) -> None:
    loss_sum = null_sum = undefined = fit_sum = mean_sum = 0.0
    for j in range(len(loss)):
        loss_sum += loss[j]
        null_sum += null[j]
        undefined += 0.0 if loss[j] < math.inf else 1.0
        fit_sum += fit[j]
        mean_sum += mean[j]
    for place, total in enumerate((loss_sum, null_sum, undefined, fit_sum, mean_sum)):
        totals[place] += total


@exact_kernel
def kl_sweep(
    values: Array,
    columns: Array,
    pointers: Array,
    shifted: Array,
    means: Array,
    scores: Array,
    loadings: Array,
    intercepts: Array,
    tag: tuple[int, ...],
) -> tuple[Array, Array, Array, Array, Array]:
    """Everything that KL needs from the stored entries, each row while its loadings are in the cache.

    By entry: the fit, the loss, and the secant plus 1. By row: `shifted` and those secants times the
    loadings. In all: the loss, the null loss, the undefined entries, the fit and the means.
    """
    fitted, losses, slopes = np.empty(len(values)), np.empty(len(values)), np.empty(len(values))
    null_fit, null_losses = np.empty(len(means)), np.empty(len(means))
    products, totals = np.zeros((2, len(scores), scores.shape[1])), np.zeros(5)
    for row in range(len(scores)):
        own = slice(pointers[row], pointers[row + 1])
        places, fit = columns[own], fitted[own]
        row_scores, product, weights = load(scores, row, tag), load(products[0], row, tag), shifted[own]
        for entry in range(len(places)):
            column = places[entry]
            feature = load(loadings, column, tag)
            fit[entry] = dot(row_scores, feature) + intercepts[column]
            product = add_scaled(product, weights[entry], feature)
            null_fit[entry] = means[column]
        _kl_terms(values[own], fit, null_fit, losses[own], null_losses, slopes[own])
        _add_totals(losses[own], null_losses, fit, null_fit, totals)
        store(products[0], row, product)
        gather(slopes, columns, pointers[row : row + 2], loadings, products[1, row:], tag)
    return fitted, losses, slopes, products, totals
