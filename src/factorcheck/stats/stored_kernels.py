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
def _losses(x: Array, fit: Array, loss: Array) -> None:
    for j in range(len(x)):
        value = kl_divergence(x[j], fit[j])
        loss[j] = value if x[j] == x[j] else 0.0


@exact_kernel
def _slopes(x: Array, fit: Array, null_fit: Array, loss: Array, null: Array, slopes: Array) -> None:
    # Branch-free, to vectorise.
    for j in range(len(x)):
        step = fit[j] - null_fit[j]
        apart = abs(step) > MEETING * null_fit[j]
        slope = (null[j] - loss[j] + step if apart else 2 * x[j]) / (step if apart else fit[j] + null_fit[j])
        slope = slope if (x[j] > 0) & (loss[j] < math.inf) else 0.0
        slopes[j] = slope if x[j] == x[j] else 1.0


@kernel
def _add_totals(count: int, loss: Array, fit: Array, totals: Array) -> None:
    loss_sum = undefined = fit_sum = 0.0
    for j in range(count):
        loss_sum += loss[j]
        undefined += 0.0 if loss[j] < math.inf else 1.0
        fit_sum += fit[j]
    for place, total in enumerate((loss_sum, undefined, fit_sum)):
        totals[place] += total


@exact_kernel
def kl_fit(
    values: Array,
    columns: Array,
    pointers: Array,
    shifted: Array,
    scores: Array,
    loadings: Array,
    intercepts: Array,
    tag: tuple[int, ...],
) -> tuple[Array, Array, Array, Array]:
    """By entry: the fit and the loss. By row: `shifted` times the loadings.

    In all: the loss, the entries where it is undefined, and the fit.
    """
    fitted, losses = np.empty(len(values)), np.empty(len(values))
    products, totals = np.zeros(scores.shape), np.zeros(3)
    for row in range(len(scores)):
        own = slice(pointers[row], pointers[row + 1])
        places, fit = columns[own], fitted[own]
        row_scores, product, weights = load(scores, row, tag), load(products, row, tag), shifted[own]
        for entry in range(len(places)):
            column = places[entry]
            feature = load(loadings, column, tag)
            fit[entry] = dot(row_scores, feature) + intercepts[column]
            product = add_scaled(product, weights[entry], feature)
        _losses(values[own], fit, losses[own])
        _add_totals(len(places), losses[own], fit, totals)
        store(products, row, product)
    return fitted, losses, products, totals


@exact_kernel
def kl_path(
    values: Array,
    columns: Array,
    pointers: Array,
    fitted: Array,
    losses: Array,
    depths: Array,
    rates: Array,
    loadings: Array,
    tag: tuple[int, ...],
) -> tuple[Array, Array, Array]:
    """From the baseline `depths * rates` to the fit. By entry: the secant plus 1, which is 1 at a gap.

    By row: those times the loadings. In all: the totals of `kl_fit`, for the baseline.
    """
    slopes, null_fit, null_losses = np.empty(len(values)), np.empty(len(rates)), np.empty(len(rates))
    products, totals = np.zeros((len(depths), loadings.shape[1])), np.zeros(3)
    for row in range(len(depths)):
        own = slice(pointers[row], pointers[row + 1])
        places = columns[own]
        for entry in range(len(places)):
            null_fit[entry] = depths[row] * rates[places[entry]]
        _losses(values[own], null_fit, null_losses)
        _slopes(values[own], fitted[own], null_fit, losses[own], null_losses, slopes[own])
        _add_totals(len(places), null_losses, null_fit, totals)
        gather(slopes, columns, pointers[row : row + 2], loadings, products[row:], tag)
    return slopes, products, totals
