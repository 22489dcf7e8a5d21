"""Whether the model explains more than noise would allow, overall and in each view."""

from collections.abc import Sequence

import numpy as np

from factorcheck.checks.evidence import Evidence, Unable, Verdict, as_names, too_few
from factorcheck.checks.excerpt import column_products
from factorcheck.checks.finding import Finding, level_of
from factorcheck.core.errors import counted
from factorcheck.core.numerics import ratio
from factorcheck.core.text import percent

LEAST_SAMPLES, LEAST_FEATURES = 20, 8
#: A view that is explained less than this, as a multiple of the best view, gets a warning; or a note.
POOR, WEAK = 0.15, 0.4


def is_large_enough(evidence: Evidence) -> bool:
    """Whether structure in the view could be told from noise."""
    return bool(
        evidence.n_samples >= LEAST_SAMPLES and np.count_nonzero(evidence.summary.total_ss) >= LEAST_FEATURES
    )


def noise_level(evidence: Evidence) -> float:
    """About the fraction of this view that a fit of its rank would explain if it were noise."""
    variances = np.sort(evidence.summary.total_ss)[::-1]
    spread_out = (evidence.n_samples**-0.5 + np.count_nonzero(variances) ** -0.5) ** 2
    return max(
        1 - (1 - min(spread_out, 1)) ** evidence.rank,
        float(variances[: evidence.rank].sum() / variances.sum()),
    )


def noise_fit(views: Sequence[Evidence]) -> Verdict:
    """No view has features that vary together, so there was nothing for factors to find."""
    if not any(map(is_large_enough, views)):
        return Unable(f"It needs {LEAST_SAMPLES} samples and {LEAST_FEATURES} features that vary.")
    for evidence in views:
        if is_large_enough(evidence) and evidence.own_components.size:
            return None
        # An excerpt can miss a pattern that few features share; the whole view's fit cannot.
        if evidence.excerpt and evidence.excerpt.remark and evidence.explained > 2 * noise_level(evidence):
            return None
    explained = float(np.mean([evidence.explained for evidence in views]))
    noise = float(np.mean([noise_level(evidence) for evidence in views]))
    factors = views[0].variance.study.factors
    message = (
        "The features vary together no more than independent noise does. The model explains "
        f"{percent(explained)} of a view on average, and "
        f"{counted(max(own.rank for own in views), 'factor')} could explain up to about {percent(noise)} of "
        "noise. Do not interpret the factors. Check the preprocessing, and whether choose_rank finds any "
        "rank that predicts held-out entries."
    )
    names = as_names(evidence.name for evidence in views)
    return Finding(
        "noise_fit", "warning", names, factors=as_names(factors), effect=explained, message=message
    )


def beyond_chance(evidence: Evidence) -> float:
    """The explained fraction, less what fitting the loadings to these same samples gains by chance."""
    excerpt = evidence.excerpt
    if excerpt is None or len(excerpt.rows) < evidence.n_samples or evidence.view.parts:
        return evidence.explained
    basis = evidence.score_basis(excerpt.rows)
    n, rank = basis.shape
    along = basis.T @ excerpt.residual
    left = np.nan_to_num(
        ratio(column_products(along, along), column_products(excerpt.residual, excerpt.residual))
    )
    # Fitted loadings leave the residuals orthogonal to the scores; given ones leave rank / n along them.
    used = np.clip(rank - np.median(left) * n, 0, n - 2)
    return float(1 - (1 - evidence.explained) * (n - 1) / (n - 1 - used))


def view_error(evidence: Evidence, views: Sequence[Evidence]) -> Verdict:
    """The model leaves one view unexplained while it fits another, or fits it worse than its means do."""
    if evidence.n_samples < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, "samples")
    others = [other for other in views if other is not evidence and other.n_samples >= LEAST_SAMPLES]
    best = max(others, key=beyond_chance, default=None)
    own, reference = beyond_chance(evidence), 0.0 if best is None else beyond_chance(best)
    # Counts and 0/1 data are noisy even when their means are known exactly.
    allowance = 1.0 if best is None or evidence.view.family == best.view.family else 0.4
    if best is not None and reference > 0.05 and own < WEAK * allowance * reference:
        is_serious = own < POOR * allowance * reference
        comparison = f", against {percent(best.explained)} of view {best.name!r}"
    elif evidence.explained < -0.05 or (evidence.explained < 0.002 and evidence.own_components.size):
        is_serious, comparison = True, ", which is no better than the feature means"
    else:
        return None
    # A few features can hold most of a view's variance, and unrelated views compete for the factors.
    typical = evidence.features["r2"].median() - evidence.rank / evidence.n_samples
    is_serious &= not typical > max(POOR * reference, 0.05) and not evidence.found("weak_sharing")
    cause = (
        "The view has patterns of its own that the factors miss. Give it more weight or more factors, and "
        "check that its loadings and features are the right ones."
        if evidence.own_components.size
        else "Its features hardly vary together, so it may be mostly noise. Check its preprocessing, and "
        "do not interpret its loadings."
    )
    message = (
        f"The model explains {percent(evidence.explained)} of view {evidence.name!r}{comparison}. {cause}"
    )
    error = evidence.residuals.views.loc[evidence.name, "centred_relative_error"]
    return evidence.finding("view_error", level_of(is_serious), error, message)
