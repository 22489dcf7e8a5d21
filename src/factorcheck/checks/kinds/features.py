"""Features that are off by a constant, or that fit far worse than their like."""

import numpy as np

from factorcheck.checks.chance import NOTE_RATE, against_draws, critical_value
from factorcheck.checks.checkup import EXACT, CheckedView
from factorcheck.checks.excerpt import CLIP, LEAST_FILLED, filled_entries
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, level_of, too_few
from factorcheck.checks.kind import Kind, each_view, inexact_fit, of_panel
from factorcheck.checks.robust import WIDE_GAP, above_a_gap, above_trend, spread_of, worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.study.draws import SIZE_VARIANCE, Draws

#: Fewer give no steady mean, and no typical feature to compare with.
LEAST_SAMPLES, LEAST_FEATURES = 15, 15
#: The bias, in residual SDs, from which a feature gets a warning; and is named beside one that does.
SERIOUS_BIAS, NOTABLE_BIAS = 0.55, 0.4
#: The multiple of the typical feature's residual size that counts as far worse.
FAR_WORSE = 2.0
#: Unequal noise is part of any model's draws, so a warning takes this multiple, or several features.
SWAMPED = 4.5
#: The fraction of a feature's residual that other loadings must be able to remove.
REMOVABLE = 0.25
#: Only so many of the worst features are drawn.
MOST_SUSPECTS = 250
LOW_COUNT = 0.25  # Up to this mean, counts are given Poisson noise under any loss.
MAE_TO_SD = 1.5  # 1.25 for normal residuals, and a margin.
BIAS_IN_MAE = 0.64  # 2 / pi: what a small squared bias adds to the squared MAE.
ONE_SIDED = 0.25  # Three residuals in four have the same sign.
ALSO_NAMED = 0.7  # Of the way to the draws' limit.
SAME_MEAN = 1e-3  # Of the variance: the intercept is the observed mean, but for rounding.
#: New samples always differ in some features. A warning takes this bias, or this part of the error.
PLAIN_BIAS, PLAINLY_REMOVABLE = 2.0, 0.6
_DIFFER = (
    "These features differ between the new samples and the fitted ones, through a state or batch that the "
    "fit lacked, or through their names or units. Refit with such samples included."
)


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
        "new": _DIFFER,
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
    widening = np.sqrt(1 + _gap_variance(checked)[suspects])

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
    if not checked.noise_follows_size:
        spread = np.where(one_sided, np.minimum(spread, steady), spread)
    return np.asarray(np.maximum(spread, floor))


def _gap_variance(checked: CheckedView) -> Array:
    """What gaps add to the variance of a bias, as a multiple of what noise gives.

    Tools take a feature's observed mean for its intercept. The scores average zero over all samples, not
    over those that observe it, so the two differ by chance.
    """
    summary, view, variance = checked.summary, checked.view, checked.data_variance
    is_observed_mean = np.square(summary.groups[0].mean - view.intercepts[0]) < SAME_MEAN * variance
    unseen = 1 - summary.overall.count / len(checked.residuals.study.samples)
    return np.asarray(is_observed_mean * unseen * np.nan_to_num(ratio(variance, checked.residual_sd**2)))


SAMPLES_PER_FACTOR = 3  # With fewer, any residual follows the scores.
FEW_OF, FEW = 10, 8  # More than one feature in so many, and more than this number, is a missing factor.
FREE_LOADING = 0.01  # Of a feature's fit: a smaller loading is as good as at its bound.
LEAST_DESCENT = 0.2  # The cosine of residual and scores at which moving a loading pays.
WELL_FITTED = 0.5  # Where less is typically left, errors are compared by their ratio,
LEAST_LEFT = 0.01  # if they are at least this much of the variance.
TAIL_MARGIN = 0.5  # Noise levels have a longer tail than the t distribution.
NOISIER = 1.3  # Times the size of the deviance residuals in draws.
LEAST_APART = 3  # So many features that stand apart are no accident.
APART_OF = 4  # More features than one in so many are a class of their own.
BURSTS = 0.01  # A feature's loss must stand out without this part of its entries.
ALSO_SCORE, ALSO_EXCESS = 3, 0.7  # Named beside sure features: this score, and this much of their excess.
GAP, APART_SCORE = 1, 2.7  # In SDs: normal scores leave no such gap below several that are this high.


@Kind(
    "Error by feature",
    "Poorly fitted features",
    order=170,
    scope=each_view,
    chart="feature_errors",
    needs=[inexact_fit],
    remark=of_panel,
    marks="features",
    advice={
        "loadings": "The features may be mislabelled or rescaled, or a constraint or prior may hold their "
        "loadings back. Check their names and units.",
        "new": _DIFFER,
        "bursts": "A few large counts can do that. Look at their values before you rely on their loadings.",
        "noisy": "They may be noisy, or vary in a way of their own. Look at their values before you rely on "
        "their loadings.",
    },
)
def feature_misfit(checked: CheckedView) -> Verdict:
    """Features whose loadings are wrong; failing that, features whose error dwarfs that of their like."""
    usable = (checked.summary.total_ss > 0) & (checked.summary.overall.count >= LEAST_SAMPLES)
    usable &= ~checked.columns_named("ordered_region") & (checked.residual_sd > 0)
    if usable.sum() < LEAST_FEATURES:
        return Unable(f"It needs {LEAST_FEATURES} features that vary, in {LEAST_SAMPLES} samples or more.")
    columns = np.flatnonzero(usable)
    if wrong := _wrong_loadings(checked, columns):
        return wrong
    large, apart = _large_errors(checked, columns), _losses_apart(checked, columns)
    return max(
        filter(None, (large, apart)),
        key=lambda own: (own.level == "warning", len(tuple(own.features))),
        default=None,
    )


def _wrong_loadings(checked: CheckedView, columns: Array) -> Verdict:
    """Residuals that follow the scores."""
    panel = checked.panel
    basis = checked.score_basis(panel.rows)
    n, rank = basis.shape
    if not 0 < rank < n / SAMPLES_PER_FACTOR:
        return None
    energy = np.square(basis.T.astype(np.float32) @ panel.values, dtype=float).sum(axis=0)[columns]
    seen = np.ones(len(columns)) if panel.missing is None else 1 - panel.missing.mean(axis=0)[columns]
    removable = np.minimum(np.nan_to_num(ratio(energy, n * seen**2)), 1)
    suspects = np.flatnonzero(removable * seen > REMOVABLE * seen + rank / n)
    suspects = suspects[_could_be_refitted(checked, columns[suspects])]
    if not len(suspects := columns[suspects[np.argsort(-removable[suspects])][:MOST_SUSPECTS]]):
        return None
    if not len(suspects := suspects[filled_entries(checked.to_draw(columns=suspects)) >= LEAST_FILLED]):
        return None
    subsample = checked.to_draw(columns=suspects)
    basis, fit = checked.score_basis(subsample.rows), subsample.fit()
    gain = np.nan_to_num(ratio(1.0, np.sqrt(subsample.predictor.family.variance(fit))))

    def along_scores(values: Array) -> Array:
        residuals = np.nan_to_num(values - fit) * gain
        residuals = np.nan_to_num(ratio(residuals, np.sqrt(np.square(residuals).mean(axis=0)))).clip(
            -CLIP, CLIP
        )
        # The cube root makes a chi-squared about normal.
        return np.asarray(np.cbrt(np.square(basis.T @ residuals).sum(axis=0)))

    chance = against_draws(along_scores, subsample, checked.rng(), among=len(columns))
    named = suspects[chance.observed - chance.centre > ALSO_NAMED * (chance.limit - chance.centre)]
    # When a large part of the view is affected, a factor is missing from it: that is leftover structure.
    if (
        not chance.is_beyond.any()
        or len(named) > max(len(columns) / FEW_OF, FEW)
        or len(named) == MOST_SUSPECTS
    ):
        return None
    features, places = checked.view.features, np.searchsorted(columns, named)
    measure = "Error that other loadings would remove"
    evidence = Evidence.of_named(measure, "feature", features[columns], removable, places).as_fractions()
    message = (
        f"In view {checked.name!r}, the residuals of {counted(len(named), 'feature')} follow the scores, so "
        f"that other loadings would remove up to {evidence.text()} of the error: {listing(features[named])}."
    )
    effect, case = evidence.values[0], "new" if checked.checkup.is_projected else "loadings"
    if case == "loadings" and checked.has_distribution and effect < PLAINLY_REMOVABLE:
        case = "bursts"
    is_serious = (case == "loadings" or effect > PLAINLY_REMOVABLE) and not checked.found("novel_samples")
    return Observation(
        level_of(is_serious), effect, message, features=features[named], case=case, evidence=evidence
    )


def _could_be_refitted(checked: CheckedView, columns: Array) -> Array:
    """Whether a loading could move to lower the error. In a non-negative model, one of 0 can only rise."""
    view, panel = checked.view, checked.panel
    if not len(columns) or view.loadings.min() < 0 or view.scores.min() < 0:
        return np.ones(len(columns), dtype=bool)
    scores, values = view.scores[panel.rows], panel.values[:, columns].astype(float)
    # The loss's gradient weighs each Pearson residual once more by its SD. A fit has brought that to 0.
    subsample = checked.residuals.source.take(view, panel.rows, columns)
    gain = np.nan_to_num(ratio(1.0, np.sqrt(subsample.predictor.family.variance(subsample.fit()))))
    lengths = np.linalg.norm(values, axis=0)[:, None] * np.sqrt(np.square(gain).T @ np.square(scores))
    descent = np.nan_to_num(ratio((values * gain).T @ scores, lengths))
    size = view.loadings[columns] * scores.mean(axis=0)
    is_free = size > FREE_LOADING * size.sum(axis=1, keepdims=True)
    return np.asarray(np.where(is_free, np.abs(descent), descent).max(axis=1) > LEAST_DESCENT)


def _losses_apart(checked: CheckedView, columns: Array) -> Observation | None:
    """Several features whose loss leaps above all others. Among many zeros, typical residuals miss that."""
    table, summary = checked.features.iloc[columns], checked.summary
    loss = table["divergence"].to_numpy() / summary.overall.count[columns]
    if not checked.has_many_zeros or not np.all(np.isfinite(loss) & (loss > 0)):
        return None
    excess = np.nan_to_num(table["excess"].to_numpy())
    if not checked.has_distribution:  # Commoner features have more loss, up to the very commonest.
        excess = np.exp(above_trend(np.log(loss), np.log(summary.overall.mean[columns])))
    is_apart = above_a_gap(excess - np.median(excess), min(len(columns) // APART_OF, MOST_SUSPECTS))
    if is_apart.sum() < LEAST_APART:
        return None
    suspects, others = worst_first(excess, is_apart), excess[~is_apart].max()
    subsample = checked.to_draw(columns=columns[suspects])
    losses = np.nan_to_num(subsample.predictor.family.divergence(subsample.data, subsample.predictor.eta()))
    without_bursts = np.sort(losses, axis=0)[: -int(np.ceil(BURSTS * len(losses)))].sum(axis=0)
    usual = ratio(without_bursts, subsample.observed.sum(axis=0))
    is_broad = usual / loss[suspects] * excess[suspects] > others
    # An error that is mostly a constant is a bias, and has its own finding.
    least = np.maximum(WELL_FITTED * checked.data_variance, np.square(checked.bias))
    is_poor = (np.square(checked.residual_sd) > least)[columns[suspects]]
    if np.count_nonzero(is_broad & is_poor & (excess[suspects] > WIDE_GAP * others)) < LEAST_APART:
        return None
    named, features = suspects[is_poor], checked.view.features[columns]
    evidence = Evidence.of_named("Loss over that of comparable features", "feature", features, excess, named)
    message = (
        f"In view {checked.name!r}, {counted(len(named), 'feature')} had up to {evidence.text()} times the "
        f"loss of comparable features, far above the rest: {listing(features[named])}."
    )
    level = level_of(not checked.found("novel_samples"))
    case = "new" if checked.checkup.is_projected else "noisy"
    return Observation(
        level, evidence.values[0], message, features=features[named], case=case, evidence=evidence
    )


def _large_errors(checked: CheckedView, columns: Array) -> Observation | None:
    table, summary = checked.features.iloc[columns], checked.summary
    size = np.log(summary.overall.mean[columns]) if checked.noise_follows_size else None
    # The mean absolute residual, less what a few extreme entries add: those do not condemn a feature.
    error = np.minimum(table["mae"].to_numpy(), checked.residual_sd[columns])
    evenness = error / checked.residual_sd[columns]
    error = error * np.minimum(evenness / np.median(evenness), 1)
    excess = above_trend(np.log(error), size)
    score = excess / max(spread_of(excess), np.sqrt(SIZE_VARIANCE / checked.n_samples))
    squares = np.square(checked.residual_sd) * summary.overall.count
    left = squares[columns] / summary.total_ss[columns]
    # A feature with large values and a large error is sound if the factors explain it as well as the others.
    is_poor = 1 - left < (1 - np.median(left)) / 2
    if checked.view.family.is_quadratic and np.median(left) < WELL_FITTED:
        is_poor |= left > max(FAR_WORSE**2 * np.median(left), LEAST_LEFT)
    is_poor &= excess > np.log(FAR_WORSE)
    if checked.has_distribution and (is_poor & (score > APART_SCORE)).any():
        suspects = worst_first(excess, is_poor)[:MOST_SUSPECTS]
        is_poor = np.isin(
            np.arange(len(columns)), suspects[_are_noisier_than_draws(checked, columns[suspects])]
        )
    chosen = is_poor & (score > critical_value(len(columns), NOTE_RATE))
    if not chosen.any():
        return None
    is_serious = score[chosen].max() > critical_value(len(columns), df=len(columns) / 2) + TAIL_MARGIN
    apart = _stand_apart(score)
    chosen |= is_poor & apart
    is_serious |= min(apart.sum(), chosen.sum()) >= LEAST_APART
    chosen |= is_poor & (score > ALSO_SCORE) & (excess > ALSO_EXCESS * np.median(excess[chosen]))
    named, features = worst_first(excess, chosen), checked.view.features[columns]
    worst, several = np.exp(excess[named[0]]), np.exp(excess[named[LEAST_APART - 1 :]]).max(initial=0)
    is_serious = (is_serious and (worst > SWAMPED or several > FAR_WORSE)) or several > SWAMPED
    measure = "Residual size over that of comparable features"
    evidence = Evidence.of_named(measure, "feature", features, np.exp(excess), named).beside(1, "Typical")
    message = (
        f"In view {checked.name!r}, the residuals of {counted(len(named), 'feature')} are up to "
        f"{evidence.text()} times those of comparable features, and the factors explain little of them: "
        f"{listing(features[named])}."
    )
    level, effect = level_of(is_serious), evidence.values[0]
    return Observation(level, effect, message, features=features[named], case="noisy", evidence=evidence)


def _are_noisier_than_draws(checked: CheckedView, columns: Array) -> Array:
    """Whether the loss of these features is far above what their distribution gives, beyond chance."""
    subsample = checked.to_draw(columns=columns)
    family, eta = subsample.predictor.family, subsample.predictor.eta()

    def sizes(values: Array) -> Array:
        return np.asarray(np.sqrt(np.nansum(np.minimum(family.divergence(values, eta), CLIP**2), axis=0)))

    draws = Draws(subsample, alike="features")
    chance = against_draws(sizes, subsample, checked.rng(), among=checked.n_varying, draws=draws)
    return np.asarray(chance.is_beyond & (chance.observed > NOISIER * chance.centre))


def _stand_apart(score: Array) -> Array:
    """The high scores above a wide gap. Several of those are surer than the highest alone."""
    falling = np.sort(score)[::-1][: len(score) // 4 + 2]
    gaps = np.flatnonzero((-np.diff(falling) > GAP) & (falling[:-1] > APART_SCORE))
    return np.asarray(score >= (falling[gaps[-1]] if len(gaps) else np.inf))
