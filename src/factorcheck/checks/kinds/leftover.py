"""Patterns that remain in the residuals of any group of features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from factorcheck.checks.checkup import EXACT, CheckedView, Checkup
from factorcheck.checks.finding import Evidence, Observation, Verdict, as_names, level_of, too_few
from factorcheck.checks.kind import Kind, all_views, inexact_fit, of_panel
from factorcheck.checks.robust import worst_first
from factorcheck.core.errors import listing
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.linalg.svd import orthonormal
from factorcheck.results.followed import variance_held
from factorcheck.results.residuals.spectrum import leading_components, surely_above

#: With fewer, the fit absorbs whatever pattern there was.
LEAST_SAMPLES, LEAST_FEATURES = 20, 12
#: Real data always leave something. It matters from this part of what a kept factor explains on average,
RIVALS = 1 / 3
#: or where a covariate holds this much of it. From the second figure, the covariate is named.
FOLLOWS_CLOSELY, FOLLOWS = 0.4, 0.1
#: Either way it must be this multiple of chance, and as large as the whole residual of so many features.
ABOVE_CHANCE, LEAST_IN_FEATURES = 1.12, 2.5
#: Below this part it is not worth a note. Above, it is a missing factor if it stands alone, as real leftovers
#: do not: the next pattern is within chance, or this many times smaller.
TRIFLE, ALONE = 0.1, 1.5
#: After a warning of these kinds, leftover structure is only a note.
_EXPLAINING = "mean_variance", "weak_sharing", "sample_pattern", "novel_samples"
MOST_NAMED, MORE_FACTORS = 100, 2


class Leftover(NamedTuple):
    """The strongest residual component of some views that better scores could not remove."""

    #: What it would explain of its views beyond chance, and what a factor that was kept does on average.
    share: float
    kept_share: float
    #: The metadata column that it follows most closely, and how much of it that holds.
    covariate: str
    held: float
    #: What it holds of the noise-scaled residuals.
    fraction: float
    views: tuple[str, ...]
    features: tuple[str, ...]
    samples: tuple[str, ...]
    is_serious: bool


SAMPLES_PER_FACTOR = 2  # With fewer, the fit has used up most of the degrees of freedom;
SPARE_FEATURES = 5  # likewise with fewer features beyond the rank.
NAMED_WITHIN, VIEWS_WITHIN = 4, 5  # Features and samples, and views, so many times below the top go unnamed.
SPAN_ROWS = 200  # Enough rows to span a fitted matrix.
LIVE_LOADINGS = 0.005  # In residual variances for each feature: less was shrunk away.


@Kind(
    "Leftover structure",
    "Leftover structure",
    order=140,
    scope=all_views,
    chart="structure",
    runs_at=175,  # It leaves out the features that other findings name.
    needs=[lambda views: inexact_fit(*views)],
    remark=of_panel,
    advice={
        "rank": "A factor may be missing, or a batch uncorrected. Try a higher rank{higher}.",
        "spare": "The fit already has factors to spare, so more would not help. A batch, a nonlinear effect "
        "or the choice of loss may be the cause: look at those features.",
        "covariate": "If {covariate!r} is technical, give it a term of its own{known}. If it is biology, the "
        "factors miss part of it.",
        "explained": "It may follow from the warning about this view, so deal with that first.",
        "usual": "Real data always leave some pattern, and this one needs no action.",
    },
)
def residual_structure(views: Sequence[CheckedView]) -> Verdict:
    """One finding for all views, since a missing factor often shows in several."""
    views = [own for own in views if not own.is_exact]
    usable = [
        own
        for own in views
        if own.n_samples >= max(LEAST_SAMPLES, SAMPLES_PER_FACTOR * own.rank)
        and own.n_varying >= max(LEAST_FEATURES, own.rank + SPARE_FEATURES)
    ]
    if not usable:
        return too_few(LEAST_SAMPLES, f"samples, {LEAST_FEATURES} features, and well over the rank of each,")
    structure = usable[0].residuals.structure
    found = [_leftover(own.name, [own]) for own in usable]
    is_serious = any(own and own.is_serious for own in found)
    if len(views) == len(views[0].variance.study.views) > 1 and not is_serious:
        found.append(_leftover(list(structure.sample_vectors)[-1], views))
    ordered = sorted(filter(None, found), key=lambda own: (not own.is_serious, -own.share / own.kept_share))
    if not ordered:
        return None
    top = ordered[0]
    ordered = [own for own in ordered if own.is_serious == top.is_serious]
    names = tuple(dict.fromkeys(name for own in ordered for name in own.views))
    where = f"view {top.views[0]!r}" if len(top.views) == 1 else f"the views {listing(top.views)}"
    shares = {f"Leftover in {', '.join(own.views)}": own.share for own in reversed(ordered)}
    evidence = Evidence.of_values("Share of the view", dict(reversed(shares.items())), marked=len(shares))
    evidence = evidence.as_fractions().beside(top.kept_share, "An average factor")
    message = (
        f"Residuals move together in {where}: beyond chance, one pattern holds about {evidence.text()} of "
        f"the variation, and an average factor {evidence.text(top.kept_share)}. It is strongest in "
        f"{listing(top.features[:4])}"
    )
    message += f", and follows the covariate {top.covariate!r}." if top.held > FOLLOWS else "."
    if others := [name for name in names if name not in top.views]:
        message += f" The like holds in {listing(others)}."
    case, words = _advice(views[0].checkup, top)
    found_one = Observation(level_of(top.is_serious), top.fraction, message, names, top.samples, top.features)
    return replace(found_one, case=case, words=words, evidence=evidence)


def _advice(checkup: Checkup, top: Leftover) -> tuple[str, dict[str, object]]:
    model = checkup.model
    if not top.is_serious and any(set(own.views) & set(top.views) for own in checkup.warnings(*_EXPLAINING)):
        return "explained", {}
    if (
        top.is_serious
        and top.held > FOLLOWS_CLOSELY
        and _is_unmodelled(checkup, top.covariate, is_sizeable=True)
    ):
        tested = checkup.covariates[checkup.covariates["covariate"] == top.covariate]
        groups = (
            ("groups", top.covariate)
            if model.groups is None and (tested["statistic"] == "eta2").any()
            else None
        )
        known = checkup.option(factors=("covariates", [*model.covariate_columns, top.covariate]), nmf=groups)
        return "covariate", {"covariate": top.covariate, "known": known}
    asked = model.fit.settings.get("rank") if model.fit else None
    has_spare = isinstance(asked, int) and asked > len(model.factors)
    has_spare |= (checkup.variance.factors["role"] == "inactive").any()
    has_spare |= any(own.kind == "redundant_factors" for own in checkup.findings)
    case = "usual" if not top.is_serious else "spare" if has_spare else "rank"
    return case, {"higher": checkup.rank_option(MORE_FACTORS)}


def _leftover(label: str, views: Sequence[CheckedView]) -> Leftover | None:
    checkup, structure = views[0].checkup, views[0].residuals.structure
    left, right = structure.sample_vectors[label], structure.feature_vectors[label].to_numpy()
    if not right.size:
        return None
    table = structure.table.loc[label]
    edges = np.cumsum([len(own.view.features) for own in views])[:-1]
    blocks = np.split(right * table["singular_value"].to_numpy(), edges)
    patterns = np.concatenate([_unexplained(own, block) for own, block in zip(views, blocks, strict=True)])
    singular, weights, rotation = leading_components(patterns, 2)
    first = table.iloc[0]
    if not len(singular) or not singular[0] > first["chance"] * surely_above(len(left), len(patterns)):
        return None
    above_chance = float(singular[0] / first["chance"])
    fraction = float(first["variance_fraction"] * (singular[0] / first["singular_value"]) ** 2)
    shares = np.split(np.square(weights[:, 0]) * fraction * len(views), edges)
    carried = [
        share * np.count_nonzero(own.residual_sd > 0) for own, share in zip(views, shares, strict=True)
    ]
    by_feature = np.concatenate(carried)
    named = worst_first(by_feature, by_feature > np.sort(by_feature)[-3] / NAMED_WITHIN)[:MOST_NAMED]
    features = np.concatenate([own.view.features.astype(str) for own in views])[named]
    by_sample = np.square(left.to_numpy() @ rotation[:, 0])
    samples = left.index[worst_first(by_sample, by_sample > by_sample.max() / NAMED_WITHIN)[:MOST_NAMED]]
    by_view = np.array([share.sum() for share in shares])
    felt = worst_first(by_view, by_view > by_view.max() / VIEWS_WITHIN)
    share, kept = np.mean([_beside_factors(views[at], carried[at]) for at in felt], axis=0)
    share *= 1 - above_chance**-2
    component = str(np.abs(rotation[:, 0]).argmax() + 1)
    covariate, held = checkup.followed("residual_component", component, label)
    is_alone = len(singular) == 1 or singular[1] < max(singular[0] / ALONE, first["chance"])
    # New samples also hold the error of the loadings, and are often too few to show the next pattern.
    is_serious = share > (TRIFLE if is_alone and not checkup.is_projected else RIVALS) * kept
    # In new samples some leftover always follows their annotation, and no term can be added for it.
    if held > FOLLOWS_CLOSELY and not checkup.is_projected:
        is_serious |= _is_unmodelled(checkup, covariate, share > TRIFLE * kept)
    # Among few features and many samples, even a trifle is above chance and a sizeable fraction.
    is_serious &= above_chance > ABOVE_CHANCE and by_feature.sum() > LEAST_IN_FEATURES
    is_serious &= not any(own.found(*_EXPLAINING) for own in views)
    if is_serious and not any(views[at].leaves_a_pattern for at in felt):
        return None
    is_telling = held > FOLLOWS and _is_unmodelled(checkup, covariate, is_sizeable=True)
    if not (is_serious or share > TRIFLE * kept or is_telling):
        return None
    named_all = as_names(views[at].name for at in felt), as_names(features), as_names(samples)
    return Leftover(share, kept, covariate, held, fraction, *named_all, bool(is_serious))


def _is_unmodelled(checkup: Checkup, covariate: str, is_sizeable: bool) -> bool:
    """Samples of one subject are always alike; and where factors follow cell types, finer ones are left."""
    table = checkup.covariates
    if (table["unit"] == covariate).any():
        return False
    of_factors = table[(table["tested"] == "factor") & (table["covariate"] == covariate)]
    return is_sizeable or not (variance_held(of_factors) > FOLLOWS_CLOSELY).any()


def _beside_factors(checked: CheckedView, carried: Array) -> tuple[float, float]:
    """The share of a pattern that has these parts of the features' losses, and of an average factor."""
    factors, explained = checked.variance.factors.loc[checked.name], float(np.clip(checked.explained, 0, 1))
    # The offset can take back what the factors explain, as it does in new samples.
    of_factors = max(np.nansum(factors["headline_share"]), EXACT)
    active = checked.rank if checked.view.parts else factors["active"].sum()
    losses = np.nan_to_num(checked.features["divergence"].to_numpy(), posinf=0.0)
    return (1 - explained) * float(ratio(carried @ losses, losses.sum())), of_factors / max(active, 1)


def _unexplained(checked: CheckedView, patterns: Array) -> Array:
    """Features x components, without what lies along the loadings or what other findings name.

    Errors in the scores show in every feature in proportion to its loadings. They are no missing factor, yet
    look like one wherever features differ in noise and the fit did not weigh them.
    """
    view = checked.view
    if view.parts:
        fit = np.nan_to_num(sum(part[:: len(part) // SPAN_ROWS + 1] for part in view.parts))
        scaled = np.nan_to_num(ratio(fit - fit.mean(axis=0), checked.residual_sd))
        loadings = leading_components(scaled, max(checked.rank, 1))[2]
    else:
        # Loadings that a prior has shrunk to nothing carry no error, and often point along what was missed.
        energy = np.square(checked.scaled_loadings).mean(axis=0) * view.scores.var(axis=0)
        loadings = checked.scaled_loadings[:, energy > LIVE_LOADINGS]
    kept = ~checked.columns_named("ordered_region", "feature_misfit")[:, None]
    basis, patterns = orthonormal(loadings * kept), patterns * kept
    return np.asarray(patterns - basis @ (basis.T @ patterns))
