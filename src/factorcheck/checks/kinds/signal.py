"""Whether the model explains more than noise would allow, overall and in each view."""

from collections.abc import Sequence

import numpy as np

from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.excerpt import column_products
from factorcheck.checks.finding import Observation, Unable, Verdict, level_of
from factorcheck.checks.kind import Kind, all_views, each_view, enough_samples, of_excerpt
from factorcheck.core.errors import counted
from factorcheck.core.numerics import ratio
from factorcheck.core.text import percent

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


@Kind(
    "Signal above noise",
    "Little more than noise",
    order=60,
    scope=all_views,
    chart="explained",
    remark=of_excerpt,
    is_root_cause=True,
    advice="Do not interpret the factors. Check the preprocessing, and whether choose_rank finds any rank "
    "that predicts held-out entries.",
)
def noise_fit(views: Sequence[CheckedView]) -> Verdict:
    """No view has features that vary together, so there was nothing for factors to find."""
    if not any(map(is_large_enough, views)):
        return Unable(f"It needs {LEAST_SAMPLES} samples and {LEAST_FEATURES} features that vary.")
    for checked in views:
        if is_large_enough(checked) and checked.own_components.size:
            return None
        # An excerpt can miss a pattern that few features share; the whole view's fit cannot.
        if of_excerpt(checked) and checked.explained > ABOVE_NOISE * noise_level(checked):
            return None
    explained = float(np.mean([checked.explained for checked in views]))
    noise = float(np.mean([noise_level(checked) for checked in views]))
    factors, rank = views[0].variance.study.factors, max(own.rank for own in views)
    message = (
        "The features vary together no more than independent noise does. The model explains "
        f"{percent(explained)} of a view on average, and {counted(rank, 'factor')} could explain up to "
        f"about {percent(noise)} of noise."
    )
    return Observation("warning", explained, message, [own.name for own in views], factors=factors)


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
NOTHING = 0.002  # Too little for a view with patterns of its own.


@Kind(
    "Error by view",
    "Poorly fitted view",
    order=80,
    scope=each_view,
    chart="explained",
    needs=[enough_samples(LEAST_SAMPLES)],
    is_root_cause=True,
    advice={
        "missed": "The view has patterns of its own that the factors miss. Give it more weight or more "
        "factors, and check that its loadings and features are the right ones.",
        "noise": "Its features hardly vary together, so it may be mostly noise. Check its preprocessing, "
        "and do not interpret its loadings.",
    },
)
def view_error(checked: CheckedView) -> Verdict:
    """The model leaves one view unexplained while it fits another, or fits it worse than its means do."""
    others = [own for own in checked.checkup.sound if own is not checked and own.n_samples >= LEAST_SAMPLES]
    best = max(others, key=beyond_chance, default=None)
    own, reference = beyond_chance(checked), 0.0 if best is None else beyond_chance(best)
    # Counts and 0/1 data are noisy even when their means are known exactly.
    allowance = 1.0 if best is None or checked.view.family == best.view.family else OTHER_LOSS
    if best is not None and reference > REAL_FIT and own < WEAK * allowance * reference:
        is_serious = own < POOR * allowance * reference
        comparison = f", against {percent(best.explained)} of view {best.name!r}"
    elif checked.explained < WORSE_THAN_MEANS or (
        checked.explained < NOTHING and checked.own_components.size
    ):
        is_serious, comparison = True, ", which is no better than the feature means"
    else:
        return None
    # A few features can hold most of a view's variance, and unrelated views compete for the factors.
    typical = checked.features["r2"].median() - checked.rank / checked.n_samples
    is_serious &= not typical > max(POOR * reference, REAL_FIT) and not checked.found("weak_sharing")
    case = "missed" if checked.own_components.size else "noise"
    message = f"The model explains {percent(checked.explained)} of view {checked.name!r}{comparison}."
    error = checked.residuals.views.loc[checked.name, "centred_relative_error"]
    return Observation(level_of(is_serious), error, message, case=case)
