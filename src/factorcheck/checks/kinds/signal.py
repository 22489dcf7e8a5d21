"""Whether the model explains more than noise would allow, overall and in each view."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from factorcheck.checks.chance import against_draws
from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.excerpt import column_products, excerpt_of
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, level_of
from factorcheck.checks.kind import Kind, all_views, each_view, of_excerpt
from factorcheck.checks.kinds.pairing import was_fitted_so
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.text import last_rank, percent
from factorcheck.core.types import Array
from factorcheck.results.residuals.spectrum import leading_components

#: With fewer, noise has components as large as any pattern.
LEAST_SAMPLES, LEAST_FEATURES = 20, 8
#: A view that is explained less than this, as a multiple of the best view, gets a warning; or a note.
POOR, WEAK = 0.15, 0.4


def is_large_enough(checked: CheckedView) -> bool:
    """Whether structure in the view could be told from noise."""
    return checked.n_samples >= LEAST_SAMPLES and checked.n_varying >= LEAST_FEATURES


def noise_level(checked: CheckedView) -> float:
    """About the fraction of this view that a fit of its rank would explain if it were noise."""
    variances = np.sort(checked.summary.total_ss)[::-1]
    spread_out = (checked.n_samples**-0.5 + checked.n_varying**-0.5) ** 2
    in_largest = variances[: checked.rank].sum() / variances.sum()
    return float(max(1 - (1 - min(spread_out, 1)) ** checked.rank, in_largest))


ABOVE_NOISE = 2  # Times the noise level, which is only rough.
FLAT = 0.02  # Times the noise level: a fit that varies less has found nothing.


@Kind(
    "Signal above noise",
    "Little more than noise",
    order=60,
    scope=all_views,
    chart="explained",
    remark=of_excerpt,
    is_root_cause=True,
    advice="These data give no ground to interpret the factors. Check the preprocessing, and whether "
    "any rank predicts held-out entries{option}.",
)
def noise_fit(views: Sequence[CheckedView]) -> Verdict:
    """No view has features that vary together, so there was nothing for factors to find."""
    if not any(map(is_large_enough, views)):
        return Unable(f"It needs {LEAST_SAMPLES} samples and {LEAST_FEATURES} features that vary.")
    factors, rank = views[0].variance.study.factors, max(own.rank for own in views)
    # Without a factor the residuals tell, as they are free of depth and covariates.
    if any(map(_shows_patterns if rank else _misses_a_pattern, views)):
        return None
    explained = float(np.mean([checked.explained for checked in views]))
    noise = float(np.mean([noise_level(checked) for checked in views]))
    evidence = Evidence.of_values("Explained, on average", {"The model": explained, "A fit to noise": noise})
    if rank:
        message = (
            "The features vary together no more than independent noise does. The model explains "
            f"{percent(explained)} of a view on average, and {counted(rank, 'factor')} could explain up to "
            f"about {percent(noise)} of noise."
        )
    else:
        message = (
            f"The fit kept no factor, and explains {percent(explained)} of a view on average. What it leaves "
            "varies together no more than independent noise does."
        )
    words = {"option": views[0].checkup.option(factors=("rank", "auto"), nmf=("rank", "auto"))}
    names, evidence = [own.name for own in views], evidence.as_fractions()
    level = level_of(any(map(_claims_patterns, views)) or all(map(_is_flat, views)))
    return Observation(level, explained, message, names, factors=factors, words=words, evidence=evidence)


def _shows_patterns(checked: CheckedView) -> bool:
    if is_large_enough(checked) and checked.own_components.size:
        return True
    # An excerpt can miss a pattern that few features share; the whole view's fit cannot.
    return bool(of_excerpt(checked)) and checked.explained > ABOVE_NOISE * noise_level(checked)


def _claims_patterns(checked: CheckedView) -> bool:
    """Whether the model's draws show more of a pattern than the data. True but faint factors do not."""
    if checked.excerpt is None or not is_large_enough(checked):
        return False
    if checked.excerpt.remark:  # A part of a view hides factors that were fitted to the noise of all of it.
        return bool(checked.totals["r2"] > noise_level(checked) / ABOVE_NOISE**2)
    subsample = checked.excerpt.subsample

    def faintness(values: Array) -> float:
        excerpt = excerpt_of(subsample.with_data(values))
        return -leading_components(excerpt.tamed(), 1)[0].sum() if excerpt else 0.0

    return bool(against_draws(faintness, subsample, checked.rng()).is_beyond)


def _is_flat(checked: CheckedView) -> bool:
    is_faint = checked.totals["reconstruction_fraction"] < FLAT * noise_level(checked)
    return not checked.rank or bool(checked.view.family.is_quadratic and is_faint)


def beyond_chance(checked: CheckedView) -> float:
    """The explained fraction, less what fitting the loadings to these same samples gains by chance."""
    excerpt = checked.excerpt
    if excerpt is None or len(excerpt.rows) < checked.n_samples or checked.view.parts:
        return checked.explained
    basis, residual = checked.score_basis(excerpt.rows), excerpt.residual
    n, rank = basis.shape
    along = basis.T @ residual
    left = np.nan_to_num(ratio(column_products(along, along), column_products(residual, residual)))
    # Fitted loadings leave the residuals orthogonal to the scores; given ones leave rank / n along them.
    used = np.clip(rank - np.median(left) * n, 0, n - 2)
    return float(1 - (1 - checked.explained) * (n - 1) / (n - 1 - used))


OTHER_LOSS = 0.4  # Scales POOR and WEAK where the best view has another loss.
REAL_FIT = 0.05  # A view or feature that is explained less sets no standard.
WORSE_THAN_MEANS = -0.05  # Further below 0 than shrinkage takes a fit.
FAR_WORSE = -1  # Twice the error of the means, which chance does not give a fit to continuous data.
MORE_FACTORS, NAMED_FEATURES = 3, 5
NOTHING = 0.002  # Too little for a view with patterns of its own.


@Kind(
    "Error by view",
    "Poorly fitted view",
    order=80,
    scope=each_view,
    chart="explained",
    is_root_cause=True,
    advice={
        "worse": "The data, or the loadings, may not be the ones that belong to this fit. Check their units, "
        "their scaling and their ids.",
        "new": "The fit may have seen too little of such features, or these samples may be of another kind "
        "or in other units. Look at their values, or refit with these samples included.",
        "missed": "The view has patterns of its own that the factors miss. Give it more factors{option}, and "
        "check that its loadings and features are the right ones.",
        "noise": "What is left shows no pattern, so its features may be noisy or vary apart. Read its "
        "loadings with care.",
    },
)
def view_error(checked: CheckedView) -> Verdict:
    """The model leaves one view unexplained while it fits another, or fits it worse than its means do."""
    others = [own for own in checked.checkup.sound if own is not checked]
    best = max((own for own in others if own.n_samples >= LEAST_SAMPLES), key=beyond_chance, default=None)
    if _is_uniform_batch(checked):
        detail = "Their own means describe these samples as well as the fit: they may be few, or alike."
        return Unable(detail, "low power")
    if _against_means(checked) < WORSE_THAN_MEANS and _most_features_fit(checked):
        return None  # The checks of samples and features may find the few at fault.
    if _is_worse_than_means(checked):
        return _worse(checked)
    if checked.n_samples < LEAST_SAMPLES or best is None:
        if not (checked.beyond_means < NOTHING and is_large_enough(checked) and _misses_a_pattern(checked)):
            return None
        is_serious, case, comparison = True, "missed", ", which is no better than the feature means"
    else:
        own, reference = beyond_chance(checked), beyond_chance(best)
        # Counts and 0/1 data are noisy even when their means are known exactly.
        allowance = 1.0 if checked.view.family == best.view.family else OTHER_LOSS
        if not own < (WEAK * allowance * reference if reference > REAL_FIT else NOTHING):
            return None
        # The model's own draws are explained as little, so only patterns left in the residuals are a fault.
        case = "missed" if _misses_a_pattern(checked) else "noise"
        if case == "noise" and checked.has_distribution and own > POOR * allowance * reference:
            return None  # Small counts are mostly sampling noise, beside larger ones.
        # A few features can hold most of a view's variance, and unrelated views compete for the factors.
        typical = checked.features["r2"].median() - checked.rank / checked.n_samples
        is_serious = case == "missed" and own < max(POOR * allowance * reference, NOTHING)
        is_serious &= not typical > max(POOR * reference, REAL_FIT) and not checked.found("weak_sharing")
        comparison = f", against {percent(best.explained)} of view {best.name!r}"
    found = Observation(level_of(is_serious), 0, comparison, case=case)
    return _described(checked, found, is_of_means=checked.n_samples < LEAST_SAMPLES or best is None)


@replace(view_error, runs_at=178, is_root_cause=False)
def worse_through_a_few(checked: CheckedView) -> Verdict:
    """A fit that is worse than the feature means always gets a warning, if no other has named the cause."""
    if _is_uniform_batch(checked):
        return None
    is_named = any(own.level == "warning" and checked.name in own.views for own in checked.checkup.findings)
    return (
        _worse(checked)
        if not is_named and _most_features_fit(checked) and _is_worse_than_means(checked)
        else None
    )


def _against_means(checked: CheckedView) -> float:
    """What is explained beyond the feature means. Depth must not hide a headline that is far below 0."""
    is_hidden = checked.explained < FAR_WORSE < checked.beyond_means
    return checked.explained if is_hidden else checked.beyond_means


def _is_uniform_batch(checked: CheckedView) -> bool:
    """New samples of one kind are described well by their own means, which the model has never seen."""
    return checked.checkup.is_projected and FAR_WORSE < _against_means(checked) < NOTHING


def _most_features_fit(checked: CheckedView) -> bool:
    return bool(checked.features["r2"].median() > 0 and checked.n_samples >= LEAST_SAMPLES)


def _worse(checked: CheckedView) -> Observation:
    found = Observation("warning", 0, ", which is worse than the feature means alone")
    if not checked.checkup.is_projected:
        case = "missed" if was_fitted_so(checked) else "worse"
        return _described(checked, replace(found, case=case), is_of_means=True)
    losses = checked.features["divergence"].fillna(np.inf)[checked.summary.overall.count > 0]
    names = losses.nlargest(NAMED_FEATURES).index
    seen = f"{found.seen}. Its loss is largest in {listing([last_rank(str(own)) for own in names])}"
    return _described(checked, replace(found, seen=seen, features=names, case="new"), is_of_means=True)


def _described(checked: CheckedView, found: Observation, *, is_of_means: bool) -> Observation:
    """With its effect, evidence and option, and the start of its message."""
    views = checked, *checked.checkup.sound
    # The headline is quoted, unless it says otherwise than the comparison with the plain means.
    is_of_means &= checked.explained > NOTHING
    explained = {view.name: view.beyond_means if is_of_means else view.explained for view in views}
    evidence = Evidence.of_values("Explained", explained, "view").as_fractions()
    baseline = " beyond its feature means" if is_of_means else ""
    seen = f"The model explains {evidence.text()} of view {checked.name!r}{baseline}{found.seen}."
    error = checked.residuals.views.loc[checked.name, "centred_relative_error"]
    checkup = checked.checkup
    option = (
        checkup.option(checked.name, nmf=("specific_rank", MORE_FACTORS)) if len(checkup.views) > 1 else ""
    )
    words = {"option": option or checkup.rank_option(MORE_FACTORS)}
    return replace(found, effect=error, seen=seen, words=words, evidence=evidence)


def _misses_a_pattern(checked: CheckedView) -> bool:
    return bool(checked.clear_patterns.singular.size) and checked.leaves_a_pattern


def _is_worse_than_means(checked: CheckedView) -> bool:
    """The means are fitted to these very samples, so among few of them they can beat the true model."""
    if not _against_means(checked) < WORSE_THAN_MEANS:
        return False
    is_steady = checked.view.family.is_quadratic and checked.summary.lowest != 0
    if _most_features_fit(checked) or (is_steady and _against_means(checked) < FAR_WORSE):
        return True
    subsample = checked.to_draw()
    family, eta = subsample.predictor.family, subsample.predictor.eta()

    def loss_over_that_of_means(values: Array) -> float:
        means = family.link(ratio(np.nansum(values, axis=0), subsample.observed.sum(axis=0)))
        own, of_means = (family.divergence(values, np.broadcast_to(at, values.shape)) for at in (eta, means))
        return float(np.log1p(ratio(np.nansum(own), np.nansum(of_means))))

    return bool(against_draws(loss_over_that_of_means, subsample, checked.rng()).is_beyond)
