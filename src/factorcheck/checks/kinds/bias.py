"""Features that are off by a constant."""

import numpy as np

from factorcheck.checks.chance import against_draws
from factorcheck.checks.checkup import EXACT, CheckedView
from factorcheck.checks.finding import Evidence, Observation, Verdict, level_of, too_few
from factorcheck.checks.kind import Kind, each_view, inexact_fit
from factorcheck.checks.kinds.features import ALSO_NAMED, NEW_SAMPLES_DIFFER
from factorcheck.checks.new_samples import fit_error, learnt_noise
from factorcheck.checks.noisy_features import LEAST_SAMPLES, MOST_SUSPECTS
from factorcheck.checks.robust import worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array

#: The bias, in residual SDs, from which a feature gets a warning; and is named beside one that does.
SERIOUS_BIAS, NOTABLE_BIAS = 0.55, 0.4
#: New samples always differ in some features, so there a warning takes this bias.
PLAIN_BIAS = 2.0
LOW_COUNT = 0.25  # Up to this mean, counts are given Poisson noise under any loss.
MAE_TO_SD = 1.5  # 1.25 for normal residuals, and a margin.
BIAS_IN_MAE = 0.64  # 2 / pi: what a small squared bias adds to the squared MAE.
ONE_SIDED = 0.25  # Three residuals in four have the same sign.
SAME_MEAN = 1e-3  # Of the variance: the intercept is the observed mean, but for rounding.


@Kind(
    "Feature bias",
    "Biased features",
    order=160,
    scope=each_view,
    chart="residual_map",
    runs_at=172,  # Wrong loadings bias a feature too.
    needs=[inexact_fit],
    marks="features",
    advice={
        "fitted": "The intercepts may be wrong or absent, or these features may have been shifted since the "
        "fit. Compare their means with the fitted ones.",
        "new": NEW_SAMPLES_DIFFER,
    },
)
def feature_bias(checked: CheckedView) -> Verdict:
    """Mean residuals that are large beside the feature's noise, and beyond those of draws."""
    count = checked.summary.overall.count
    if count.max() < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, "samples")
    effect = np.nan_to_num(ratio(np.abs(checked.bias), _noise_sd(checked)))
    effect[(count < LEAST_SAMPLES) | checked.columns_named("ordered_region", "feature_misfit")] = 0
    if not len(suspects := worst_first(effect, effect > NOTABLE_BIAS)[:MOST_SUSPECTS]):
        return None
    subsample = checked.to_draw(columns=suspects)
    fit, side = subsample.fit(), np.sign(checked.bias[suspects])
    widening = np.sqrt(1 + _gap_variance(checked)[suspects] + fit_error(checked, len(subsample.rows)))

    def shifts(values: Array) -> Array:
        total = np.nansum(values - fit, axis=0) * side
        return np.asarray(total / widening if values is subsample.data else total)

    chance = against_draws(shifts, subsample, checked.rng(), among=2 * len(count))
    if not chance.is_beyond.any():
        return None
    # Beside features that are surely off, those that are nearly so are likely to be too.
    named = suspects[chance.observed - chance.centre > ALSO_NAMED * (chance.limit - chance.centre)]
    features = checked.view.features
    evidence = Evidence.of_named("Mean residual, in residual SDs", "feature", features, effect, named)
    message = (
        f"In view {checked.name!r}, the fit of {counted(len(named), 'feature')} is too high or too low in "
        f"most samples, by up to {evidence.text()} residual SDs: {listing(features[named])}."
    )
    is_new = checked.checkup.is_projected
    is_serious = effect[suspects[chance.is_beyond]].max() > (PLAIN_BIAS if is_new else SERIOUS_BIAS)
    level, case = level_of(is_serious and not checked.found("novel_samples")), "new" if is_new else "fitted"
    return Observation(
        level, effect[named[0]], message, features=features[named], case=case, evidence=evidence
    )


def _noise_sd(checked: CheckedView) -> Array:
    """What each feature's bias is measured against."""
    table, summary, bias = checked.features, checked.summary, checked.bias
    # A feature that is nearly always 0 has a tiny residual SD, which would make any bias look large.
    spread = np.nan_to_num(checked.residual_sd)
    typical = np.median(spread[summary.total_ss > 0])
    floor = np.where(summary.total_ss > 0, np.sqrt(EXACT * checked.data_variance), typical)
    if summary.is_counts:
        fitted = np.abs(summary.overall.mean - bias)
        floor = np.maximum(
            floor, np.sqrt(fitted if checked.has_distribution else np.minimum(fitted, LOW_COUNT))
        )
    # Heavy tails inflate the SD; the mean absolute residual, less the bias, is steadier.
    mae = np.nan_to_num(table["mae"].to_numpy())
    steady = MAE_TO_SD * np.sqrt(np.maximum(mae**2 - BIAS_IN_MAE * bias**2, 0))
    one_sided = np.abs(table["positive_fraction"].to_numpy() - 0.5) > ONE_SIDED
    # Among many zeros the large residuals are no tail, but the values themselves.
    if not (checked.noise_follows_size or checked.has_many_zeros):
        spread = np.where(one_sided, np.minimum(spread, steady), spread)
    # New samples may lack the rare large values that make most of a feature's noise.
    return np.asarray(np.maximum(spread, np.maximum(floor, np.sqrt(learnt_noise(checked)))))


def _gap_variance(checked: CheckedView) -> Array:
    """What gaps add to the variance of a bias, as a multiple of what noise gives.

    Tools take a feature's observed mean for its intercept. The scores average zero over all samples, not
    over those that observe it, so the two differ by chance.
    """
    summary, view, variance = checked.summary, checked.view, checked.data_variance
    is_observed_mean = np.square(summary.groups[0].mean - view.intercepts[0]) < SAME_MEAN * variance
    unseen = 1 - summary.overall.count / len(checked.residuals.study.samples)
    return np.asarray(is_observed_mean * unseen * np.nan_to_num(ratio(variance, checked.residual_sd**2)))
