"""Products of the factors at the stored entries of a CSR block. Factors are padded: see `core.vectors`."""

import math

import numpy as np

from factorcheck.core.jit import exact_kernel
from factorcheck.core.loss_kernels import kl_divergence
from factorcheck.core.types import Array
from factorcheck.core.vectors import add_scaled, dot, load, store

Tag = tuple[int, ...]


@exact_kernel
def fit_at(
    columns: Array, pointers: Array, scores: Array, loadings: Array, intercepts: Array, tag: Tag
) -> Array:
    """`Z W' + b` at the stored entries."""
    fitted = np.empty(pointers[-1])
    for row in range(len(scores)):
        own = load(scores, row, tag)
        for entry in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
            column = np.uint32(columns[entry])
            fitted[entry] = dot(own, load(loadings, column, tag)) + intercepts[column]
    return fitted


@exact_kernel
def _row_product(values: Array, columns: Array, loadings: Array, product: Array, row: int, tag: Tag) -> None:
    total = load(product, row, tag)
    for entry in range(len(values)):
        total = add_scaled(total, values[entry], load(loadings, columns[entry], tag))
    store(product, row, total)


@exact_kernel
def stored_product(values: Array, columns: Array, pointers: Array, loadings: Array, tag: Tag) -> Array:
    """The block times the loadings."""
    product = np.zeros((len(pointers) - 1, loadings.shape[1]))
    for row in range(len(product)):
        first, last = pointers[row], pointers[row + 1]
        _row_product(values[first:last], columns[first:last], loadings, product, row, tag)
    return product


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
    tag: Tag,
) -> tuple[Array, Array, Array, Array, tuple[float, float, float, float, float]]:
    """Everything that KL needs from the stored entries, each row while its loadings are in the cache.

    By entry: the fit, the loss, and the secant plus 1. By row: `shifted` and those secants times the
    loadings. In all: the loss, the null loss, the undefined entries, the fit and the means.
    """
    fitted, losses, slopes = np.empty(pointers[-1]), np.zeros(pointers[-1]), np.zeros(pointers[-1])
    products = np.zeros((2, len(scores), scores.shape[1]))
    loss_sum = null_sum = undefined = fit_sum = mean_sum = 0.0
    for row in range(len(scores)):
        first, last = np.uint64(pointers[row]), np.uint64(pointers[row + 1])
        own = load(scores, row, tag)
        for entry in range(first, last):
            column = np.uint32(columns[entry])
            fitted[entry] = dot(own, load(loadings, column, tag)) + intercepts[column]
        for entry in range(first, last):
            x, fit, mean = values[entry], fitted[entry], means[np.uint32(columns[entry])]
            fit_sum += fit
            mean_sum += mean
            if math.isnan(x):
                continue
            loss, null = kl_divergence(x, fit), kl_divergence(x, mean)
            losses[entry] = loss
            loss_sum += loss
            null_sum += null
            if not math.isfinite(loss):
                undefined += 1
            elif x > 0:
                apart = abs(fit - mean) > 1e-5 * mean
                slopes[entry] = 1 + (null - loss) / (fit - mean) if apart else 2 * x / (fit + mean)
        _row_product(shifted[first:last], columns[first:last], loadings, products[0], row, tag)
        _row_product(slopes[first:last], columns[first:last], loadings, products[1], row, tag)
    return fitted, losses, slopes, products, (loss_sum, null_sum, undefined, fit_sum, mean_sum)
