"""Counts, sums and extremes of a block's columns and rows.

Each column is summed relative to its first value, its anchor, so that a large mean costs no digits.
"""

import math

import numpy as np

from factorcheck.core.jit import exact_kernel, kernel
from factorcheck.core.types import Array

#: The rows of the array of column sums.
COUNT, ANCHOR, SUM, SQUARES, LOWEST, HIGHEST, MISSING = range(7)


@exact_kernel
def _gap(value: float, anchor: float) -> float:
    return value - anchor if value == value else 0.0


@exact_kernel
def _lower(value: float, lowest: float) -> float:
    return value if value < lowest else lowest


@exact_kernel
def _higher(value: float, highest: float) -> float:
    return value if value > highest else highest


@exact_kernel
def _add_four_rows(a: Array, b: Array, c: Array, d: Array, sums: Array) -> None:
    # Four rows share each load and store of the sums. The loops are short and branch-free, to vectorise.
    count, anchor, total, squares = sums[COUNT], sums[ANCHOR], sums[SUM], sums[SQUARES]
    lowest, highest = sums[LOWEST], sums[HIGHEST]
    for j in range(len(a)):
        p, q, r, s = (
            _gap(a[j], anchor[j]),
            _gap(b[j], anchor[j]),
            _gap(c[j], anchor[j]),
            _gap(d[j], anchor[j]),
        )
        total[j] += (p + q) + (r + s)
        squares[j] += (p * p + q * q) + (r * r + s * s)
    for j in range(len(a)):
        p, q, r, s = a[j], b[j], c[j], d[j]
        count[j] += (
            (1.0 if p == p else 0.0)
            + (1.0 if q == q else 0.0)
            + (1.0 if r == r else 0.0)
            + (1.0 if s == s else 0.0)
        )
        lowest[j] = _lower(p, _lower(q, _lower(r, _lower(s, lowest[j]))))
        highest[j] = _higher(p, _higher(q, _higher(r, _higher(s, highest[j]))))


@kernel
def _row_totals(row: Array, seeks_fractions: bool) -> tuple[float, float, float]:
    # One sum to a loop, and no branches in it, or it does not vectorise.
    total, missing, fractions = 0.0, 0, 0
    for column in range(len(row)):
        total += row[column]
    if math.isnan(total):
        total = 0.0
        for column in range(len(row)):
            missing += row[column] != row[column]
        for column in range(len(row)):
            total += _gap(row[column], 0.0)
    for column in range(len(row) if seeks_fractions else 0):
        fractions += row[column] > np.floor(row[column])
    return missing, total, fractions


@exact_kernel
def add_dense(x: Array, nothing: Array, sums: Array, by_row: Array) -> None:
    """Add a tile to `sums`; fill `by_row` with each row's missing count, total and count of fractions.

    Once there is a fraction, no more are counted. `nothing` is a row of NaN, which pads the tile to a
    multiple of four rows.
    """
    for column in range(x.shape[1]):
        if sums[COUNT, column] == 0:
            for row in range(len(x)):
                if not math.isnan(x[row, column]):
                    sums[ANCHOR, column] = x[row, column]
                    break
    seeks_fractions = True
    for first in range(0, len(x), 4):
        left = len(x) - first
        for row in range(first, first + min(left, 4)):
            by_row[row, 0], by_row[row, 1], by_row[row, 2] = _row_totals(x[row], seeks_fractions)
            seeks_fractions &= by_row[row, 2] == 0
        second = x[first + 1] if left > 1 else nothing
        third = x[first + 2] if left > 2 else nothing
        _add_four_rows(x[first], second, third, x[first + 3] if left > 3 else nothing, sums)


@exact_kernel
def add_stored(values: Array, columns: Array, pointers: Array, sums: Array, by_row: Array) -> None:
    """As `add_dense`, for the stored entries of a CSR block. `sums` has one row per column here."""
    for row in range(len(pointers) - 1):
        missing = total = fractions = 0.0
        for entry in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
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
            sums[column, LOWEST] = _lower(value, sums[column, LOWEST])
            sums[column, HIGHEST] = _higher(value, sums[column, HIGHEST])
            fractions += 1.0 if value > np.floor(value) else 0.0
            total += value
        by_row[row, 0], by_row[row, 1], by_row[row, 2] = missing, total, fractions
