"""Sums over some entries of each row, dense tiles, and one small quadratic problem per row."""

import numpy as np

from factorcheck.core.jit import exact_kernel, kernel
from factorcheck.core.types import Array

#: A factor with less than this part of its energy left after the others depends on them.
DEPENDENT = 1e-11
#: A gradient below this part of the terms that cancel in it is rounding error.
ROUNDING = 1e-13
#: The entries whose loadings are copied together for one matrix product.
_BUNDLE = 256


@kernel
def entry_grams(columns: Array, pointers: Array, weights: Array, loadings: Array) -> Array:
    """For each row, the weighted sum of the outer products of its entries' loadings."""
    rank = loadings.shape[1]
    grams = np.zeros((len(pointers) - 1, rank, rank))
    plain, weighted = np.empty((_BUNDLE, rank)), np.empty((_BUNDLE, rank))
    for row in range(len(grams)):
        for start in range(pointers[row], pointers[row + 1], _BUNDLE):
            count = min(_BUNDLE, pointers[row + 1] - start)
            for at in range(count):
                column, weight = columns[start + at], weights[start + at]
                for factor in range(rank):
                    plain[at, factor] = loadings[column, factor]
                    weighted[at, factor] = weight * loadings[column, factor]
            product = np.dot(plain[:count].T, weighted[:count])
            for one in range(rank):
                for other in range(rank):
                    grams[row, one, other] += product[one, other]
    return grams


@kernel
def fill_tile(values: Array, columns: Array, cursors: Array, ends: Array, first: int, tile: Array) -> None:
    """Write the stored entries of some features, from `first`, into a tile of features x rows.

    Each row's entries begin at its cursor, which is left where the next tile's begin.
    """
    start, stop = np.uint64(first), np.uint64(first + len(tile))
    for row in range(len(cursors)):
        entry = cursors[row]
        while entry < ends[row] and columns[entry] < stop:
            tile[columns[entry] - start, row] = values[entry]
            entry += np.uint64(1)
        cursors[row] = entry


@kernel
def with_offsets(tile: Array, by_feature: Array, by_sample: Array) -> Array:
    """A tile of features x samples plus both offsets, in place."""
    for feature in range(len(tile)):
        row, offset = tile[feature], by_feature[feature]
        for at in range(len(row)):
            row[at] += offset + by_sample[at]
    return tile


@exact_kernel
def minimise_each(grams: Array, rhs_by_row: Array, starts: Array, nonnegative: bool) -> Array:
    """For each row, the `z` that minimises `z' gram z / 2 - rhs' z`. A dependent factor gets 0.

    Non-negative solutions come from Lawson and Hanson's active set method, begun at `starts`.
    """
    rank = rhs_by_row.shape[1]
    solutions, target = np.zeros(rhs_by_row.shape), np.empty(rank)
    lower, order, free = np.empty((rank, rank)), np.empty(rank, np.int64), np.empty(rank, np.bool_)
    count = 0
    for row in range(len(rhs_by_row)):
        gram, rhs, solution = grams[row], rhs_by_row[row], solutions[row]
        if not nonnegative and _repeats(grams, row):
            _substitute(lower, order, count, rhs, solution)
            continue
        for factor in range(rank):
            solution[factor] = starts[row, factor]
            free[factor] = not nonnegative or solution[factor] > 0
        for _ in range(10 * rank):
            count = _factorise(gram, np.diag(gram), free, DEPENDENT, lower, order)
            _substitute(lower, order, count, rhs, target)
            reach, blocker = 1.0, -1
            for factor in range(rank):
                if nonnegative and target[factor] < 0:
                    distance = solution[factor] / (solution[factor] - target[factor])
                    if distance <= reach:
                        reach, blocker = distance, factor
            for factor in range(rank):
                moved = max(solution[factor] + reach * (target[factor] - solution[factor]), 0.0)
                solution[factor] = target[factor] if blocker < 0 else moved
            if blocker >= 0:
                solution[blocker], free[blocker] = 0.0, False
                continue
            entering = _steepest(gram, rhs, solution, free)
            if entering < 0:
                break
            for factor in range(rank):
                free[factor] = solution[factor] > 0 or factor == entering
    return solutions


@exact_kernel
def flat_factors(grams: Array, sizes: Array, tolerance: float) -> Array:
    """For each row, the factors that take part in a direction with under `tolerance` of their `sizes`."""
    rank = sizes.shape[1]
    flat, free = np.zeros(sizes.shape, np.bool_), np.ones(rank, np.bool_)
    lower, order, mix = np.empty((rank, rank)), np.empty(rank, np.int64), np.empty(rank)
    for row in range(len(grams)):
        if _repeats(grams, row) and _repeats(sizes, row):
            for factor in range(rank):
                flat[row, factor] = flat[row - 1, factor]
            continue
        count = _factorise(grams[row], sizes[row], free, tolerance, lower, order)
        for dependent in order[count:]:
            flat[row, dependent] = True
            _substitute(lower, order, count, grams[row, dependent], mix)
            for factor in order[:count]:
                if mix[factor] ** 2 * sizes[row, factor] > tolerance * sizes[row, dependent]:
                    flat[row, factor] = True
    return flat


@exact_kernel
def _repeats(values: Array, row: int) -> bool:
    """Whether a row equals the last, as the Gram matrices of complete samples do."""
    own, last = values[row].ravel(), values[max(row - 1, 0)].ravel()
    differences = 0
    for at in range(len(own)):
        differences += own[at] != last[at]
    return row > 0 and differences == 0


@exact_kernel
def _steepest(gram: Array, rhs: Array, solution: Array, free: Array) -> int:
    """The factor held at 0 that would gain most from rising; -1 if none would."""
    best, most = -1, 0.0
    for factor in range(len(rhs)):
        if not free[factor] and gram[factor, factor] > 0:
            slope, size = rhs[factor], abs(rhs[factor])
            for other in range(len(rhs)):
                slope -= gram[factor, other] * solution[other]
                size += abs(gram[factor, other] * solution[other])
            if slope > ROUNDING * size and slope * (slope / gram[factor, factor]) > most:
                best, most = factor, slope * (slope / gram[factor, factor])
    return best


@kernel
def _factorise(gram: Array, sizes: Array, free: Array, tolerance: float, lower: Array, order: Array) -> int:
    """Pivoted Cholesky of the `free` factors. The first `count` of `order` are independent; gives `count`.

    Row `k` of `lower` belongs to factor `k`, and its columns to the steps.
    """
    left, n_free = np.diag(gram), 0
    for factor in range(len(free)):
        order[n_free] = factor
        n_free += free[factor]
    for step in range(n_free):
        best, most = -1, tolerance
        for at in range(step, n_free):
            if left[order[at]] > most * sizes[order[at]]:
                best, most = at, left[order[at]] / sizes[order[at]]
        if best < 0:
            return step
        order[step], order[best] = order[best], order[step]
        pivot = order[step]
        lower[pivot, step] = np.sqrt(left[pivot])
        for factor in order[step + 1 : n_free]:
            total = gram[pivot, factor]
            for earlier in range(step):
                total -= lower[factor, earlier] * lower[pivot, earlier]
            lower[factor, step] = total / lower[pivot, step]
            left[factor] -= lower[factor, step] ** 2
    return n_free


@kernel
def _substitute(lower: Array, order: Array, count: int, rhs: Array, solution: Array) -> None:
    solution[:] = 0.0
    for step in range(count):
        total = rhs[order[step]]
        for earlier in range(step):
            total -= lower[order[step], earlier] * solution[order[earlier]]
        solution[order[step]] = total / lower[order[step], step]
    for step in range(count - 1, -1, -1):
        total = solution[order[step]]
        for later in range(step + 1, count):
            total -= lower[order[later], step] * solution[order[later]]
        solution[order[step]] = total / lower[order[step], step]
