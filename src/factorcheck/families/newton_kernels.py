"""`Family.newton_terms` for counts and 0/1 data: float32 loops without calls or branches, which vectorise.

A tile is features x samples. Each kernel replaces `x` by the descent and `eta` by the curvature.
"""

import math

import numpy as np

from factorcheck.core.jit import inlined, kernel
from factorcheck.core.types import Array

f32, i32 = np.float32, np.int32
ZERO, HALF, ONE, LOG_2 = f32(0), f32(0.5), f32(1), f32(math.log(2))
#: Predictors are held within this, so that a product of a mean, a count and a dispersion stays finite.
WIDEST_ETA = f32(40)
#: A dispersion that float32 cannot tell from 0, and can still divide by.
POISSON = 1e-14
#: The information in a large count doubles as the dispersion passes this. The form is within 2% of exact.
SKEWED = f32(2.5)
#: Loops over a multiple of this many values leave none to be taken singly.
LANES = 16
_DIGITS = 23
_EXP_SERIES = tuple(f32(1 / math.factorial(power)) for power in range(7, -1, -1))
_LOG_SERIES = tuple(f32(2 / power) for power in range(9, 0, -2))
#: log(2) in two parts, of which the first has exact multiples.
_LOG_2_HIGH, _LOG_2_LOW = f32(0.693359375), f32(math.log(2) - 0.693359375)


@inlined
def _exp(eta: np.float32) -> np.float32:
    eta = eta if eta < WIDEST_ETA else WIDEST_ETA
    eta = eta if eta > -WIDEST_ETA else -WIDEST_ETA
    twos = np.floor(eta * (ONE / LOG_2) + HALF)
    rest, total = eta - twos * _LOG_2_HIGH - twos * _LOG_2_LOW, ZERO
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return i32(f32(total).view(i32) + i32(i32(twos) << _DIGITS)).view(f32)


@inlined
def _log_ratio(top: np.float32, bottom: np.float32, difference: np.float32) -> np.float32:
    """`log(top / bottom)`, which keeps the digits of their `difference` where they are close."""
    bits = f32(bottom).view(i32)
    twos = i32(i32(f32(top).view(i32) - bits + (1 << (_DIGITS - 1))) >> _DIGITS)
    near = i32(bits + i32(twos << _DIGITS)).view(f32)
    half, total = (difference if twos == 0 else top - near) / (top + near), ZERO
    for coefficient in _LOG_SERIES:
        total = total * (half * half) + coefficient
    return f32(twos) * LOG_2 + half * total


@inlined
def _stirling(y: np.float32) -> tuple[np.float32, np.float32]:
    """What Stirling's formula leaves of `lgamma(y)`, within 5e-4 from 1 upwards; and its derivative."""
    inverse = ONE / (f32(12) * y * y + f32(0.4))
    return y * inverse, inverse * (f32(0.8) * inverse - ONE)


@inlined
def _stirling_anywhere(y: float) -> tuple[float, float]:
    """The same for any positive `y`, from its value at `y + 1`."""
    if y >= 4:
        value, slope = _stirling(f32(y))
        return np.float64(value), np.float64(slope)
    value, slope = _stirling(f32(y + 1))
    step = math.log1p(1 / y)
    return float(value) + (y + 0.5) * step - 1, float(slope) + step - (y + 0.5) / (y * (y + 1))


@inlined
def _count_derivatives(counts: Array, means: Array, dispersion: np.float32) -> None:
    for at in range(len(counts)):
        count, mean = counts[at], means[at]
        damping, seen = ONE / (ONE + dispersion * mean), count == count
        counts[at] = (count - mean) * damping if seen else ZERO
        means[at] = (mean * damping) * ((ONE + dispersion * count) * damping) if seen else ZERO


@kernel
def _all_counts_sums(counts: Array, means: Array, dispersion: np.float32) -> tuple[np.float32, np.float32]:
    """The terms of the loss and of its slope that zeros have too."""
    size, loss, slope = ONE / dispersion, ZERO, ZERO
    for at in range(len(counts)):
        count, mean = counts[at], means[at]
        gap, by_mean = count - mean if count == count else ZERO, ONE + dispersion * mean
        by_count = ONE + dispersion * count if count == count else by_mean
        relief = size * _log_ratio(by_count, by_mean, dispersion * gap)
        loss -= relief
        slope += relief - gap / by_mean
    return loss, slope


@kernel
def _positive_sums(counts: Array, means: Array, dispersion: np.float32) -> tuple[np.float32, ...]:
    """What positive counts add to the three sums, with their log probability under a mean of their own."""
    size, skewness = ONE / dispersion, dispersion / (dispersion + SKEWED)
    loss = slope = information = ZERO
    for at in range(len(counts)):
        count, mean = counts[at], means[at]
        by_count, by_mean = ONE + dispersion * count, ONE + dispersion * mean
        share, mean_share = dispersion * count / by_count, dispersion * mean / by_mean
        remainder, remainder_slope = _stirling(count + size)
        own = count * _log_ratio(count * by_mean, mean * by_count, count - mean)
        loss += own + HALF * _log_ratio(by_count, ONE, dispersion * count) - remainder if count > 0 else ZERO
        slope += HALF * share + size * remainder_slope if count > 0 else ZERO
        information += HALF * share * mean_share * (ONE + skewness * mean_share)
    return loss, slope, information


@kernel
def count_terms(x: Array, eta: Array, dispersions: Array, sums: Array | None) -> None:
    """The negative binomial under the log link. Short loops keep the processor busier than one long one."""
    flat = eta.reshape(-1)
    for at in range(len(flat)):
        flat[at] = _exp(flat[at])
    positives, their_means = np.empty(x.shape[1] + LANES, f32), np.empty(x.shape[1] + LANES, f32)
    for feature in range(len(x)):
        counts, means, dispersion = x[feature], eta[feature], f32(max(dispersions[feature], POISSON))
        if sums is not None:
            loss, slope = _all_counts_sums(counts, means, dispersion)
            sums[0, feature] += loss
            sums[1, feature] += slope
            count = 0
            for at in range(len(counts)):
                positives[np.uint64(count)], their_means[np.uint64(count)] = counts[at], means[at]
                count += counts[at] > 0
            if count:
                for at in range(count, count + LANES):
                    positives[at], their_means[at] = ZERO, ONE
                whole = -(-count // LANES) * LANES
                loss, slope, information = _positive_sums(positives[:whole], their_means[:whole], dispersion)
                at_size, slope_at_size = _stirling_anywhere(1 / np.float64(dispersion))
                sums[0, feature] += loss + count * at_size
                sums[1, feature] += slope - count * slope_at_size / dispersion
                sums[2, feature] += information
        _count_derivatives(counts, means, dispersion)


@kernel
def logistic_terms_and_sums(x: Array, eta: Array, sums: Array) -> None:
    """The Bernoulli loss. The first row of `sums` gains each feature's."""
    for feature in range(len(x)):
        values, etas, loss = x[feature], eta[feature], ZERO
        for at in range(len(values)):
            value, logit = values[at], etas[at]
            odds, seen = _exp(-abs(logit)), value == value
            likelier = ONE / (ONE + odds)
            # From the nearer end, so that a probability close to 1 keeps its digits.
            gap, rarer = (value - ONE, odds * likelier) if logit > 0 else (value, -odds * likelier)
            values[at] = gap + rarer if seen else ZERO
            etas[at] = odds * likelier * likelier if seen else ZERO
            loss += _log_ratio(ONE + odds, ONE, odds) - gap * logit if seen else ZERO
        sums[0, feature] += loss
