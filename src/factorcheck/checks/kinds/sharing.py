"""Whether the views have anything in common, and whether they agree about the shared factors."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from factorcheck.checks.chance import DRAWN_CELLS, NOTE_RATE, chance_of, critical_value
from factorcheck.checks.checkup import DRAWN_COLUMNS, DRAWN_ROWS, CheckedView, Checkup
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, as_names, level_of
from factorcheck.checks.kind import Kind, all_views, of_excerpt
from factorcheck.checks.kinds.pairing import row_order
from factorcheck.checks.kinds.signal import is_large_enough
from factorcheck.core.errors import listing
from factorcheck.core.numerics import centre_within, unit_columns
from factorcheck.core.types import Array
from factorcheck.linalg.svd import orthonormal
from factorcheck.matrix.base import InMemory
from factorcheck.results.variance.agreement import scores_from_view
from factorcheck.results.variance.result import Variance
from factorcheck.study.draws import Draws

#: With fewer samples in common, a real link between two views can go unseen.
LEAST_COMMON = 50
#: Views disagree about a factor below this correlation, if their draws agree far more.
DISAGREEMENT = 0.5
#: A joint fit to unrelated views makes them agree somewhat, but not this much; more if both are wide.
AGREEMENT, WIDE_AGREEMENT = 0.7, 0.9
LEAST_LINKED = LEAST_COMMON // 3  # A strong link shows in this many samples,
LEAST_COMPARED = LEAST_COMMON // 2  # and a disagreement in this many.
SAMPLES_PER_COMPONENT = 5  # With fewer, any two sets of components correlate.
LINK_TESTS = 50  # Counted as so many tests: both statistics have long tails, and views come in many pairs.
WELL_ESTIMATED = 1.25  # Times the noise edge: nearer to it, a component is mostly noise.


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
    """Whether the first canonical correlation, or the RV coefficient, is beyond that of shuffled rows."""
    bases = orthonormal(left), orthonormal(right)
    if not (bases[0].size and bases[1].size):
        return False

    def statistics(order: Array) -> list[float]:
        canonical = np.linalg.svd(bases[0].T @ bases[1][order], compute_uv=False)[0]
        return [canonical, np.cbrt(np.square(left.T @ right[order]).sum())]

    observed = statistics(np.arange(len(left)))
    chance = chance_of(observed, lambda: statistics(rng.permutation(len(left))), right.size, LINK_TESTS)
    return bool(chance.is_beyond.any())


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


ALMOST = 0.999  # Keeps Fisher's transform of a correlation finite.
OF_ATTAINABLE = 0.5  # Of the agreement in the model's own draws.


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
        "between them; try factors that are specific to each view{option}.",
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
    compared = {own.name: own for own in views if own.n_samples >= LEAST_COMPARED}
    table = _agreement(variance, compared, "shared")
    best = table.sort_values("correlation").groupby("factor").tail(1)
    poor = best[best["correlation"] < DISAGREEMENT]
    is_poor = pd.Series(False, poor.index)
    for (view, other), own in poor.groupby(["view", "other"]):
        is_poor[own.index] = _agree_less_than_draws(compared[str(view)], compared[str(other)], own["factor"])
    poor = poor[is_poor]
    factors = as_names(poor["factor"])
    if linked and not any(linked.values()) and not _agreeing(variance):
        names = tuple(dict.fromkeys(name for pair in linked for name in pair))
        shared = f"{listing(factors)} only look shared"
        outcome = shared if factors else "a joint model adds nothing to separate ones"
        message = (
            f"The views {listing(names)} each have clear patterns, but these are related no more than in "
            f"shuffled samples, so {outcome}."
        )
        evidence = _agreement_evidence(best.iloc[::-1], len(best)) if len(best) else None
        effect = best["correlation"].max()
        return Observation(
            "warning", effect, message, names, factors=factors, case="unrelated", evidence=evidence
        )
    if poor.empty:
        return None if linked or len(table) else Unable("Too few samples or patterns to tell.", "low power")
    is_general = len(poor) == len(best) > 1 and poor["n_samples"].min() >= LEAST_COMMON
    evidence = _agreement_evidence(pd.concat([poor.iloc[::-1], best.drop(poor.index)]), len(poor))
    message = (
        f"The views disagree about {listing(factors)}, called shared: scores estimated from each view alone "
        f"correlate by {evidence.text()} at most."
    )
    names = as_names(pd.unique(poor[["view", "other"]].to_numpy().ravel()))
    level, effect = level_of(model.shared is not None or is_general), poor["correlation"].min()
    words = {"option": views[0].checkup.option(nmf=("specific_rank", len(poor)))}
    return Observation(
        level, effect, message, names, factors=factors, case="disagree", words=words, evidence=evidence
    )


def _agreement_evidence(table: pd.DataFrame, marked: int) -> Evidence:
    measure = "Correlation of the scores from two views"
    return Evidence.of_named(measure, "factor", table["factor"], table["correlation"], range(marked))


def _agreement(variance: Variance, views: Collection[str], role: str) -> pd.DataFrame:
    """The rows of `Variance.agreement` for shared factors where both views use them, or for specific ones."""
    table = variance.agreement.reset_index().dropna()
    roles = variance.factors["role"].groupby(level="factor").first()
    is_wanted = (table["active_in_both"] == (role == "shared")) & (table["factor"].map(roles) == role)
    return table[is_wanted & table["view"].isin(list(views)) & table["other"].isin(list(views))]


def _agree_less_than_draws(one: CheckedView, other: CheckedView, names: pd.Series) -> Array:
    """Noisy views agree little even about a factor that they truly share."""
    study, source, rng = one.variance.study, one.residuals.source, one.rng()
    factors, common = study.factors.get_indexer(names), study.common_rows(one.view, other.view)
    kept = np.searchsorted(common[0], source.rows(one.view, DRAWN_ROWS, common[0]))
    sides = []
    for checked, rows in zip((one, other), (own[kept] for own in common), strict=True):
        telling = np.argsort(-np.abs(checked.scaled_loadings[:, factors]).max(axis=1))
        subsample = source.take(checked.view, np.sort(rows), np.sort(telling[:DRAWN_COLUMNS]))
        sides.append((subsample, Draws(subsample), rows.argsort().argsort()))

    def disagreement(*values: Array) -> Array:
        units = []
        for (subsample, _, order), own in zip(sides, values, strict=True):
            view = replace(subsample.view.select(subsample.rows, subsample.columns), matrix=InMemory(own))
            units.append(unit_columns(scores_from_view(view, order)[:, factors], view.groups[order]))
        return np.asarray(-np.arctanh(ALMOST * np.nan_to_num(units[0] * units[1]).sum(axis=0)))

    observed = disagreement(*(subsample.data for subsample, _, _ in sides))
    chance = chance_of(
        observed, lambda: disagreement(*(draws.draw(rng) for _, draws, _ in sides)), DRAWN_CELLS, len(factors)
    )
    return np.asarray(chance.is_beyond & (np.tanh(-observed) < OF_ATTAINABLE * np.tanh(-chance.centre)))


#: The correlation, in held-out samples, from which a view is said to predict a factor.
PREDICTS = 0.5


@Kind(
    "Hidden sharing",
    "Specific factor that another view predicts",
    order=185,
    scope=all_views,
    chart="agreement",
    advice="Such a factor is a small part of that view, but it does link the two. Do not read it as absent "
    "there.",
)
def hidden_sharing(views: Sequence[CheckedView]) -> Verdict:
    """The correlation is that of left-out samples, so chance leaves it about 0, to one over the root of n."""
    if len(views) < 2 or not views[0].checkup.model.has_common_scores:
        return Unable("It needs two sound views or more, with the same scores.")
    variance = views[0].variance
    table = _agreement(variance, [own.name for own in views], "specific")
    active = variance.factors["active"]
    at_home = [
        np.array([active[pair] for pair in zip(table[side], table["factor"], strict=True)], bool)
        for side in ("view", "other")
    ]
    table = table.assign(weak=table["other"].where(at_home[0], table["view"]))[at_home[0] != at_home[1]]
    needed = np.maximum(PREDICTS, critical_value(len(table), NOTE_RATE) / np.sqrt(table["n_samples"]))
    table = table[table["correlation"] > needed].sort_values("correlation", ascending=False)
    if table.empty:
        return None
    table = table.drop_duplicates("factor")
    first, evidence = table.iloc[0], _agreement_evidence(table, len(table))
    message = (
        f"{first['factor']!r} is called specific, yet view {first['weak']!r} predicts its scores in left-out "
        f"samples, with a correlation of {evidence.text()}."
    )
    if len(table) > 1:
        message += f" The like holds for {listing(table['factor'][1:])}."
    names = pd.unique(table["weak"])
    return Observation(
        "note", first["correlation"], message, names, factors=table["factor"], evidence=evidence
    )
