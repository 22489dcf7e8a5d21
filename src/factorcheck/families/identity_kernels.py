"""Counts under the identity link, where the loss is that of a zero plus `x * log((1 + a * fit) / fit)`.

`a` is the dispersion. Each kernel turns the fit into a part of the gradient, in place, and gives the loss.
"""

from typing import Any

import numpy as np

from factorcheck.core.jit import inlined, kernel
from factorcheck.core.types import Array
from factorcheck.families.kernels import log32, log64


@inlined
def _log(value: Any, like: Array) -> Any:
    return like.dtype.type(log32(value) if like.itemsize == 4 else log64(value))


@kernel
def count_parts(x: Array, fit: Array, columns: Array, dispersion: Any, curvature: Array) -> float:
    """For flat arrays. `fit` becomes the gradient's negative part, and `curvature` that over the fit."""
    total, one = 0.0, fit.dtype.type(1)
    if dispersion is not None:
        for entry in range(len(x)):
            curvature[entry] = dispersion[columns[entry]]
    for entry in range(len(x)):
        inverse = one / fit[entry]
        relief = one if dispersion is None else one / (one + curvature[entry] * fit[entry])
        total -= np.float64(x[entry] * _log(fit[entry] * relief, fit))
        fit[entry] = x[entry] * inverse * relief
        curvature[entry] = fit[entry] * inverse
    return total


@kernel
def zero_parts(fit: Array, dispersion: Array, with_loss: bool) -> float:
    """For a tile of zeros. `fit` becomes the gradient."""
    total, one = 0.0, fit.dtype.type(1)
    for row in range(len(fit)):
        means = fit[row]
        if with_loss:
            for column in range(len(means)):
                # Dividing by what was really added to 1 undoes its rounding.
                spread = one + dispersion[column] * means[column]
                relief = _log(spread, fit) / (spread - one)
                total += np.float64(means[column] * (relief if spread > one else one))
        for column in range(len(means)):
            means[column] = one / (one + dispersion[column] * means[column])
    return total


@kernel
def dispersion_sums(x: Array, fit: Array, dispersion: Array, sums: Array) -> None:
    """Add each feature's weighted `(x - fit)²`, `x` and `fit²` to the rows of `sums`."""
    one = fit.dtype.type(1)
    squares, counts, energies = sums[0], sums[1], sums[2]
    for row in range(len(fit)):
        for column in range(len(dispersion)):
            value, mean = x[row, column], fit[row, column]
            root = one / (one + dispersion[column] * mean)
            squares[column] += ((value - mean) * root) ** 2
            counts[column] += value * root * root
            energies[column] += (mean * root) ** 2
