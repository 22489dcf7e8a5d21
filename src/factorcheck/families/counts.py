"""The negative binomial distribution, of which the Poisson is the case without dispersion."""

from functools import cache
from typing import ClassVar

import numpy as np
from scipy.special import betaincc, pdtr

from factorcheck.core.types import Array
from factorcheck.families.base import Family
from factorcheck.families.links import LOG

#: The logarithms of the means and of the dispersions that the table of expected losses covers. Beyond these
#: means it is a straight line, and below these dispersions it is the Poisson's to 1e-7.
LOG_MEANS, LOG_DISPERSIONS = (-20.0, 24.0), (-16.0, 10.0)
#: Cubics through knots this far apart are within 1e-6. A spline fills them in from knots that are farther.
STEP, COMPUTED_STEP = 1 / 16, 1 / 4
#: The Poisson's own table is read by the bits of the mean, along straight lines that are within 2e-7.
POISSON_OCTAVES, POISSON_BITS = (-64.0, 24.0), 9
#: Up to this count, a sum of chances is quicker than the incomplete beta function. Most counts are small.
SUMMED_COUNTS = 30
#: NumPy draws no counts beyond about 9e18.
LARGEST_MEAN = 1e18


class Counts(Family):
    """What the losses of counts have in common."""

    names: ClassVar[tuple[str, ...]] = ()
    describes_counts = fixes_distribution = True

    @property
    def is_equidispersed(self) -> bool:
        return self.overdispersion is None

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        return _draw(mean, 0.0 if self.overdispersion is None else self.overdispersion, rng)

    def cumulative(self, x: Array, mean: Array) -> Array:
        return _cumulative(x, mean, 0.0 if self.overdispersion is None else self.overdispersion)

    def expected_loss(self, mean: Array) -> Array:
        return _expected_loss(mean, self.overdispersion)

    def newton_terms(self, x: Array, eta: Array, sums: Array | None = None) -> None:
        from factorcheck.families.newton_kernels import count_terms

        if self.link != LOG:
            super().newton_terms(x, eta, sums)
        else:
            count_terms(
                x, eta, np.zeros(len(x)) if self.overdispersion is None else self.overdispersion, sums
            )


def count_divergence(x: Array, mean: Array, dispersion: Array) -> Array:
    """The negative binomial loss of each entry."""
    from factorcheck.families.count_kernels import divergences

    shape = np.broadcast_shapes(np.shape(x), np.shape(mean), np.shape(dispersion))
    if 0 in shape:
        return np.empty(shape)
    # broadcast_to gives read-only arrays; so must the copies, or numba compiles once for each kind.
    rows = [
        np.ascontiguousarray(np.broadcast_to(own, shape), float).reshape(-1, shape[-1]) for own in (x, mean)
    ]
    for own in rows:
        own.flags.writeable = False
    return divergences(rows[0], rows[1], np.array(np.broadcast_to(dispersion, shape[-1]), float)).reshape(
        shape
    )


def _draw(mean: Array, dispersion: Array | float, rng: np.random.Generator) -> Array:
    """Poisson counts around gamma rates. NaN where the mean is NaN or negative."""
    valid = np.asarray(mean) >= 0
    rate = np.where(valid, mean, 0.0)
    if np.any(dispersion):
        scale = np.where(np.asarray(dispersion) > 0, dispersion, 1.0)
        rate = np.where(np.asarray(dispersion) > 0, rate * rng.gamma(1 / scale, scale, rate.shape), rate)
    return np.where(valid, rng.poisson(np.fmin(rate, LARGEST_MEAN)), np.nan)


def _cumulative(x: Array, mean: Array, dispersion: Array | float) -> Array:
    """The probability of a count of `x` or less."""
    x, mean, dispersion = np.broadcast_arrays(np.floor(x), mean, dispersion)
    below = np.where(np.isnan(x) | ~(mean >= 0), np.nan, 0.0)
    small = (x >= 0) & (x <= SUMMED_COUNTS) & (mean >= 0)
    below[small] = _summed_chances(x[small], mean[small], dispersion[small])
    poisson, wider = (x > SUMMED_COUNTS) & (dispersion == 0), (x > SUMMED_COUNTS) & (dispersion > 0)
    below[poisson] = pdtr(x[poisson], mean[poisson])
    spread = dispersion[wider] * mean[wider]
    below[wider] = betaincc(x[wider] + 1, 1 / dispersion[wider], spread / (1 + spread))
    return below


def _summed_chances(x: Array, mean: Array, dispersion: Array) -> Array:
    """The chances of 0 to `x`, each from the one before."""
    spread, live = dispersion * mean, np.arange(len(x))
    chances = np.exp(-mean * np.divide(np.log1p(spread), spread, np.ones(len(x)), where=spread > 0))
    total, rates = chances.copy(), mean / (1 + spread)
    for count in range(int(x.max(initial=0))):
        goes_on = x[live] > count
        live = live[goes_on]
        chances = chances[goes_on] * rates[live] * (1 + count * dispersion[live]) / (count + 1)
        total[live] += chances
    return np.asarray(np.minimum(total, 1.0))


def _expected_loss(mean: Array, dispersion: Array | None = None) -> Array:
    """The mean divergence of a count from its own mean. Features lie along the last axis."""
    from factorcheck.families import count_kernels as kernels

    shape, means = np.shape(mean), np.require(mean, float, ["C", "W"]).ravel()
    if dispersion is None or not dispersion.any() or not len(means):
        return kernels.expected_poisson_losses(means, _poisson_table()).reshape(shape)
    lowest, highest = LOG_DISPERSIONS
    logs = np.log(np.clip(dispersion, np.exp(lowest + STEP), np.exp(highest - 3 * STEP)))
    places = np.maximum((logs - lowest) / STEP, 1.0)
    return kernels.expected_losses(means.reshape(-1, len(places)), _dispersed_table(), places).reshape(shape)


@cache
def _poisson_table() -> Array:
    """The expected loss at the means of `POISSON_OCTAVES` whose mantissas have `POISSON_BITS`."""
    from factorcheck.families.count_kernels import expected_losses

    first, last = (np.exp2(POISSON_OCTAVES).view(np.int64) >> 52 - POISSON_BITS).tolist()
    means = (np.arange(first, last + 2) << 52 - POISSON_BITS).view(float)
    table = np.tile(_integrated(_knots(LOG_MEANS, STEP), LOG_DISPERSIONS[0]), (4, 1))
    return expected_losses(means[None], table, np.ones(len(means))).ravel()


@cache
def _dispersed_table() -> Array:
    """Dispersions x means: the expected loss times `1 + 1 / mean`."""
    from scipy.interpolate import make_interp_spline

    means, dispersions = _knots(LOG_MEANS, COMPUTED_STEP), _knots(LOG_DISPERSIONS, COMPUTED_STEP)
    table = np.array([_integrated(means, own) for own in dispersions])
    table = make_interp_spline(means, table, k=7, axis=1)(_knots(LOG_MEANS, STEP))
    return np.ascontiguousarray(make_interp_spline(dispersions, table, k=7)(_knots(LOG_DISPERSIONS, STEP)))


def _knots(limits: tuple[float, float], step: float) -> Array:
    return np.arange(limits[0], limits[1] + step / 2, step)


def _integrated(log_means: Array, log_dispersion: float) -> Array:
    """A row of the table, without a sum over counts.

    For any `y` with the mean `m`, `E[y log(y / m)]` is the integral of `(E[exp(-t y)] - exp(-t m)) / t²`.
    The loss is that for `x` less that for `x + 1 / dispersion`. Even steps in `log t` converge exponentially.
    """
    step, mean, size = 0.5, np.exp(log_means)[:, None], np.exp(-log_dispersion)
    t = np.exp(np.arange(-42, 38, step))
    log_transform = -size * np.log1p(-mean / size * np.expm1(-t))
    gap = -np.exp(log_transform) * np.expm1(-np.maximum(log_transform + t * mean, 0.0))
    return np.asarray(gap @ (-np.expm1(-t * size) / t * step) * (1 + 1 / mean[:, 0]))
