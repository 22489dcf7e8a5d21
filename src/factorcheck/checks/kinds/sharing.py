"""Whether the views have anything in common, and whether they agree about the shared factors."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from factorcheck.checks.checkup import CheckedView, Checkup
from factorcheck.checks.finding import Observation, Unable, Verdict, as_names, level_of
from factorcheck.checks.kind import Kind, all_views, of_excerpt
from factorcheck.checks.kinds.pairing import row_order
from factorcheck.checks.kinds.signal import is_large_enough
from factorcheck.core.errors import listing
from factorcheck.core.numerics import centre_within, ratio
from factorcheck.core.types import Array
from factorcheck.linalg.svd import orthonormal
from factorcheck.results.variance.result import Variance

#: With fewer samples in common, a real link between two views can go unseen.
LEAST_COMMON = 50
PERMUTATIONS, BATCH = 400, 50
#: Views disagree about a factor below this correlation, if noise alone would allow twice as much.
DISAGREEMENT = 0.5
#: A joint fit to unrelated views makes them agree somewhat, but not this much; more if both are wide.
AGREEMENT, WIDE_AGREEMENT = 0.7, 0.9
LEAST_LINKED = LEAST_COMMON // 3  # A strong link shows in this many samples,
LEAST_COMPARED = LEAST_COMMON // 2  # and a disagreement in this many.
SAMPLES_PER_COMPONENT = 5  # With fewer, any two sets of components correlate.
WELL_ESTIMATED = 1.25  # Times the noise edge: nearer to it, a component is mostly noise.
AHEAD = 4  # SDs of the permutations, for the tail that they did not reach.
FAR_AHEAD = 10  # More permutations would change nothing.


def _links(checkup: Checkup) -> dict[tuple[str, str], bool]:
    """For the pairs of views that can be compared, whether their own principal components are related."""
    found = {}
    for first, second in combinations([own for own in checkup.sound if is_large_enough(own)], 2):
        if first.excerpt and second.excerpt and first.own_components.size and second.own_components.size:
            places = first.view.rows[first.excerpt.rows], second.view.rows[second.excerpt.rows]
            _, rows, other_rows = np.intersect1d(*places, return_indices=True)
            if len(rows) >= LEAST_LINKED:
                groups = first.view.groups[first.excerpt.rows[rows]]
                width = len(rows) // SAMPLES_PER_COMPONENT
                left = centre_within(first.own_components[rows, :width], groups)
                right = centre_within(second.own_components[other_rows, :width], groups)
                is_related = _are_related(left, right, first.rng())
                if is_related or (len(rows) >= LEAST_COMMON and _is_clear(first) and _is_clear(second)):
                    found[first.name, second.name] = is_related
    return found


def _is_clear(checked: CheckedView) -> bool:
    """Whether the view's first component is estimated well enough for a link to show."""
    observed = checked.excerpt.observed if checked.excerpt else np.ones((1, 1))
    noise = np.sqrt(observed.mean()) * np.sqrt(observed.shape).sum()
    return bool(np.linalg.norm(checked.own_components[:, 0]) > WELL_ESTIMATED * noise)


def _are_related(left: Array, right: Array, rng: np.random.Generator) -> bool:
    """Whether the first canonical correlation, or the RV coefficient, beats every permutation of the rows."""
    bases = orthonormal(left), orthonormal(right)
    if not (bases[0].size and bases[1].size):
        return False

    def statistics(orders: Array) -> Array:
        canonical = np.linalg.svd(bases[0].T @ bases[1][orders], compute_uv=False)[:, 0]
        return np.column_stack([canonical, np.square(left.T @ right[orders]).sum(axis=(1, 2))])

    in_place = np.arange(len(left))
    observed = statistics(in_place[None])[0]
    is_ahead = np.ones(2, dtype=bool)
    for _ in range(PERMUTATIONS // BATCH):
        null = statistics(rng.permuted(np.tile(in_place, (BATCH, 1)), axis=1))
        is_ahead &= observed > np.maximum(null.max(axis=0), null.mean(axis=0) + AHEAD * null.std(axis=0))
        if not is_ahead.any() or (observed > null.mean(axis=0) + FAR_AHEAD * null.std(axis=0)).any():
            break
    return bool(is_ahead.any())


def _agreeing(variance: Variance) -> set[str]:
    """The views that agree closely with another about some factor, whatever their own components say."""
    table = variance.agreement.reset_index()
    widths = np.minimum(*(table[side].map(variance.views["n_features"]) for side in ("view", "other")))
    needed = np.where(widths > table["n_samples"], WIDE_AGREEMENT, AGREEMENT)
    close = table[table["active_in_both"].astype(bool) & (table["correlation"] > needed)]
    return {*close["view"], *close["other"]}


@replace(
    row_order,
    runs_at=65,  # Once noise is ruled out.
    advice="Its rows may have been in another order than its ids when the model was fitted. Check how the "
    "table was labelled and joined, and refit.",
)
def stray_view(checked: CheckedView) -> Verdict:
    """One view is unrelated to several that are related to each other, as if shuffled before the fit."""
    model = checked.variance.study.model
    if not (model.has_common_scores or model.shared):
        return None
    linked = checked.checkup.once(_links)
    own = [is_related for pair, is_related in linked.items() if checked.name in pair]
    if len(own) < 2 or any(own) or not any(linked.values()) or checked.name in _agreeing(checked.variance):
        return None
    others = dict.fromkeys(name for pair, is_related in linked.items() if is_related for name in pair)
    message = (
        f"View {checked.name!r} has clear patterns, but none that follows the other views, although "
        f"{listing(others)} follow each other."
    )
    return Observation("warning", 1.0, message)


OF_ATTAINABLE = 0.5  # Leaves room for error in the estimate of what noise allows.
SHORTFALL_ERRORS = 3  # Standard errors by which a correlation must miss what noise allows.
NO_DIRECTION = 1e-6  # Loadings this weak beside the strongest estimate nothing.


@Kind(
    "Agreement between views",
    "Weak sharing",
    order=70,
    scope=all_views,
    chart="agreement",
    remark=of_excerpt,
    advice={
        "unrelated": "Check that the rows of each table belong to its ids; if they do, analyse the views "
        "separately.",
        "disagree": "Such a factor blends patterns that belong to different views. Do not read it as a link "
        "between them; see `variance.agreement`, and try view-specific factors.",
    },
)
def weak_sharing(views: Sequence[CheckedView]) -> Verdict:
    """The views are unrelated, or place the samples differently along factors that are called shared."""
    if len(views) < 2:
        return Unable("It needs two sound views or more.")
    variance = views[0].variance
    model = variance.study.model
    if model.shared == [] or (model.shared is None and not model.has_common_scores):
        return Unable("The model claims no shared factor.")
    linked = views[0].checkup.once(_links)
    table = _shared_agreement(variance, {own.name: own for own in views if own.n_samples >= LEAST_COMPARED})
    best = table.sort_values("correlation").groupby("factor").tail(1)
    poor = best[best["correlation"] < np.minimum(DISAGREEMENT, OF_ATTAINABLE * best["attainable"])]
    poor = poor[poor["attainable"] - poor["correlation"] > SHORTFALL_ERRORS / np.sqrt(poor["n_samples"])]
    factors = as_names(poor["factor"])
    if linked and not any(linked.values()) and not _agreeing(variance):
        names = tuple(dict.fromkeys(name for pair in linked for name in pair))
        shared = f"{listing(factors)} only look shared"
        outcome = shared if factors else "a joint model adds nothing to separate ones"
        message = (
            f"The views {listing(names)} each have clear patterns, but these are related no more than in "
            f"shuffled samples, so {outcome}."
        )
        effect = best["correlation"].max()
        return Observation("warning", effect, message, names, factors=factors, case="unrelated")
    if poor.empty:
        return None if linked or len(table) else Unable("Too few samples or patterns to tell.", "low power")
    is_general = len(poor) == len(best) > 1 and poor["n_samples"].min() >= LEAST_COMMON
    message = (
        f"The views disagree about {listing(factors)}, called shared: scores estimated from each view alone "
        f"correlate by {poor['correlation'].max():z.2f} at most."
    )
    names = as_names(pd.unique(poor[["view", "other"]].to_numpy().ravel()))
    level, effect = level_of(model.shared is not None or is_general), poor["correlation"].min()
    return Observation(level, effect, message, names, factors=factors, case="disagree")


def _shared_agreement(variance: Variance, views: dict[str, CheckedView]) -> pd.DataFrame:
    """The agreement about shared factors, beside what is `attainable` given each view's noise."""
    table = variance.agreement.reset_index().dropna()
    roles = variance.factors["role"].groupby(level="factor").first()
    is_shared = table["active_in_both"].astype(bool) & (table["factor"].map(roles) == "shared")
    table = table[is_shared & table["view"].isin(list(views)) & table["other"].isin(list(views))]
    compared = {*table["view"], *table["other"]}
    reliability = {name: pd.Series(_reliability(views[name]), variance.study.factors) for name in compared}
    attainable = [
        np.sqrt(reliability[view][factor] * reliability[other][factor])
        for factor, view, other in table[["factor", "view", "other"]].itertuples(index=False)
    ]
    return table.assign(attainable=np.array(attainable, dtype=float))


def _reliability(checked: CheckedView) -> Array:
    """For each factor, the fraction of the variance of its one-view estimate that is not noise."""
    sd = np.nan_to_num(checked.residual_sd)[:, None]
    if not checked.view.family.is_quadratic:
        sd = np.ones_like(sd)
    loadings = checked.scaled_loadings * sd * checked.view.scores.std(axis=0)
    errors = np.square(np.linalg.pinv(loadings, rcond=NO_DIRECTION) * sd.T).sum(axis=1)
    # Loadings fitted to noise promise a signal that is not there.
    errors += ratio(np.square(sd).sum() / checked.n_samples, np.square(loadings).sum(axis=0))
    return np.asarray(1 / (1 + errors))
