"""The updates of scores and loadings. Both are rows x padded factors, and take the same kernels."""

import numpy as np

from factorcheck.core.jit import kernel
from factorcheck.core.types import Array
from factorcheck.core.vectors import add_product, add_scaled, load, positive_part, shape_tag, store

#: Coordinate descent is serial along a row, so it takes this many rows side by side.
BATCH = 48
_BATCH_TAG = shape_tag(BATCH)
#: The reciprocal of less would overflow float32.
_LEAST_ENERGY, _TINY = 1e-36, 1e-30
#: Sweeps of coordinate descent are cheap beside a pass over the data, and save passes.
SWEEPS = 6
#: Added to a Hessian's diagonal, relative to the least that Poisson counts would give it. Without it, a
#: value that no entry depends on would follow the rounding error of its gradient without bound.
RIDGE = 1e-4


@kernel
def descend(
    start: Array, old: Array, targets: Array, gram: Array, rows: Array, momentum: float, moved: Array
) -> None:
    """Coordinate descent on `v' gram v / 2 - target' v` over `v >= 0` (HALS), for some rows.

    `moved` gets the result, and then its step from `old` carried further, as far as 0.
    `gram` spans the factors in use. One whose diagonal entry is 0 keeps its value.
    """
    rank, zero, pace = len(gram), start.dtype.type(0), start.dtype.type(momentum)
    couplings, steps = np.zeros((rank, rank), start.dtype), np.zeros(rank, start.dtype)
    for factor in range(rank):
        if gram[factor, factor] > _LEAST_ENERGY:
            steps[factor] = 1 / gram[factor, factor]
            for other in range(rank):
                couplings[factor, other] = -gram[factor, other] / gram[factor, factor]
        couplings[factor, factor] = 0 if steps[factor] else 1
    batch, aims = np.zeros((rank, BATCH), start.dtype), np.zeros((rank, BATCH), start.dtype)
    for first in range(0, len(rows), BATCH):
        count = min(BATCH, len(rows) - first)
        for lane in range(count):
            row = np.uint64(rows[first + lane])
            for factor in range(rank):
                batch[factor, lane] = start[row, factor]
                aims[factor, lane] = targets[row, factor] * steps[factor]
        for _ in range(SWEEPS):
            for factor in range(rank):
                best = load(aims, factor, _BATCH_TAG)
                for other in range(rank):
                    best = add_scaled(best, couplings[factor, other], load(batch, other, _BATCH_TAG))
                store(batch, factor, positive_part(best))
        for lane in range(count):
            row = np.uint64(rows[first + lane])
            for factor in range(rank):
                moved[0, row, factor] = value = batch[factor, lane]
                moved[1, row, factor] = max(value + pace * (value - old[row, factor]), zero)


@kernel
def newton(
    start: Array, up: Array, down: Array, hessians: Array, lower: Array, used: Array, values: Array
) -> None:
    """Each row's Newton step to values of at least `lower`, by coordinate descent on its own quadratic.

    `hessians` are laid out as `outer_products` does. A factor that is not `used` keeps its value.
    """
    rank, real = len(used), start.dtype.type
    packed = np.zeros((rank * (rank + 1) // 2, BATCH), start.dtype)
    steps, least = np.zeros((rank, BATCH), start.dtype), np.zeros((rank, BATCH), start.dtype)
    slope, reach = np.zeros((rank, BATCH), start.dtype), np.zeros((rank, BATCH), start.dtype)
    now = np.zeros((1, BATCH), start.dtype)
    for first in range(0, len(start), BATCH):
        count = min(BATCH, len(start) - first)
        for lane in range(count):
            row = np.uint64(first + lane)
            for place in range(len(packed)):
                packed[place, lane] = hessians[row, place]
            spent = real(_TINY)
            for factor in range(rank):
                spent += start[row, factor] * down[row, factor]
            for factor in range(rank):
                ridge = real(RIDGE) * down[row, factor] * (down[row, factor] / spent)
                packed[factor * (factor + 3) // 2, lane] += min(ridge, real(1 / _TINY))
                slope[factor, lane] = down[row, factor] - up[row, factor]
                least[factor, lane] = lower[row, factor] - start[row, factor]
        for factor in range(rank):
            for lane in range(BATCH):
                steps[factor, lane] = 0
                reach[factor, lane] = used[factor] / max(
                    packed[factor * (factor + 3) // 2, lane], real(_TINY)
                )
        for _ in range(SWEEPS):
            for factor in range(rank):
                total = load(slope, factor, _BATCH_TAG)
                for other in range(rank):
                    high, low = max(factor, other), min(factor, other)
                    coupling = load(packed, high * (high + 1) // 2 + low, _BATCH_TAG)
                    total = add_product(total, coupling, load(steps, other, _BATCH_TAG))
                store(now, 0, total)
                for lane in range(BATCH):
                    step = steps[factor, lane] - now[0, lane] * reach[factor, lane]
                    steps[factor, lane] = step if step > least[factor, lane] else least[factor, lane]
        for lane in range(count):
            row = np.uint64(first + lane)
            for factor in range(rank):
                values[row, factor] = max(start[row, factor] + steps[factor, lane], lower[row, factor])


@kernel
def rescale(start: Array, ratios: Array, floors: Array, used: Array) -> None:
    """Turn `ratios` into `start * ratios`, but no less than the row's floor for a factor that is `used`."""
    for row in range(len(start)):
        for factor in range(len(used)):
            scaled = start[row, factor] * ratios[row, factor]
            least = floors[row] * used[factor]
            ratios[row, factor] = scaled if scaled > least else least  # 0/0 gives the floor too.


@kernel
def push_positively(new: Array, old: Array, momentum: float, ahead: Array) -> None:
    """Carry the step from `old` to `new` further. A falling value is divided, so that it stays positive."""
    pace = new.dtype.type(momentum)
    for entry in range(len(new)):
        value, step = new[entry], pace * (new[entry] - old[entry])
        ahead[entry] = value + step if step >= 0 else value * (value / (value - step))


@kernel
def inner(one: Array, other: Array) -> float:
    """The inner product of two flat arrays, in float64."""
    total = 0.0
    for entry in range(len(one)):
        total += np.float64(one[entry]) * np.float64(other[entry])
    return total


@kernel
def group_totals(values: Array, groups: Array, n_groups: int) -> Array:
    """The sum of each group's rows, in float64, without a widened copy."""
    totals = np.zeros((n_groups, values.shape[1]))
    for row in range(len(values)):
        own = totals[groups[row]]
        for column in range(len(own)):
            own[column] += values[row, column]
    return totals


@kernel
def outer_products(factors: Array, rank: int, products: Array) -> None:
    """The lower triangle of each row's outer product with itself, row by row, as panels x rows x width."""
    width = products.shape[2]
    whole = np.zeros(len(products) * width, products.dtype)
    for row in range(len(factors)):
        place = np.uint64(0)
        for factor in range(np.uint64(rank)):
            value = factors[row, factor]
            for other in range(factor + np.uint64(1)):
                whole[place + other] = value * factors[row, other]
            place += factor + np.uint64(1)
        for panel in range(len(products)):
            source, target = whole[panel * width :], products[panel, row]
            for column in range(width):
                target[column] = source[column]
