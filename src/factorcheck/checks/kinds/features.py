"""Features that fit far worse than their like."""

import numpy as np

from factorcheck.checks.chance import against_draws, critical_value
from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.excerpt import CLIP, LEAST_FILLED, filled_entries
from factorcheck.checks.finding import Evidence, Measured, Observation, Unable, Verdict, level_of
from factorcheck.checks.kind import Kind, each_view, inexact_fit, of_panel
from factorcheck.checks.new_samples import fit_error
from factorcheck.checks.noisy_features import LEAST_SAMPLES, MOST_SUSPECTS, noisy_features
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array

#: Fewer give no typical feature to compare with.
LEAST_FEATURES = 15
#: The fraction of a feature's error that other loadings must be able to remove; for a warning in counts and
#: in new samples, where some features always differ, the second.
REMOVABLE, PLAINLY_REMOVABLE = 0.25, 0.6
#: And the fraction of its variance: what a fit that is shrunk by a factor of 1.4 leaves. Priors do less.
BEYOND_SHRINKAGE = 0.08
#: Under a link, priors leave the fit of a patchy count low by up to this factor.
SHRUNK_COUNTS = 1.8
ALSO_NAMED = 0.7  # Of the way to the draws' limit.
SAMPLES_PER_FACTOR = 3  # With fewer, any residual follows the scores.
FEW_OF, FEW = 10, 8  # More than one feature in so many, and more than this number, is a missing factor.
FREE_LOADING = 0.01  # Of a feature's fit: a smaller loading is as good as at its bound.
LEAST_DESCENT = 0.2  # The cosine of residual and scores at which moving a loading pays.
NEW_SAMPLES_DIFFER = (
    "They may vary in a way that the factors miss, or hold a state or batch that the fit lacked. Check their "
    "names and units, and see whether a refit with these samples differs."
)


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
        "new": NEW_SAMPLES_DIFFER,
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
    noisy, power = noisy_features(checked, columns)
    found = filter(None, (_wrong_loadings(checked, columns), noisy))
    worst = max(found, key=lambda own: own.level == "warning", default=None)
    return worst if checked.is_binary else Measured(worst, power, "sets of five features swamped by noise")


def _wrong_loadings(checked: CheckedView, columns: Array) -> Observation | None:
    """Residuals that follow the scores."""
    panel = checked.panel
    basis = checked.score_basis(panel.rows)
    n, rank = basis.shape
    if not 0 < rank < n / SAMPLES_PER_FACTOR:
        return None
    energy = np.square(basis.T.astype(np.float32) @ panel.values, dtype=float).sum(axis=0)[columns]
    seen = np.ones(len(columns)) if panel.missing is None else 1 - panel.missing.mean(axis=0)[columns]
    removable = np.minimum(np.nan_to_num(ratio(energy, n * seen**2)), 1)
    left = np.square(checked.residual_sd[columns]) / checked.data_variance[columns]
    is_costly = removable * left > BEYOND_SHRINKAGE
    suspects = np.flatnonzero(is_costly & (removable * seen > REMOVABLE * seen + rank / n))
    suspects = suspects[_could_be_refitted(checked, columns[suspects])]
    if not len(suspects := columns[suspects[np.argsort(-removable[suspects])][:MOST_SUSPECTS]]):
        return None
    if not len(suspects := suspects[filled_entries(checked.to_draw(columns=suspects)) >= LEAST_FILLED]):
        return None
    subsample = checked.to_draw(columns=suspects)
    basis, fit = checked.score_basis(subsample.rows), subsample.fit()
    gain = np.nan_to_num(ratio(1.0, np.sqrt(subsample.predictor.family.variance(fit))))
    if not checked.view.family.link.is_identity and not checked.is_binary:
        totals = (np.sum(own, axis=0, where=subsample.observed) for own in (subsample.data, fit))
        fit = fit * np.nan_to_num(ratio(*totals)).clip(1, SHRUNK_COUNTS)

    # The loadings' own error follows the scores too. Its size is that of the noise, which is what remains.
    noise = (1 - removable[np.searchsorted(columns, suspects)]) / (1 - rank / n)
    widening = np.cbrt(1 + fit_error(checked, len(subsample.rows)) * noise)

    def along_scores(values: Array) -> Array:
        residuals = np.nan_to_num(values - fit) * gain
        residuals = np.nan_to_num(ratio(residuals, np.sqrt(np.square(residuals).mean(axis=0)))).clip(
            -CLIP, CLIP
        )
        # The cube root makes a chi-squared about normal.
        along = np.cbrt(np.square(basis.T @ residuals).sum(axis=0))
        return np.asarray(along / widening if values is subsample.data else along)

    chance = against_draws(along_scores, subsample, checked.rng(), among=len(columns))
    # A few large values can make most of an error, and the statistic clips those.
    is_broad = (chance.observed * widening) ** 3 > REMOVABLE * np.square(
        subsample.observed.sum(axis=0)
    ) / len(basis)
    is_near = chance.observed - chance.centre > ALSO_NAMED * (chance.limit - chance.centre)
    named = suspects[is_broad & is_near]
    # When a large part of the view is affected, a factor is missing from it: that is leftover structure.
    if (
        not (chance.is_beyond & is_broad).any()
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
    is_serious = effect > PLAINLY_REMOVABLE or not (case == "new" or checked.has_distribution)
    is_serious &= not checked.found("novel_samples")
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
    least, n = LEAST_DESCENT, len(scores)
    if checked.checkup.is_projected:  # In new samples the gradient is 0 only on average.
        least = max(least, np.tanh(critical_value(descent.size) * np.sqrt((1 + fit_error(checked, n)) / n)))
    return np.asarray(np.where(is_free, np.abs(descent), descent).max(axis=1) > least)
