"""The inner loops of the second pass. Indices are made unsigned, which spares numba's wrap-around test."""

import numpy as np

from factorcheck.core.jit import kernel
from factorcheck.core.types import Array


@kernel
def components_at(rows: Array, columns: Array, scores: Array, loadings: Array, score_sums: Array) -> Array:
    """Entries x factors: each component at the given entries, whose scores are added to `score_sums`."""
    components = np.empty((len(rows), scores.shape[1]))
    for entry in range(len(rows)):
        row, column = np.uint64(rows[entry]), np.uint64(columns[entry])
        for factor in range(scores.shape[1]):
            components[entry, factor] = scores[row, factor] * loadings[column, factor]
        for factor in range(scores.shape[1]):
            score_sums[column, factor] += scores[row, factor]
    return components


@kernel
def add_residuals(x: Array, fitted: Array, by_feature: Array, by_row: Array) -> None:
    """Add up a dense tile's squared, absolute, signed and positive residuals."""
    residuals = np.empty(x.shape[1])
    squared, absolute, signed, positive = by_feature[0], by_feature[1], by_feature[2], by_feature[3]
    for row in range(len(x)):
        values, fit = x[row], fitted[row]
        row_squared = row_absolute = row_signed = row_positive = 0.0
        for column in range(len(values)):
            residual = values[column] - fit[column] if values[column] == values[column] else 0.0
            residuals[column] = residual
            row_squared += residual * residual
            row_absolute += abs(residual)
            row_signed += residual
            row_positive += 1.0 if residual > 0 else 0.0
        by_row[row, 0], by_row[row, 1] = row_squared, row_absolute
        by_row[row, 2], by_row[row, 3] = row_signed, row_positive
        for column in range(len(values)):
            squared[column] += residuals[column] * residuals[column]
            absolute[column] += abs(residuals[column])
        for column in range(len(values)):
            signed[column] += residuals[column]
            positive[column] += 1.0 if residuals[column] > 0 else 0.0


@kernel
def add_fit_products(x: Array, fitted: Array, means: Array, fit_sums: Array, products: Array) -> None:
    """Centred on `means`: the fit's sums by feature; its square, product with `x` and squared error."""
    for row in range(len(x)):
        values, fits = x[row], fitted[row]
        squared = cross = error = 0.0
        for column in range(len(values)):
            is_observed = values[column] == values[column]
            value = values[column] - means[column] if is_observed else 0.0
            fit = fits[column] - means[column] if is_observed else 0.0
            fit_sums[column] += fit
            squared += fit * fit
            cross += value * fit
            error += (value - fit) * (value - fit)
        for place, total in enumerate((squared, cross, error)):
            products[place] += total


@kernel
def add_stored_residuals(
    values: Array,
    columns: Array,
    pointers: Array,
    fitted: Array,
    divergence: Array,
    by_feature: Array,
    by_row: Array,
) -> None:
    """The same four sums over stored entries; then their loss, fit, squared fit and number."""
    for row in range(len(by_row)):
        squared = absolute = signed = positive = loss = fit_sum = fit_squared = 0.0
        for entry in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
            column, fit = np.uint32(columns[entry]), fitted[entry]
            residual = values[entry] - fit if values[entry] == values[entry] else 0.0
            above = 1.0 if residual > 0 else 0.0
            squared += residual * residual
            absolute += abs(residual)
            signed += residual
            positive += above
            loss += divergence[entry]
            fit_sum += fit
            fit_squared += fit * fit
            by_feature[column, 0] += residual * residual
            by_feature[column, 1] += abs(residual)
            by_feature[column, 2] += residual
            by_feature[column, 3] += above
            by_feature[column, 4] += divergence[entry]
            by_feature[column, 5] += fit
            by_feature[column, 6] += fit * fit
            by_feature[column, 7] += 1.0
        by_row[row, 0], by_row[row, 1], by_row[row, 2], by_row[row, 3] = squared, absolute, signed, positive
        by_row[row, 4], by_row[row, 5], by_row[row, 6] = loss, fit_sum, fit_squared
        by_row[row, 7] = pointers[row + 1] - pointers[row]


@kernel
def add_to_bins(x: Array, fitted: Array, edges: Array, sums: Array, extremes: Array) -> None:
    """By bin of the fit: the count, fit, residual and squared residual. By row: the fit's range, or NaN."""
    for row in range(len(x)):
        lowest, highest = np.inf, -np.inf
        for column in range(x.shape[1]):
            fit = fitted[row, column]
            residual = x[row, column] - fit
            if residual == residual:
                place = 0
                for edge in range(len(edges)):  # Counting vectorises; a binary search mispredicts.
                    place += fit >= edges[edge]
                sums[place, 0] += 1.0
                sums[place, 1] += fit
                sums[place, 2] += residual
                sums[place, 3] += residual * residual
                lowest, highest = min(lowest, fit), max(highest, fit)
        extremes[row, 0] = lowest if lowest <= highest else np.nan
        extremes[row, 1] = highest if lowest <= highest else np.nan
