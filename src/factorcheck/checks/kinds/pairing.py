"""Whether the data are the ones that the model describes: in the same order, scale and origin.

All three faults show in how the data regress on the fit. The slope is 1 for a sound fit, the factor between
the scales for rescaled data, and the fraction of rows left in place for shuffled ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorcheck.checks.advice import spelled
from factorcheck.checks.chance import against_draws
from factorcheck.checks.checkup import CheckedView, Checkup
from factorcheck.checks.excerpt import LEAST_FILLED, Excerpt, column_products, excerpt_of
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, too_few
from factorcheck.checks.kind import Kind, each_view, of_excerpt
from factorcheck.checks.new_samples import level_weights, means_differ
from factorcheck.checks.robust import worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.text import number
from factorcheck.core.types import Array
from factorcheck.linalg.svd import orthonormal
from factorcheck.matrix.blocks import Partial
from factorcheck.stats.scan import FitBlock

#: With fewer, rows in the wrong place cannot be told from noise.
LEAST_SAMPLES = 12
#: Beyond this slope the fit is nearly flat beside the data, which weak loadings explain as well as scale.
FLAT_SLOPE = 6.0
#: Fewer misplaced rows than this are left to the search for swaps.
LEAST_MISPLACED = 8
ROUNDING = 1e-24  # Of the fit's squared level: float64 cannot resolve less.
LEAST_ENERGY = 1e-3  # In a smaller fit, a few huge entries decide the overall slope.
CHANCE_MARGIN = 1.2  # Times the rank / n of the variance that a fit to noise explains.
LEAST_FITTED = 0.005  # A fit with less of the variance says nothing about the data.
OVERSHOOT = 2  # The fit's variance over the data's, in a quarter of the features,
OVERSHOOT_OVERALL = 3  # and in the whole view. A fit to them stays near or below 1.
LEAST_SPREAD = 1e-2  # In data SDs: keeps a near-exact fit from magnifying its gaps.
WRONG_MEAN = 0.3  # In residual SDs: shrinkage leaves smaller gaps.
CHANCE_ERRORS = 3  # Standard errors, for the signs that tell these faults apart.
MANY_FEATURES = 0.4  # Wrong means in fewer of the features are left to feature_bias.


@dataclass(frozen=True, eq=False)
class Regression:
    """The data of one view against its fit."""

    checked: CheckedView
    excerpt: Excerpt

    @cached_property
    def sums(self) -> tuple[Array, Array, Array]:
        """By feature: the data's squares, the products, and the fit's squares (0 if rounding error)."""
        data, fit = self.excerpt.data, self.excerpt.fit
        squares, level = column_products(fit, fit), np.square(self.excerpt.fit_means).max(axis=0)
        squares *= squares > ROUNDING * level * len(fit)
        return column_products(data, data), column_products(data, fit), squares

    @cached_property
    def weights(self) -> Array:
        """Features count by the fraction of their variance that the fit has, up to all of it."""
        return np.asarray(np.minimum(self.sums[2] / self.sums[0], 1.0))

    @cached_property
    def feature_slopes(self) -> Array:
        """0 for a feature with a constant fit."""
        return np.nan_to_num(ratio(self.sums[1], self.sums[2]))

    @cached_property
    def pooled(self) -> tuple[float, float]:
        """The slope over all features, and its standard error with samples as the independent units."""
        data, fit = self.excerpt.data, self.excerpt.fit
        weighted = fit * np.nan_to_num(ratio(self.weights, self.sums[2]))
        products, squares = np.einsum("ij,ij->i", data, weighted), np.einsum("ij,ij->i", fit, weighted)
        slope = float(ratio(products.sum(), squares.sum()))
        return slope, float(ratio(np.linalg.norm(products - slope * squares), squares.sum()))

    @cached_property
    def slope(self) -> float:
        """Of three estimates, the nearest to 1, so that a few odd features decide nothing. NaN if flat."""
        if not self.weights.any():
            return np.nan
        totals = self.checked.totals
        overall = 1 + float(ratio(totals["fit_residual_cross"], 2 * totals["reconstruction_fraction"]))
        median = np.quantile(self.feature_slopes, 0.5, weights=self.weights, method="inverted_cdf")
        estimates = [self.pooled[0], median]
        if not self.checked.view.family.is_quadratic:
            estimates.append(self._slope_as_the_loss_weighs())
        if not totals["reconstruction_fraction"] < LEAST_ENERGY:
            estimates.append(overall)
        return float(np.clip(1.0, np.nanmin(estimates), np.nanmax(estimates)))

    def _slope_as_the_loss_weighs(self) -> float:
        """A fit under a count loss may miss the few largest values, which decide a plain slope."""
        excerpt, family = self.excerpt, self.checked.view.family.select(self.excerpt.columns)
        spread = np.sqrt(self.checked.data_variance[excerpt.columns])
        level = (excerpt.fit_means.mean(axis=0) + np.maximum(excerpt.fit, 0)) * spread
        weighted = np.nan_to_num(ratio(excerpt.fit * spread**2, family.variance(level)))
        return float(ratio(np.vdot(weighted, excerpt.data), np.vdot(weighted, excerpt.fit)))

    def is_beyond_draws(self, statistic: Callable[["Regression"], float]) -> bool:
        """Whether a sign of a fault is stronger than in the model's own draws."""
        subsample = self.checked.to_draw()

        def of(values: Array) -> float:
            excerpt = excerpt_of(subsample.with_data(values))
            return 0.0 if excerpt is None else statistic(Regression(self.checked, excerpt))

        return bool(against_draws(of, subsample, self.checked.rng()).is_beyond)

    @cached_property
    def is_off(self) -> bool:
        """Whether the slope surely differs from 1."""
        slope, error = self.pooled
        # Draws have independent features. The samples' own scatter shows what a missed pattern adds.
        if len(self.excerpt.rows) >= LEAST_SAMPLES and abs(slope - 1) < CHANCE_ERRORS * error:
            return False
        side = np.sign(self.slope - 1)
        return self.is_beyond_draws(lambda own: side * own.pooled[0])

    @property
    def is_related(self) -> bool:
        """Whether the data follow the fit at all."""
        lengths = np.sqrt(self.sums[0] * self.sums[2])
        by_row = (self.excerpt.data * self.excerpt.fit) @ np.nan_to_num(ratio(1.0, lengths))
        return bool(by_row.sum() > _by_chance(by_row) or self.pooled[0] > CHANCE_ERRORS * self.pooled[1])

    @property
    def beats_chance(self) -> bool:
        """Whether they follow it more closely than noise follows a fit to itself."""
        squared = np.nan_to_num(ratio(np.square(self.sums[1]), self.sums[0] * self.sums[2]))
        by_chance = CHANCE_MARGIN * self.checked.rank / self.checked.n_samples
        return bool(squared.mean() > by_chance + LEAST_FITTED)

    @property
    def overshoot(self) -> float:
        """The fit's variance over the data's, as a quarter of the features pass it."""
        return float(np.quantile(self.sums[2] / self.sums[0], 0.75))

    @cached_property
    def overshoots(self) -> bool:
        """Whether the fit varies far more than the data do, which no fit to them would."""
        totals = self.checked.totals
        is_far = self.overshoot > OVERSHOOT and not totals["reconstruction_fraction"] <= OVERSHOOT_OVERALL
        if not is_far or totals["deviance_explained"] > 0:
            return False
        # Only data with zeros can vary so much less than their mean by chance.
        return self.checked.summary.lowest != 0 or self.is_beyond_draws(lambda own: -1 / (1 + own.overshoot))

    @cached_property
    def is_balanced(self) -> bool:
        """Whether each feature's residuals cancel as a count loss weighs them, as in a fit to these data.

        Plain slopes and means can be far off all the same. Shuffled rows can pass, so it tells no order.
        """
        view = self.checked.view
        if view.family.is_quadratic:
            return False
        if self.checked.checkup.is_projected:  # New samples can do so only within their sampling error.
            return not means_differ(self.checked, self.excerpt.columns)
        # It holds over all rows. A subsample would miss it by chance.
        taken = self.checked.residuals.source.take(view, np.arange(len(view.rows)), self.excerpt.columns)
        gaps, sizes = taken.scan(_level_sums).total("sums")
        return bool(np.fmin(np.abs(ratio(gaps, sizes)), 1).mean() < ORTHOGONAL)

    @cached_property
    def gain(self) -> float:
        """The fraction of the centred error that rescaling each feature's fit would remove."""
        errors = column_products(self.excerpt.residual, self.excerpt.residual)
        removed = np.square(self.feature_slopes - 1) * self.sums[2]
        return float(np.nan_to_num(ratio(removed, errors)).mean() - 1 / len(self.excerpt.rows))

    @cached_property
    def mean_gaps(self) -> Array:
        """Each feature's mean residual (the root mean square over groups), in residual SDs."""
        excerpt = self.excerpt
        gaps = np.sqrt(np.square(excerpt.data_means - excerpt.fit_means).mean(axis=0))
        spread = np.sqrt(column_products(excerpt.residual, excerpt.residual) / excerpt.count)
        return np.asarray(gaps / np.maximum(spread, LEAST_SPREAD))

    @cached_property
    def means_are_wrong(self) -> bool:
        """Whether that goes for the view, and not only for some features."""
        least = np.hypot(WRONG_MEAN, len(self.excerpt.rows) ** -0.5)  # A mean of few samples is noisy.
        if not (self.typical_gap > least and self.is_beyond_draws(lambda own: own.typical_gap)):
            return False
        return not self.checked.checkup.is_projected or means_differ(self.checked, self.excerpt.columns)

    @property
    def typical_gap(self) -> float:
        """The gap that many of the features pass."""
        return float(np.quantile(self.mean_gaps, 1 - MANY_FEATURES))


def _level_sums(block: FitBlock) -> Partial:
    """By feature, the sums of the residuals and of the fit, as the loss weighs them."""
    sums = np.zeros((2, block.x.shape[1]))
    for _, x, eta in block.tiles():
        mean = block.family.mean(eta)
        weights = level_weights(block.family, mean) * ~np.isnan(x)
        sums += np.nansum(weights * (x - mean), axis=0), np.nansum(weights * mean, axis=0)
    return Partial({"sums": sums})


def _by_chance(terms: Array) -> float:
    """What the sum of independent terms about 0 can reach."""
    return float(CHANCE_ERRORS * terms.std() * len(terms) ** 0.5)


def _regressions(checkup: Checkup) -> dict[str, Regression]:
    return {own.name: Regression(own, own.excerpt) for own in checkup.views if own.excerpt}


LOW_SLOPE = 0.95  # Rounding and shrinkage leave the slope above this.
LOW_SLOPE_ERRORS = 2  # Lenient, as it only opens the search.
FAR_OFF = 0.3  # Of a typical fitted row's energy: a row that is elsewhere lies further off.
BEYOND_IN_PLACE = 6  # Times the median distance of the rows that are in place.
ALL_SHUFFLED = 0.3  # Below this slope too few rows are in place to compare with.
PATTERN_LEFT = 0.35  # A full shuffle keeps this much of the patterns' size,
SLOPE_LEFT = 0.4  # with a slope below this part of it. Rescaling lowers both alike.
PATTERN_WHOLE = 0.75  # A partial shuffle keeps nearly all of their size.
ORTHOGONAL = 0.02  # Of the fitted energy: what a converged least-squares fit leaves.


@Kind(
    "Row order",
    "Rows out of order",
    order=20,
    scope=each_view,
    chart="explained",
    runs_at=5,  # Shuffled rows lower the slope too.
    remark=of_excerpt,
    is_root_cause=True,
    is_input_fault=True,
    advice="The table may have been sorted without its ids, or paired by position. Restore the order that "
    "the model was fitted to.",
)
def row_order(checked: CheckedView) -> Verdict:
    """The data hold the model's patterns at the right size, but in other rows."""
    own = checked.checkup.once(_regressions)[checked.name]
    excerpt = own.excerpt
    if len(excerpt.rows) < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, "samples")
    if not own.weights.mean() > LEAST_FITTED:
        return Unable("The model fits too little of this view to tell.", "low power")
    is_low = own.slope < min(LOW_SLOPE, 1 - LOW_SLOPE_ERRORS * own.pooled[1])
    if not is_low or own.overshoots or was_fitted_so(checked):
        return None
    data, fit = excerpt.data, excerpt.fit
    sketch = fit @ checked.rng().standard_normal((fit.shape[1], max(checked.rank, 1)))
    basis = orthonormal(fit.T @ orthonormal(sketch))
    seen, fitted = data @ basis, fit @ basis
    inside, rank = np.square(seen).sum(), basis.shape[1]
    noise = (own.sums[0].sum() - inside) * rank / max(data.shape[1] - rank, 1)
    size = np.sqrt(max(inside - noise, 0) / np.square(fitted).sum())
    distance = np.square(seen - fitted).sum(axis=1)
    misplaced = distance > FAR_OFF * np.square(fitted).sum(axis=1).mean()
    if own.slope < ALL_SHUFFLED:
        is_shuffled = size > PATTERN_LEFT and own.slope < SLOPE_LEFT * size
    else:
        misplaced &= distance > BEYOND_IN_PLACE * np.quantile(distance, own.slope / 2)
        is_whole = size > PATTERN_WHOLE and own.slope < LOW_SLOPE * size
        is_shuffled = is_whole and misplaced.sum() >= LEAST_MISPLACED
    if not (is_shuffled and own.is_off):
        return None
    samples = checked.sample_names(excerpt.rows[worst_first(distance, misplaced)])
    moved = min(1 - own.slope, 1)
    evidence = Evidence.of_values("Rows", {"Out of place": moved, "In place": 1 - moved}).as_fractions()
    message = (
        f"View {checked.name!r} holds the model's patterns, but in other samples: about {evidence.text()} of "
        f"its rows do not line up with the scores. The farthest off are {listing(samples, 3)}."
    )
    return Observation("warning", moved, message, samples=samples, evidence=evidence)


def was_fitted_so(checked: CheckedView) -> bool:
    """Whether the residuals are orthogonal to the uncentred fit, as least squares leaves them.

    A model without intercepts can have a low slope in a view for which its factors only supply the means.
    """
    moments, totals, bias = checked.summary.overall, checked.totals, checked.bias
    of_means = moments.count @ (bias * (moments.mean - bias))
    product = totals["fit_residual_cross"] / 2 * totals["total_ss"] + of_means
    return bool(abs(product) < ORTHOGONAL * totals["fitted_energy"])


SUPPORTED_FACTOR = 1.25  # A slope off by this counts with a second sign of a wrong scale;
COSTLY_FACTOR = 1.3  # by this, if mending it would pay;
SURE_FACTOR = 1.8  # and by this alone, as shrinkage does not go so far.
PAYS = 0.1  # The fraction of the error that rescaling must remove.
FEATURE_FACTOR = 1.4  # One feature's slope is noisier than the view's.
OFF_OF_FITTED = 0.35  # Rescaling hits this fraction of the features that follow the fit,
OFF_OF_ALL = 0.1  # this fraction of all,
LEAST_OFF = 5  # and this many. Fewer are left to feature_misfit.
CURVED = 0.1  # The mean correlation with the squared fit that a transform leaves.
SAME_MEAN = 0.1  # In data SDs, beyond chance.
TELLING_MEAN = 0.3  # In data SDs: centred data agree about 0 on any scale.
DWARFED = 0.02  # A fit to logs has, and explains, less of the raw values' variance.
EXTRA_SKEW = 1.5  # What undoing a log adds to the skewness.
ALIKE_MULTIPLES = 1.7  # Quartiles of data over fit that are further apart come of a shift.
SLOPE_MOVES = 0.1  # A shift leaves the slope within this of 1, or on the other side.
DATA_AT_FAULT = 0.75  # The part of the log slope that the data's own spread accounts for.


@Kind(
    "Scale",
    "Data on another scale",
    order=10,
    scope=each_view,
    chart="by_fitted",
    remark=of_excerpt,
    is_root_cause=True,
    is_input_fault=True,
    advice="Likely causes are counts in place of logs or the reverse, other units, and scaling of views or "
    "features. Pass the data as the fitter saw them.",
)
def scale_mismatch(checked: CheckedView) -> Verdict:
    """The data follow the fit, but on another scale."""
    own = checked.checkup.once(_regressions)[checked.name]
    found = _other_scale(own)
    return None if isinstance(found, Observation) and own.is_balanced else found


def _other_scale(own: Regression) -> Verdict:
    checked = own.checked
    if own.overshoots:
        seen = "The fit varies far more than the data"
    elif np.isnan(own.slope):
        return Unable("The fit of this view does not vary.")
    elif own.is_related and _logs_were_fitted(own):
        seen = "The data are positive and skewed, and dwarf a fit that is not, as if their logs were fitted"
    elif checked.is_binary or not own.is_related or (own.slope > FLAT_SLOPE and _fit_is_at_fault(own)):
        return None
    elif _slope_is_wrong(own):
        seen = "The data follow the fit, but at another size"
    elif _features_are_rescaled(own):
        seen = "The data follow the fit, but with another slope in each feature"
    elif checked.view.family.link.is_identity and own.means_are_wrong and _is_curved(own):
        seen = "The data follow the fit along a curve, and at another level"
    else:
        return _counts_are_multiplied(own)
    low, high = np.quantile(
        own.feature_slopes, [0.1, 0.9], weights=own.weights + ROUNDING, method="inverted_cdf"
    )
    slopes = {"Overall": own.slope, "Lowest tenth of features": low, "Highest tenth of features": high}
    evidence = Evidence.of_values("Change in the data for a change of 1 in the fit", slopes, marked=3)
    message = (
        f"View {checked.name!r} may not be on the scale that the model was fitted to. {seen}. For a change "
        f"of 1 in the fit, they change by {evidence.text()} overall, and by {number(low)} to {number(high)} "
        "in most features."
    )
    return Observation("warning", own.slope, message, evidence=evidence.beside(1, "A sound fit"))


def _counts_are_multiplied(own: Regression) -> Observation | None:
    """The slope of overdispersed counts rests on a few large ones. The features' totals are steadier."""
    checked, view, columns = own.checked, own.checked.view, own.checked.commonest
    if not checked.has_distribution or not (view.family.link.is_identity or view.intercepts.any()):
        return None  # Under a link, lost intercepts do this too.
    mean = checked.summary.overall.mean[columns]
    low, middle, high = np.quantile(
        np.nan_to_num(ratio(mean, mean - checked.bias[columns])), [0.25, 0.5, 0.75]
    )
    if not (high < ALIKE_MULTIPLES * low and (low > SURE_FACTOR or high < 1 / SURE_FACTOR)):
        return None
    side = np.sign(middle - 1)
    if not side * (own.pooled[0] - 1) > SLOPE_MOVES:
        return None
    if not against_draws(lambda values: side * np.nansum(values), checked.to_draw(), checked.rng()).is_beyond:
        return None
    multiples = {"Typical feature": middle, "Lower quartile": low, "Upper quartile": high}
    evidence = Evidence.of_values("Total of the counts over that of the fit", multiples, marked=3)
    message = (
        f"View {checked.name!r} may not be on the scale that the model was fitted to. Most features have "
        f"about {evidence.text()} times the counts that the fit gives them."
    )
    return Observation("warning", middle, message, evidence=evidence.beside(1, "A sound fit"))


def _slope_is_wrong(own: Regression) -> bool:
    """Priors and penalties shrink a fit, so a slope alone has to be far from 1."""
    if own.slope <= 0 or was_fitted_so(own.checked):
        return False
    checked, factor = own.checked, max(own.slope, 1 / own.slope)
    if factor <= SUPPORTED_FACTOR or not (own.slope > FLAT_SLOPE or own.is_off):
        return False
    if own.means_are_wrong and not checked.view.family.link.is_identity and not checked.view.intercepts.any():
        return False  # Under a link, a lost intercept changes the slope too.
    warnings = {(note.view, note.topic) for note in checked.variance.study.notes if note.level == "warning"}
    if own.means_are_wrong or (checked.name, "stored_r2") in warnings or own.slope > FLAT_SLOPE:
        return True
    if own.slope > 1:  # The fewer samples a factor has to go on, the more a prior shrinks it.
        factor /= 1 + checked.rank / checked.n_samples
    is_costly = factor > COSTLY_FACTOR and own.gain > PAYS and not _means_agree(own.excerpt)
    return own.beats_chance and (factor > SURE_FACTOR or is_costly)


def _features_are_rescaled(own: Regression) -> bool:
    if not own.checked.view.family.link.is_identity or own.gain < PAYS:
        return False
    if was_fitted_so(own.checked) or _means_agree(own.excerpt):
        return False
    return _rescaled_features(own) > 1 and own.is_beyond_draws(_rescaled_features)


def _rescaled_features(own: Regression) -> float:
    """The features that follow the fit at another slope, as a multiple of the number that it takes."""
    slopes, fit = own.feature_slopes, own.excerpt.fit
    leverage = (own.excerpt.data - slopes * fit) * fit
    margins = CHANCE_ERRORS * ratio(np.sqrt(column_products(leverage, leverage)), own.sums[2])
    is_off = (np.abs(slopes - 1) > margins) & ((slopes > FEATURE_FACTOR) | (slopes < 1 / FEATURE_FACTOR))
    follows = (slopes > margins) & (own.excerpt.filled >= LEAST_FILLED)
    needed = max(OFF_OF_FITTED * follows.sum(), OFF_OF_ALL * len(slopes), LEAST_OFF)
    return float(np.count_nonzero(is_off & follows) / needed)


def _is_curved(own: Regression) -> bool:
    """Whether the residuals follow the square of the fit, in the same way in most features."""
    excerpt = own.excerpt
    bend = np.square(excerpt.fit)
    bend -= bend.sum(axis=0) / excerpt.count * excerpt.observed
    left = excerpt.data - own.feature_slopes * excerpt.fit
    norms = np.sqrt(column_products(bend, bend) * column_products(left, left))
    by_row = (bend * left) @ np.nan_to_num(ratio(own.weights, norms))
    return bool(abs(by_row.sum()) > np.maximum(CURVED * own.weights.sum(), _by_chance(by_row)))


def _means_agree(excerpt: Excerpt) -> bool:
    """Whether data and fit have the same means, and these are far enough from 0 for that to say something."""
    gap = np.median(np.abs(excerpt.data_means - excerpt.fit_means))
    chance = np.sqrt(len(excerpt.data_means) / len(excerpt.rows))
    return bool(gap < SAME_MEAN + chance and np.median(np.abs(excerpt.fit_means)) > TELLING_MEAN)


def _logs_were_fitted(own: Regression) -> bool:
    """Positive, skewed data that dwarf a symmetric fit. Their slope is too erratic to go by."""
    excerpt = own.excerpt
    if own.checked.summary.lowest <= 0 or np.median(own.weights) > DWARFED or _means_agree(excerpt):
        return False
    if own.checked.totals["r2"] > DWARFED:
        return False
    return _skewness(excerpt.data) > _skewness(excerpt.fit) + EXTRA_SKEW


def _fit_is_at_fault(own: Regression) -> bool:
    """For a nearly flat fit: whether the loadings are too small, rather than the data too large."""
    if _means_agree(own.excerpt):
        return True
    # Nothing in the view itself can tell. The side that is unlike the sound views is at fault.
    others = own.checked.checkup.once(_regressions).values()
    sound = [_log_spread(other) for other in others if 1 / FLAT_SLOPE < other.slope < FLAT_SLOPE]
    if not sound:
        return not (own.beats_chance or own.means_are_wrong)
    return bool(_log_spread(own) - np.median(sound) < DATA_AT_FAULT * np.log(own.slope))


def _skewness(values: Array) -> float:
    squares = np.square(values)
    each = ratio(column_products(squares, values) * len(values) ** 0.5, squares.sum(axis=0) ** 1.5)
    return float(np.median(np.nan_to_num(each)))


def _log_spread(own: Regression) -> float:
    return float(np.log(np.median(own.checked.data_variance[own.excerpt.columns])) / 2)


MEANS_SHARE = 0.1  # Of the error: with less, the figures hardly change.
EMPTY_FIT = 0.01  # With less of the variance in the fit, the loadings may be at fault,
MOSTLY_MEANS = 0.5  # unless the means make most of the error.


@Kind(
    "Intercepts",
    "Wrong feature means",
    order=30,
    scope=each_view,
    chart="reconciliation",
    remark=of_excerpt,
    is_root_cause=True,
    is_input_fault=True,
    advice={
        "shifted": "The data may have been centred or shifted otherwise for the fit. Pass them as the "
        "fitter saw them.",
        "new": "Check that these samples were prepared as the fitted ones were. If so, they may hold a batch "
        "effect or a type that the fit lacked: refit with them included.",
        "absent": "The model has no intercepts. If its tool centred the data, give the model the feature "
        "means{option}.",
    },
)
def missing_intercept(checked: CheckedView) -> Verdict:
    """Most features are off by a constant, and that is much of the error."""
    own = checked.checkup.once(_regressions)[checked.name]
    share = float(ratio(-checked.totals["offset"], 1 - checked.totals["r2"]))
    if checked.is_exact or not max(share, 0) > MEANS_SHARE or not own.means_are_wrong:
        return None
    factors_hold_means = not checked.view.intercepts.any() and checked.view.loadings.min(initial=0) >= 0
    if (factors_hold_means and was_fitted_so(checked)) or own.is_balanced:
        return None  # The fit has seen these means, and its factors could do no better.
    if own.weights.mean() < EMPTY_FIT and (factors_hold_means or share < MOSTLY_MEANS):
        return None  # Empty loadings take with them whatever part of the means the factors held.
    worst = own.excerpt.columns[worst_first(own.mean_gaps, own.mean_gaps > WRONG_MEAN)]
    case = "shifted" if checked.view.intercepts.any() else "absent"
    case = "new" if checked.checkup.is_projected else case
    errors = {"Wrong feature means": share, "Everything else": 1 - share}
    evidence = Evidence.of_values("Part of the squared error", errors).as_fractions()
    message = (
        f"Wrong feature means make {evidence.text()} of the error in view {checked.name!r}, in "
        f"{counted(len(worst), 'feature')} of the {len(own.mean_gaps):,} examined."
    )
    features, words = checked.view.features[worst], {"option": spelled(("intercepts", ...))}
    return Observation(
        "warning", share, message, features=features, case=case, words=words, evidence=evidence
    )
