"""Data drawn from a fitted model: the one source behind `replicate` and every check."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.families.links import IDENTITY
from factorcheck.families.negative_binomial import NegativeBinomial
from factorcheck.study.subsample import Subsample

#: A dispersion is taken from the residuals only this many standard errors above the one assumed so far.
DISPERSION_ERRORS = 3
#: Beyond this, a feature's draws would be nearly all 0.
MOST_DISPERSION = 10.0
#: With more zeros than this, a feature's zeros are drawn apart from its other values.
MANY_ZEROS = 0.25
#: Samples keep their own noise level within these quantiles: one wild sample is no part of the model.
USUAL_SAMPLES = 0.05, 0.95
#: The variance of the log size of a normal residual, as a mean size over many features has it.
SIZE_VARIANCE = np.pi / 2 - 1
#: The powers of its level that the SD of a value above 0 may follow: even, as in counts, or in proportion.
SPREAD_POWERS = np.array([0, 0.5, 1])
#: Positive data are never drawn below this part of their fit.
LEAST_POSITIVE = 0.01


@dataclass(frozen=True, eq=False)
class FamilyNoise:
    """The loss's own distribution, widened where counts are more dispersed than it allows."""

    family: Family
    mean: Array

    def draw(self, rng: np.random.Generator) -> Array:
        """A value for every entry."""
        return self.family.draw(self.mean, rng)


@dataclass(frozen=True, eq=False)
class ResidualNoise:
    """With some `chance` an entry is `level + spread * e`, and otherwise 0.

    `e` is a standardised residual of the same feature in a random sample. The mean is the fit.
    """

    chance: Array | None
    level: Array
    spread: Array
    #: Features x rows, with the first `count` of each feature in use.
    residuals: Array
    count: Array
    lowest: Array
    highest: float
    is_whole: bool
    #: Whether residuals are dealt out once each, and not drawn with replacement.
    is_dealt: bool = False

    def draw(self, rng: np.random.Generator) -> Array:
        """A value for every entry."""
        level = self.level
        width, height = self.residuals.shape
        if self.is_dealt:
            donors = rng.permuted(np.tile(np.arange(height)[:, None], width), axis=0)
            if (self.count < height).any():  # Some are then dealt again, and not always the first.
                donors = (donors + rng.integers(self.count)) % self.count
        else:
            donors = (rng.random(level.shape) * self.count).astype(np.intp)
        donors += np.arange(width) * height
        values: Array = level + self.spread * self.residuals.take(donors)
        np.clip(values, self.lowest, self.highest, out=values)
        if self.is_whole:
            values = np.floor(values + rng.random(level.shape))
        if self.chance is not None:
            values *= rng.random(level.shape) < self.chance
        return values


class Draws:
    """Stand-ins for the data of a subsample, with the same gaps, in which the model holds.

    A check that looks for noisy samples or features asks for draws in which those are `alike`: samples then
    share one noise level, and counts get no dispersion beyond their loss's.
    """

    def __init__(self, subsample: Subsample, alike: Literal["samples", "features"] | None = None) -> None:
        self.missing = ~subsample.observed
        family, summary = subsample.predictor.family, subsample.view.summary
        data = np.where(self.missing, 0.0, subsample.data)
        mean = np.clip(np.nan_to_num(subsample.fit()), *family.mean_range)
        self.noise: FamilyNoise | ResidualNoise
        if family.fixes_distribution and summary.is_counts:
            if family.is_equidispersed and alike != "features":
                dispersion = dispersion_of(data, mean * ~self.missing)
                family = NegativeBinomial(IDENTITY, dispersion=dispersion)
            self.noise = FamilyNoise(family, mean)
        else:
            self.noise = _residual_noise(subsample, data, mean, by_sample=alike != "samples")

    def draw(self, rng: np.random.Generator, *, dealt: bool = False) -> Array:
        """One draw; NaN where the data are missing.

        If it is `dealt`, each residual is used once. A skewed feature that lost its one large residual would
        look biased: right for the spread of a statistic, wrong for data that stand in for a study.
        """
        noise = self.noise
        values = (replace(noise, is_dealt=dealt) if isinstance(noise, ResidualNoise) else noise).draw(rng)
        values[self.missing] = np.nan
        return values


def dispersion_of(counts: Array, mean: Array) -> Array:
    """Each feature's variance beyond the Poisson's, over its squared mean. Both inputs are 0 at gaps.

    It is 0 unless the residuals surely show more, and that of all features unless they surely show more than
    that. A wrong level is no dispersion, so each feature's fit is first brought to its total.
    """
    mean = mean * np.nan_to_num(ratio(counts.sum(axis=0), mean.sum(axis=0)))
    # Less the count and not its mean, a single count where next to none is expected adds nothing.
    beyond, squares = np.square(counts - mean) - counts, np.square(mean)
    pooled = 0.0
    for _ in range(2):  # Poisson weights first, then those of the dispersion that they give.
        weights = (1 + pooled * mean) ** -2.0
        information = np.einsum("ij,ij->j", weights, squares)
        own = np.nan_to_num(ratio(np.einsum("ij,ij->j", weights, beyond), information))
        if not information.any():
            return own
        # Abundant features say more, but none should decide alone.
        votes = np.minimum(information, np.quantile(information[information > 0], 0.75))
        pooled = float(
            np.clip(np.quantile(own, 0.5, weights=votes, method="inverted_cdf"), 0, MOST_DISPERSION)
        )
    errors = np.sqrt(ratio(2 + 6 * pooled, information))
    pooled *= bool(pooled > DISPERSION_ERRORS * np.sqrt(np.pi / votes.sum()))
    # The estimate of a rare feature has a long tail: one count of 2 is enough.
    errors += ratio(2.0, information)
    differs = np.abs(own - pooled) > DISPERSION_ERRORS * errors
    return np.asarray(np.clip(np.where(differs, own, pooled), 0, MOST_DISPERSION))


def _residual_noise(subsample: Subsample, data: Array, mean: Array, *, by_sample: bool) -> ResidualNoise:
    family, summary, observed = subsample.predictor.family, subsample.view.summary, subsample.observed
    filled = np.nan_to_num(ratio(np.count_nonzero(data, axis=0), observed.sum(axis=0)))
    has_zeros = filled < 1 - MANY_ZEROS
    used = observed & ~(has_zeros & (data == 0))
    chance = np.tile(np.where(has_zeros, filled, 1.0), (len(data), 1))
    level = np.nan_to_num(ratio(mean, chance))
    spread = np.ones(data.shape)  # In the SDs that the loss expects.
    if is_hurdle := summary.lowest >= 0 and has_zeros.any():
        own = (values[:, has_zeros] for values in (data, mean, observed))
        chance[:, has_zeros], level[:, has_zeros] = _hurdle(*own)
    expected = np.nan_to_num(np.sqrt(family.variance(np.clip(level, *family.mean_range))), posinf=0.0)
    if is_hurdle:
        own = (values[:, has_zeros] for values in (data, level, used))
        spread[:, has_zeros] = np.nan_to_num(ratio(_spread_above_zero(*own), expected[:, has_zeros]))
    used &= spread * expected > 0
    residuals = np.divide(data - level, spread * expected, out=np.zeros(data.shape), where=used)
    count = np.maximum(used.sum(axis=0), 1)
    residuals -= used * (residuals.sum(axis=0) / count)
    if by_sample and not has_zeros.any():
        sizes = _sample_sizes(residuals, used)
        residuals /= sizes[:, None]
        residuals -= used * (residuals.sum(axis=0) / count)
        spread *= np.clip(sizes, *np.quantile(sizes, USUAL_SAMPLES))[:, None]
    spread *= expected * _size_kept(residuals, count, spread, chance * observed)
    if not used.all():
        residuals = np.take_along_axis(residuals, np.argsort(~used, axis=0, kind="stable"), axis=0)
    if summary.lowest > 0 and not family.is_quadratic:
        lowest = LEAST_POSITIVE * np.maximum(level, summary.lowest)
    else:
        lowest = np.broadcast_to(0.0 if summary.lowest >= 0 else -np.inf, data.shape)
    highest = 1.0 if summary.is_counts and summary.highest <= 1 else family.mean_range[1]
    donors = np.ascontiguousarray(residuals.T)
    return ResidualNoise(
        chance if has_zeros.any() else None, level, spread, donors, count, lowest, highest, summary.is_counts
    )


def _hurdle(data: Array, mean: Array, observed: Array) -> tuple[Array, Array]:
    """The chance that an entry is above 0, and its mean if it is: a rising line through the fit."""
    present = data > 0
    count = np.maximum(present.sum(axis=0), 1)
    # A signed model fits some entries below 0. Raising those to 0 must not raise the feature's mean.
    positive = np.maximum(mean, 0)
    positive *= np.nan_to_num(ratio((mean * observed).sum(axis=0), (positive * observed).sum(axis=0))).clip(0)
    across = positive - (positive * present).sum(axis=0) / count
    slope = np.nan_to_num(ratio((across * data).sum(axis=0), (np.square(across) * present).sum(axis=0)))
    least = np.where(present, data, data.max(axis=0)).min(axis=0)
    level = np.maximum(data.sum(axis=0) / count + slope.clip(0, 1) * across, np.maximum(positive, least))
    # A line leaves some chance of a 0 at any fit. Above the fits of the real zeros, one would be an outlier.
    is_sure = positive > (positive * (observed & ~present)).max(axis=0)
    level = np.where(is_sure, np.maximum(positive, least), level)
    return np.nan_to_num(ratio(positive, level)) * present.any(axis=0), level


def _spread_above_zero(data: Array, level: Array, present: Array) -> Array:
    """For each feature, the power of the level under which its values above 0 are likeliest."""
    logs = np.log(level, out=np.zeros(level.shape), where=present & (level > 0))
    logs -= logs.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    squares = np.square(data - level) * present
    # With spreads of geometric mean 1, the normal likelihood falls with this sum alone.
    misfits = [(squares * np.exp(-2 * power * logs)).sum(axis=0) for power in SPREAD_POWERS]
    return np.asarray(level ** SPREAD_POWERS[np.argmin(misfits, axis=0)])


def _size_kept(residuals: Array, count: Array, spread: Array, chance: Array) -> Array:
    """What gives each feature's drawn residuals the sum of squares of its own.

    A residual that was large for a narrow spread would otherwise grow when it moves to a wide one.
    """
    squares, variances = np.square(residuals), np.square(spread)
    moved = squares.sum(axis=0) / count * np.einsum("ij,ij->j", chance, variances)
    return np.asarray(np.sqrt(np.nan_to_num(ratio(np.einsum("ij,ij->j", squares, variances), moved), nan=1)))


def _sample_sizes(residuals: Array, used: Array) -> Array:
    """Each row's noise as a multiple of the typical row's, shrunk by what chance makes of few features."""
    sizes, count = np.abs(residuals), used.sum(axis=1)
    by_row = ratio(sizes @ np.nan_to_num(ratio(used.sum(axis=0), sizes.sum(axis=0))), count)
    if not (known := by_row > 0).any():
        return np.ones(len(sizes))
    logs = np.log(np.where(known, by_row, np.median(by_row[known])) / np.median(by_row[known]))
    by_chance = SIZE_VARIANCE / np.maximum(count, 1)
    real = max(logs[known].var() - by_chance[known].mean(), 0)
    return np.asarray(np.exp(logs * real / (real + by_chance)))
