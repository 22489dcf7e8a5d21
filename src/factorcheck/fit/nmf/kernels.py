"""The updates of scores and loadings. Both are rows x padded factors, and take the same kernels."""

import numpy as np

from factorcheck.core.jit import kernel
from factorcheck.core.types import Array
from factorcheck.core.vectors import add_scaled, load, positive_part, shape_tag, store
from factorcheck.families.kernels import log32

#: Coordinate descent is serial along a row, so it takes this many rows side by side.
BATCH = 48
_BATCH_TAG = shape_tag(BATCH)
#: The reciprocal of less would overflow float32.
_LEAST_ENERGY = 1e-36


@kernel
def descend(start: Array, targets: Array, gram: Array, rows: Array, sweeps: int, values: Array) -> None:
    """Coordinate descent on `v' gram v / 2 - target' v` over `v >= 0` (HALS), for some rows of `values`.

    `gram` spans the factors in use. One whose diagonal entry is 0 keeps its value.
    """
    rank = len(gram)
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
        for _ in range(sweeps):
            for factor in range(rank):
                best = load(aims, factor, _BATCH_TAG)
                for other in range(rank):
                    best = add_scaled(best, couplings[factor, other], load(batch, other, _BATCH_TAG))
                store(batch, factor, positive_part(best))
        for lane in range(count):
            row = np.uint64(rows[first + lane])
            for factor in range(rank):
                values[row, factor] = batch[factor, lane]


@kernel
def rescale(start: Array, ratios: Array, floors: Array, used: Array) -> None:
    """Turn `ratios` into `start * ratios`, but no less than the row's floor for a factor that is `used`."""
    for row in range(len(start)):
        for factor in range(len(used)):
            scaled = start[row, factor] * ratios[row, factor]
            least = floors[row] * used[factor]
            ratios[row, factor] = scaled if scaled > least else least  # 0/0 gives the floor too.


@kernel
def push_linearly(new: Array, old: Array, momentum: float, ahead: Array) -> None:
    """Carry the step from `old` to `new` further, stopping at 0. The arrays are flat."""
    zero, pace = new.dtype.type(0), new.dtype.type(momentum)
    for entry in range(len(new)):
        ahead[entry] = max(new[entry] + pace * (new[entry] - old[entry]), zero)


@kernel
def push_positively(new: Array, old: Array, momentum: float, ahead: Array) -> None:
    """As `push_linearly`, but a falling value is divided, so that it stays positive."""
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
def divide_and_sum_logs(values: Array, fits: Array) -> float:
    """`sum(values * log(fits))` for positive float32 `fits`, which become `values / fits`."""
    total = 0.0
    for entry in range(len(values)):
        total += np.float64(values[entry] * log32(fits[entry]))
        fits[entry] = values[entry] / fits[entry]
    return total


@kernel
def column_totals(factors: Array) -> Array:
    """In float64, without a widened copy."""
    totals = np.zeros(factors.shape[1])
    for row in range(len(factors)):
        for factor in range(len(totals)):
            totals[factor] += factors[row, factor]
    return totals
