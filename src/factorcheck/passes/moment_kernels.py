"""Counts, sums and extremes of a block's columns and rows.

Each column is summed relative to its first value, its anchor, so that a large mean costs no digits.
"""

import math

import numpy as np

from factorcheck.core.jit import exact_kernel, kernel
from factorcheck.core.types import Array

#: The rows of the array of column sums.
COUNT, ANCHOR, SUM, SQUARES, LOWEST, HIGHEST, MISSING, FRACTIONS = range(8)


@exact_kernel
def _add_dense_row(row: Array, sums: Array) -> None:
    count, anchor, total, squares = sums[COUNT], sums[ANCHOR], sums[SUM], sums[SQUARES]
    lowest, highest, fractions = sums[LOWEST], sums[HIGHEST], sums[FRACTIONS]
    # Short branch-free loops, each of which the compiler can vectorise.
    for column in range(len(row)):
        anchor[column] = row[column] if count[column] == 0 and row[column] == row[column] else anchor[column]
        count[column] += 1.0 if row[column] == row[column] else 0.0
    for column in range(len(row)):
        gap = row[column] - anchor[column] if row[column] == row[column] else 0.0
        total[column] += gap
        squares[column] += gap * gap
    for column in range(len(row)):
        value = row[column]
        lowest[column] = value if value < lowest[column] else lowest[column]
        highest[column] = value if value > highest[column] else highest[column]
        fractions[column] += 1.0 if value > np.floor(value) else 0.0


@kernel
def _row_totals(row: Array) -> tuple[float, float]:
    missing, total = 0.0, 0.0
    for column in range(len(row)):
        missing += 0.0 if row[column] == row[column] else 1.0
        total += row[column] if row[column] == row[column] else 0.0
    return missing, total


@exact_kernel
def add_dense(x: Array, sums: Array, by_row: Array) -> None:
    """Add a dense tile to `sums`; fill `by_row` with each row's missing count and total."""
    for row in range(len(x)):
        _add_dense_row(x[row], sums)
        by_row[row, 0], by_row[row, 1] = _row_totals(x[row])


@exact_kernel
def add_stored(values: Array, columns: Array, pointers: Array, sums: Array, by_row: Array) -> None:
    """As `add_dense`, for the stored entries of a CSR block. `sums` has one row per column here."""
    for row in range(len(pointers) - 1):
        missing, total = 0.0, 0.0
        for entry in range(pointers[row], pointers[row + 1]):
            value, column = values[entry], np.uint32(columns[entry])
            if math.isnan(value):
                sums[column, MISSING] += 1
                missing += 1
                continue
            anchor = value if sums[column, COUNT] == 0 else sums[column, ANCHOR]
            sums[column, ANCHOR] = anchor
            sums[column, COUNT] += 1
            sums[column, SUM] += value - anchor
            sums[column, SQUARES] += (value - anchor) ** 2
            sums[column, LOWEST] = min(sums[column, LOWEST], value)
            sums[column, HIGHEST] = max(sums[column, HIGHEST], value)
            sums[column, FRACTIONS] += value > np.floor(value)
            total += value
        by_row[row, 0], by_row[row, 1] = missing, total
