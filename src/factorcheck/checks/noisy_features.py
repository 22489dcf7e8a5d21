"""Features that are far noisier than their like, and the power to find them.

There are two signs of it. Each gives every feature a size and picks from those, so its power follows from the
sizes that some features have with planted noise.
"""

from abc import ABC, abstractmethod
from copy import copy
from typing import NamedTuple

import numpy as np

from factorcheck.checks.chance import DRAWN_CELLS, NOTE_RATE, against_draws, critical_value
from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.excerpt import CLIP, filled_entries
from factorcheck.checks.finding import Evidence, Observation, level_of
from factorcheck.checks.new_samples import is_skewed, learnt_noise
from factorcheck.checks.robust import above_trend, spread_of, worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.study.draws import SIZE_VARIANCE, Draws

#: Fewer give no steady mean.
LEAST_SAMPLES = 15
#: Only so many of the worst features are drawn.
MOST_SUSPECTS = 250
#: The multiple of the typical feature's residual size that counts as far worse.
FAR_WORSE = 2.0
#: Unequal noise is part of any model's draws, so a warning takes this multiple, or several features.
SWAMPED = 4.5
LEAST_APART = 3  # So many features that stand apart are no accident.
APART_OF = 4  # More features than one in so many are a class of their own.
WELL_FITTED = 0.5  # Where less is typically left, errors are compared by their ratio,
LEAST_LEFT = 0.01  # if they are at least this much of the variance.


class FeatureErrors(NamedTuple):
    """By feature: the mean loss, absolute residual and residual; the residuals' SD; the data's variance."""

    loss: Array
    mae: Array
    bias: Array
    sd: Array
    variance: Array

    @property
    def left(self) -> Array:
        """The fraction of the variance that the fit leaves."""
        return np.asarray(ratio(np.square(self.sd), self.variance))


class Sign(ABC):
    """One way to tell noisy features among some `columns` of a view."""

    #: The title of the evidence, and the middle of the message.
    measure: str
    wording: str

    def __init__(self, checked: CheckedView, columns: Array, errors: FeatureErrors) -> None:
        self.checked, self.columns, self.errors = checked, columns, errors
        #: A gap is sought among so many of the largest sizes.
        self.searched = min(len(columns) // APART_OF, MOST_SUSPECTS) + 2

    @abstractmethod
    def sizes(self, errors: FeatureErrors, places: Array | slice) -> tuple[Array, Array]:
        """If those of the columns had these errors: how noisy each is, and whether it is poorly fitted."""

    @abstractmethod
    def pick(self, sizes: Array, is_poor: Array) -> tuple[Array, bool]:
        """Which to name, and whether in a warning. It is enough to give the largest sizes."""

    @abstractmethod
    def confirmed(self) -> tuple[Array, Array, bool]:
        """The multiples to show; the places that are picked and stand a closer look; and whether to warn."""

    def beside_faults(self, count: int) -> "Sign":
        """The sign as it would be with so many more features that are very noisy."""
        return self

    def observation(self) -> Observation | None:
        """What it finds in the data."""
        checked, (multiples, named, is_serious) = self.checked, self.confirmed()
        if not len(named):
            return None
        features = checked.view.features[self.columns]
        evidence = Evidence.of_named(self.measure, "feature", features, multiples, named).beside(1, "Typical")
        seen = self.wording.format(features=counted(len(named), "feature"), times=evidence.text())
        message = f"In view {checked.name!r}, {seen}: {listing(features[named])}."
        # What the fit already found as noisy says nothing of new samples.
        was_so = np.all(
            self.errors.sd[named] < FAR_WORSE * np.sqrt(learnt_noise(checked)[self.columns[named]])
        )
        level = level_of(is_serious and not was_so and not checked.found("novel_samples"))
        case = "new" if checked.checkup.is_projected and not was_so else "noisy"
        return Observation(
            level, evidence.values[0], message, features=features[named], case=case, evidence=evidence
        )

    def _are_noisier_than_draws(self, places: Array, least: float) -> Array:
        """Whether their deviance residuals are beyond those of their distribution, and `least` times them."""
        checked, subsample = self.checked, self.checked.to_draw(columns=self.columns[places])
        family, eta = subsample.predictor.family, subsample.predictor.eta()

        def sizes(values: Array) -> Array:
            return np.asarray(np.sqrt(np.nansum(np.minimum(family.divergence(values, eta), CLIP**2), axis=0)))

        draws = Draws(subsample, alike="features")
        chance = against_draws(sizes, subsample, checked.rng(), among=checked.n_varying, draws=draws)
        return np.asarray(chance.is_beyond & (chance.observed > least * chance.centre))


NOISIER = 1.3  # Times the size of the deviance residuals in draws.
TAIL_MARGIN = 0.5  # Noise levels have a longer tail than the t distribution.
ALSO_SCORE, ALSO_EXCESS = 3, 0.7  # Named beside sure features: this score, and this much of their excess.
GAP, APART_SCORE = 1, 2.7  # In SDs: normal scores leave no such gap below several that are this high.


class LargeResiduals(Sign):
    """The typical residual is far above that of features of like size, and little is explained."""

    measure = "Residual size over that of comparable features"
    wording = (
        "the residuals of {features} are up to {times} times those of comparable features, and the factors "
        "explain little of them"
    )

    def __init__(self, checked: CheckedView, columns: Array, errors: FeatureErrors) -> None:
        super().__init__(checked, columns, errors)
        self.evenness, self.left = np.median(np.minimum(errors.mae / errors.sd, 1)), np.median(errors.left)
        logs = self._logs(errors)
        level = checked.summary.overall.mean[columns]
        if is_skewed(checked):  # A batch can lack the large values that set a feature's fit.
            level = np.maximum(level, level - errors.bias)
        size = np.log(level) if checked.noise_follows_size else None
        excess = above_trend(logs, size)
        self.trend = logs - excess
        self.excess = excess
        self.spread = max(spread_of(excess), np.sqrt(SIZE_VARIANCE / checked.n_samples))
        self.notable = critical_value(len(columns), NOTE_RATE)
        self.serious = critical_value(len(columns), df=len(columns) / 2) + TAIL_MARGIN

    def beside_faults(self, count: int) -> Sign:
        """They widen the spread that they are judged by."""
        other = copy(self)
        other.spread = max(self.spread, spread_of(np.append(self.excess, [self.excess.max()] * count)))
        return other

    def _logs(self, errors: FeatureErrors) -> Array:
        """Of the mean absolute residual, less what a few extreme entries add: those condemn no feature."""
        error = np.minimum(errors.mae, errors.sd)
        return np.asarray(np.log(error * np.minimum(error / errors.sd / self.evenness, 1)))

    def sizes(self, errors: FeatureErrors, places: Array | slice) -> tuple[Array, Array]:
        """Log multiples. A large error is sound if the factors explain its feature as well as the others."""
        excess = self._logs(errors) - self.trend[places]
        is_poor = 1 - errors.left < (1 - self.left) / 2
        if self.checked.view.family.is_quadratic and self.left < WELL_FITTED:
            is_poor |= errors.left > max(FAR_WORSE**2 * self.left, LEAST_LEFT)
        return excess, is_poor & (excess > np.log(FAR_WORSE))

    def pick(self, sizes: Array, is_poor: Array) -> tuple[Array, bool]:
        """Several high scores above a wide gap are surer than the highest alone."""
        score = sizes / self.spread
        chosen = is_poor & (score > self.notable)
        if not chosen.any():
            return chosen, False
        is_sure = score[chosen].max() > self.serious
        falling = np.sort(score)[::-1][: self.searched]
        gaps = np.flatnonzero((-np.diff(falling) > GAP) & (falling[:-1] > APART_SCORE))
        apart = score >= (falling[gaps[-1]] if len(gaps) else np.inf)
        chosen |= is_poor & apart
        is_sure |= min(apart.sum(), chosen.sum()) >= LEAST_APART
        chosen |= is_poor & (score > ALSO_SCORE) & (sizes > ALSO_EXCESS * np.median(sizes[chosen]))
        multiples = np.exp(np.sort(sizes[chosen])[::-1])
        worst, several = multiples[0], multiples[LEAST_APART - 1 :].max(initial=0)
        return chosen, bool((is_sure and (worst > SWAMPED or several > FAR_WORSE)) or several > SWAMPED)

    def confirmed(self) -> tuple[Array, Array, bool]:
        """Some counts are always more dispersed than the rest, so there only a warning is worth giving."""
        sizes, is_poor = self.sizes(self.errors, slice(None))
        chosen, is_serious = self.pick(sizes, is_poor)
        if self.checked.has_distribution:
            if is_serious:
                suspects = worst_first(sizes, is_poor)[:MOST_SUSPECTS]
                suspects = suspects[self._are_noisier_than_draws(suspects, NOISIER)]
                is_poor = np.isin(np.arange(len(sizes)), suspects)
                chosen, is_serious = self.pick(sizes, is_poor)
            chosen &= is_serious
        return np.exp(sizes), worst_first(sizes, chosen), is_serious


WIDE_GAP = 2  # Even a long tail of losses seldom leaps by this multiple.
#: The least multiple of the loss that a distribution expects; or, where there is none, that peers have.
OVER_DISTRIBUTION, OVER_PEERS = 1.3, 2.5
#: Sound counts often have this part of their mean square as variance beyond the Poisson's. A noisy one has
#: more, by so many standard errors.
USUAL_SURPLUS, SURPLUS_ERRORS = 0.4, 2
STEADY_TOTAL = 30  # The loss of a feature with fewer counts leaps by chance.
BURSTS = 0.01  # A feature's loss must stand out without this part of its entries,
RIVALS = 20  # beside so many of the next highest.
NEW_BURSTS = 3  # Any batch has so many bursts in some feature that was rare among the fitted samples.


class LossesApart(Sign):
    """The loss of several features leaps above all others. In counts and zeros, typical residuals miss it."""

    measure = "Loss over what is expected"
    wording = "{features} had up to {times} times the expected loss, and stood far apart from the rest"

    def __init__(self, checked: CheckedView, columns: Array, errors: FeatureErrors) -> None:
        super().__init__(checked, columns, errors)
        overall = checked.summary.overall
        if checked.has_distribution:
            self.multiples = np.nan_to_num(checked.features["excess"].to_numpy()[columns], nan=1.0)
            # Real counts scatter in proportion to their size, so the surplus is taken over their mean square.
            mean = np.maximum(overall.mean - checked.bias, 0)[columns]
            variance = checked.view.family.select(columns).variance(mean)
            is_steady = mean * overall.count[columns] >= STEADY_TOTAL
            self.weights = np.nan_to_num(ratio(variance, variance + mean**2)) * is_steady
        else:  # Commoner features have more loss. Those that are never 0 have less, but set no standard.
            logs, level = np.log(errors.loss), np.log(overall.mean[columns])
            trend, order = logs - above_trend(logs, level), np.argsort(level)
            trend[order] = np.maximum.accumulate(trend[order])
            self.multiples = np.exp(logs - trend)
            self.weights = np.ones(len(columns))

    def sizes(self, errors: FeatureErrors, places: Array | slice) -> tuple[Array, Array]:
        """The surplus of loss. An error that is mostly a constant is a bias, and has its own finding."""
        multiples = self.multiples[places] * errors.loss / self.errors.loss[places]
        is_poor = (errors.left > WELL_FITTED) & (errors.sd > np.abs(errors.bias))
        is_poor &= multiples > (OVER_DISTRIBUTION if self.checked.has_distribution else OVER_PEERS)
        if self.checked.view.family.is_equidispersed:
            at_least = multiples * (1 - SURPLUS_ERRORS * np.sqrt(2 / self.checked.n_samples))
            is_poor &= (at_least - 1) * self.weights[places] > USUAL_SURPLUS
        return (multiples - 1) * self.weights[places], is_poor

    def pick(self, sizes: Array, is_poor: Array) -> tuple[Array, bool]:
        """Those above the last wide gap. With one more above it, one may lie within the gap."""
        falling = np.sort(sizes)[::-1][: self.searched].clip(0)
        is_last = falling[:-2] > WIDE_GAP * falling[1:-1]
        is_last[LEAST_APART:] |= (falling[:-2] > WIDE_GAP * falling[2:])[LEAST_APART:]
        for least in falling[:-2][is_last][::-1]:
            is_apart = sizes >= least
            # Among sizes near 0, any ratio can turn up.
            if (chosen := is_apart & is_poor).sum() >= max(LEAST_APART, is_apart.sum() / 2):
                return chosen, True
        return np.zeros(len(sizes), bool), False

    def confirmed(self) -> tuple[Array, Array, bool]:
        """They have to stay ahead without the largest losses, and lie beyond the draws of a distribution."""
        sizes, is_poor = self.sizes(self.errors, slice(None))
        named = worst_first(self.multiples, self.pick(sizes, is_poor)[0])
        if not len(named):
            return self.multiples, named, False
        compared = np.append(named, worst_first(sizes, sizes < sizes[named].min())[:RIVALS])
        subsample = self.checked.to_draw(columns=self.columns[compared])
        predictor, count = subsample.predictor, subsample.observed.sum(axis=0)
        losses = np.sort(np.nan_to_num(predictor.family.divergence(subsample.data, predictor.eta())), axis=0)
        bursts = max(int(BURSTS * len(losses)), NEW_BURSTS if self.checked.checkup.is_projected else 1)
        usual = ratio(losses[:-bursts].sum(axis=0), count)
        multiples = np.nan_to_num(self.multiples[compared] * usual / self.errors.loss[compared])
        surplus = (multiples - np.median(multiples[len(named) :]).clip(max=1)) * self.weights[compared]
        is_sure = surplus[: len(named)] > surplus[len(named) :].max()
        if self.checked.has_distribution:
            is_sure &= self._are_noisier_than_draws(named, 1.0)
        return self.multiples, named if is_sure.mean() > 1 / 2 else named[:0], True


def noisy_features(checked: CheckedView, columns: Array) -> tuple[Observation | None, float]:
    """The surest finding among these columns, and the power."""
    table = checked.features
    loss = ratio(table["divergence"].to_numpy(), checked.summary.overall.count)
    every = loss, table["mae"].to_numpy(), checked.bias, checked.residual_sd, checked.data_variance
    errors = FeatureErrors(*(own[columns] for own in every))
    signs: list[Sign] = [LargeResiduals(checked, columns, errors)]
    is_amounts = checked.has_many_zeros or (checked.has_distribution and not checked.is_binary)
    if is_amounts and np.all(np.isfinite(errors.loss) & (errors.loss > 0)):
        signs.append(LossesApart(checked, columns, errors))
    found = filter(None, (sign.observation() for sign in signs))
    surest = max(found, key=lambda own: (own.level == "warning", len(tuple(own.features))), default=None)
    return surest, np.nan if checked.is_binary else _power(checked, columns, signs)


#: The power is that of naming all but one of so many features, whose noise is so many times what it was.
PLANTED, PLANTED_NOISE = 5, 10
MOST_VARIATION = 2  # Amounts are multiplied by noise, whose SD is at most this.
FILLED = 0.2  # Noise is planted in features with more than this part of their entries other than 0.
TRIALS = 50


def _power(checked: CheckedView, columns: Array, signs: list[Sign]) -> float:
    rng = checked.rng()
    places, errors = _with_planted_noise(checked, columns, rng)
    if len(places) < PLANTED:
        return 0.0
    trials = np.argsort(rng.random((TRIALS, len(places))))[:, :PLANTED]
    is_named = np.zeros(TRIALS, bool)
    for sign in (own.beside_faults(PLANTED) for own in signs):
        sound, planted = sign.sizes(sign.errors, slice(None)), sign.sizes(errors, places)
        rivals = np.union1d(places, np.argsort(sound[0])[-sign.searched - PLANTED :])
        for trial in np.flatnonzero(~is_named):
            sizes, is_poor = (own[rivals] for own in sound)
            at = np.searchsorted(rivals, places[trials[trial]])
            sizes[at], is_poor[at] = (own[trials[trial]] for own in planted)
            chosen, is_serious = sign.pick(sizes, is_poor)
            is_named[trial] = is_serious and chosen[at].sum() >= PLANTED - 1
    return float(is_named.mean())


def _with_planted_noise(
    checked: CheckedView, columns: Array, rng: np.random.Generator
) -> tuple[Array, FeatureErrors]:
    """Some places among the columns, and the errors that they would have."""
    assert checked.excerpt is not None
    subsample = checked.excerpt.subsample
    is_filled = filled_entries(subsample) > FILLED * len(subsample.rows)
    taken = rng.permutation(np.flatnonzero(is_filled & np.isin(subsample.columns, columns)))
    taken = taken[: DRAWN_CELLS // len(subsample.rows)]
    chosen, predictor = subsample.columns[taken], subsample.predictor.select(None, taken)
    values, eta = subsample.data[:, taken], predictor.eta()
    noise = PLANTED_NOISE * np.maximum(checked.residual_sd[chosen], np.nanmedian(checked.residual_sd))
    if checked.summary.lowest >= 0:
        variance = np.minimum(noise / checked.summary.overall.mean[chosen], MOST_VARIATION) ** 2
        values = checked.like_data(values * rng.gamma(1 / variance, variance, values.shape))
    else:
        values = values + noise * rng.standard_normal(values.shape)
    residuals = values - predictor.family.mean(eta)
    each = predictor.family.divergence(values, eta), np.abs(residuals), residuals
    loss, mae, bias = (np.nanmean(own, axis=0) for own in each)
    errors = FeatureErrors(loss, mae, bias, np.nanstd(residuals, axis=0), np.nanvar(values, axis=0))
    varies = errors.sd > 0
    return np.searchsorted(columns, chosen)[varies], FeatureErrors(*(own[varies] for own in errors))
