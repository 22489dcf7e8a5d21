"""Patterns that remain in the residuals: along ordered features, or in any group of features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.finding import Observation, Unable, Verdict, as_names, level_of, too_few
from factorcheck.checks.kind import Kind, all_views, each_view, inexact_fit, of_panel
from factorcheck.checks.robust import worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.text import number, percent
from factorcheck.core.types import Array
from factorcheck.linalg.svd import orthonormal
from factorcheck.results.residuals.spectrum import leading_components, surely_above

#: With fewer, the fit absorbs whatever pattern there was.
LEAST_SAMPLES, LEAST_FEATURES = 20, 12
#: A region gets a warning from this multiple of the typical energy.
STRONG_REGION = 2.0
#: A pattern that is spread over all features does not give one stretch this score.
SURE_REGION = 10.0
#: The autocorrelation from which neighbours are said to agree everywhere.
SMOOTH = 0.3
#: Fewer adjacent features than this, shifted in all samples alike, are biased features and no region.
LEAST_SHIFTED = 10
#: A component gets a warning from this multiple of chance, if it holds this much of the scaled residuals
ABOVE_CHANCE, SERIOUS_FRACTION = 1.12, 0.015
#: or this much of the residual of each of so many features.
CARRIED, LEAST_CARRIERS = 0.25, 10
#: In either case it must hold as much as the whole residual of this many features.
LEAST_IN_FEATURES = 2.5
MOST_NAMED = 100
MOSTLY_BIAS = 0.7  # Of a stretch's excess energy: with more from bias, it is a shift.
SWAPPED = 0.3  # A swap explains a stretch if it names this fraction of its samples.
LOCAL = 5  # A stretch is local below one feature in this many.
HOLDS_PATTERN = 0.4  # With this much of a component inside, the pattern is the stretch's own.
STRONG_REPEAT = 0.2  # A smaller excess of autocorrelation changes little.
REPEAT_ERRORS = 4  # Times the scatter of the lags, of which many are tried.


@Kind(
    "Ordered regions",
    "Region of ordered features",
    order=130,
    scope=each_view,
    chart="track",
    needs=[inexact_fit],
    remark=of_panel,
    marks="stretches",
    advice={
        "region": "The factors miss something local, real or technical. See `residuals.along`, and try more "
        "factors.",
        "repeat": "A plate or array layout, or a periodic signal, can do that. See `residuals.along`.",
        "smooth": "The view holds less independent information than its number of features suggests. See "
        "`residuals.along`.",
    },
)
def ordered_region(checked: CheckedView) -> Verdict:
    """The stretches and repeats that `Residuals.along` finds."""
    if checked.name not in checked.checkup.positions:
        return Unable("No `positions` were given for this view.")
    if checked.n_samples < LEAST_SAMPLES or len(checked.view.features) < LEAST_FEATURES:
        return Unable(f"It needs {LEAST_SAMPLES} samples and {LEAST_FEATURES} features.")
    along = checked.residuals.along(checked.name, checked.checkup.positions[checked.name])
    regions = along.regions
    shifted = regions["n_features"] * regions["bias"] ** 2 > MOSTLY_BIAS * (regions["strength"] - 1)
    regions = regions[~shifted | (regions["n_features"] >= LEAST_SHIFTED)]
    swapped = checked.sample_names(checked.rows_named("sample_swap"))
    is_swapped = [np.isin(as_names(own), swapped).mean() > SWAPPED for own in regions["samples"]]
    regions = regions[~_are_part_of_a_pattern(checked, regions) & np.logical_not(is_swapped)]
    # A fit can absorb much of a region. What is left is still serious if it makes a clear pattern.
    held = (_members(checked, regions) @ np.square(checked.clear_patterns.features)).max(axis=1, initial=0)
    is_local = regions["n_features"] < len(checked.view.features) / LOCAL
    strong = regions[(regions["strength"] > STRONG_REGION) | (is_local & (held > HOLDS_PATTERN))]
    if len(regions):
        shown = strong if len(strong) else regions
        top = shown.iloc[0]
        chromosome = f"chromosome {top['chromosome']}, " if top["chromosome"] else ""
        message = (
            f"In view {checked.name!r}, the residuals of neighbouring features move together in "
            f"{counted(len(shown), 'stretch', 'stretches')}. The clearest has {top['n_features']} features, "
            f"from {str(top['first_feature'])!r} to {str(top['last_feature'])!r} "
            f"({chromosome}{top['start']:,.12g} to {top['end']:,.12g}), has {number(top['strength'])} times "
            f"the usual energy, and is strongest in the samples {listing(top['samples'], 3)}."
        )
        features = [name for own in shown["features"] for name in own]
        level, effect = level_of(len(strong)), top["strength"]
        return Observation(level, effect, message, samples=top["samples"], features=features, case="region")
    if len(along.repeats):
        lag, excess = along.repeats["excess"].idxmax(), along.repeats["excess"].max()
        message = (
            f"In view {checked.name!r}, residuals repeat every {lag} features: their autocorrelation there "
            f"is {excess:.2f} above that of the lags around it."
        )
        # Any leftover factor gives the lags a scatter of about one over the root of the number of features.
        level = level_of(excess > max(STRONG_REPEAT, REPEAT_ERRORS / np.sqrt(len(along.track))))
        return Observation(level, excess, message, case="repeat")
    if (smoothness := along.autocorrelation["autocorrelation"].get(1, 0.0)) > SMOOTH:
        message = (
            f"In view {checked.name!r}, the residuals of neighbouring features agree all along the order "
            f"(autocorrelation {smoothness:.2f}), and no stretch stands out from that."
        )
        return Observation("note", smoothness, message, case="smooth")
    return None


def _members(checked: CheckedView, regions: pd.DataFrame) -> Array:
    """Regions x features: 1 where the feature lies in the region."""
    features = checked.view.features
    inside = [features.isin(own) for own in regions["features"]]
    return np.array(inside, dtype=float).reshape(-1, len(features))


def _are_part_of_a_pattern(checked: CheckedView, regions: pd.DataFrame) -> Array:
    """Whether most of each region's energy is leftover structure that lies mainly outside the regions."""
    patterns = checked.clear_patterns
    inside = _members(checked, regions)
    is_broad = inside.max(axis=0, initial=0) @ np.square(patterns.features) < HOLDS_PATTERN
    energy = np.square(inside @ patterns.features * patterns.singular) @ is_broad
    entries = inside @ checked.summary.overall.count * len(checked.panel.rows) / checked.n_samples
    is_mostly = energy / entries > (regions["strength"].to_numpy() - 1) / 2
    return np.asarray(is_mostly & (regions["score"].to_numpy() < SURE_REGION))


class Leftover(NamedTuple):
    """The strongest residual component of some views that better scores could not remove."""

    #: Its name and number in `Residuals.structure`.
    label: str
    component: int
    above_chance: float
    #: What it holds of the noise-scaled residuals, and of the views' variance.
    fraction: float
    of_variance: float
    views: tuple[str, ...]
    features: tuple[str, ...]
    samples: tuple[str, ...]
    is_serious: bool


SAMPLES_PER_FACTOR = 2  # With fewer, the fit has used up most of the degrees of freedom;
SPARE_FEATURES = 5  # likewise with fewer features beyond the rank.
NAMED_WITHIN, VIEWS_WITHIN = 4, 5  # Features and samples, and views, so many times below the top go unnamed.
SPAN_ROWS = 200  # Enough rows to span a fitted matrix.
LIVE_LOADINGS = 0.005  # In residual variances for each feature: less was shrunk away.
FOLLOWS_Q, FOLLOWS = 0.01, 0.1  # A covariate is named if it is this sure, and holds this much of a component.


@Kind(
    "Leftover structure",
    "Leftover structure",
    order=140,
    scope=all_views,
    chart="structure",
    runs_at=175,  # It leaves out the features that other findings name.
    needs=[lambda views: inexact_fit(*views)],
    remark=of_panel,
    advice="A factor may be missing, or a batch uncorrected. Try a higher rank; the nearest component in "
    "`residuals.structure` is number {component}.",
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
    ordered = sorted(filter(None, found), key=lambda own: (not own.is_serious, -own.fraction))
    if not ordered:
        return None
    top = ordered[0]
    ordered = [own for own in ordered if own.is_serious == top.is_serious]
    names = tuple(dict.fromkeys(name for own in ordered for name in own.views))
    others = [f"{own.label!r} ({percent(own.fraction)})" for own in ordered[1:] if len(own.views) == 1]
    where = f"view {top.views[0]!r}" if len(top.views) == 1 else f"the views {listing(top.views)}"
    message = (
        f"Residuals move together in {where}: one pattern holds {percent(top.fraction)} of the noise-scaled "
        f"residuals and about {percent(top.of_variance)} of the variance, at {number(top.above_chance)} "
        "times the chance level. It is strongest in "
        f"{listing(top.features[:4])}{_followed(top, views[0].checkup.covariates)}."
    )
    if others:
        message += f" There is leftover structure in {', '.join(others)} too."
    level, words = level_of(top.is_serious), {"component": top.component}
    return Observation(level, top.fraction, message, names, top.samples, top.features, words=words)


def _leftover(label: str, views: Sequence[CheckedView]) -> Leftover | None:
    structure = views[0].residuals.structure
    left, right = structure.sample_vectors[label], structure.feature_vectors[label].to_numpy()
    if not right.size:
        return None
    table = structure.table.loc[label]
    edges = np.cumsum([len(own.view.features) for own in views])[:-1]
    blocks = np.split(right * table["singular_value"].to_numpy(), edges)
    patterns = np.concatenate([_unexplained(own, block) for own, block in zip(views, blocks, strict=True)])
    singular, weights, rotation = leading_components(patterns, 1)
    first = table.iloc[0]
    if not len(singular) or not singular[0] > first["chance"] * surely_above(len(left), len(patterns)):
        return None
    above_chance = float(singular[0] / first["chance"])
    fraction = float(first["variance_fraction"] * (singular[0] / first["singular_value"]) ** 2)
    shares = np.split(np.square(weights[:, 0]) * fraction * len(views), edges)
    carried, of_variance = [], []
    for own, share in zip(views, shares, strict=True):
        carried.append(share * np.count_nonzero(own.residual_sd > 0))
        errors = np.nan_to_num(own.residual_sd**2 * own.summary.overall.count)
        of_variance.append(carried[-1] @ errors / own.totals["total_ss"])
    by_feature = np.concatenate(carried)
    named = worst_first(by_feature, by_feature > np.sort(by_feature)[-3] / NAMED_WITHIN)[:MOST_NAMED]
    features = np.concatenate([own.view.features.astype(str) for own in views])[named]
    by_sample = np.square(left.to_numpy() @ rotation[:, 0])
    samples = left.index[worst_first(by_sample, by_sample > by_sample.max() / NAMED_WITHIN)[:MOST_NAMED]]
    by_view = np.array([share.sum() for share in shares])
    is_large = fraction > SERIOUS_FRACTION or (by_feature > CARRIED).sum() >= LEAST_CARRIERS
    # Among few features and many samples, even a trifle is above chance and a sizeable fraction.
    is_large &= by_feature.sum() > LEAST_IN_FEATURES
    is_explained = any(own.found("mean_variance", "weak_sharing") for own in views)
    return Leftover(
        label,
        int(np.abs(rotation[:, 0]).argmax()) + 1,
        above_chance,
        fraction,
        float(np.mean(of_variance)),
        as_names(views[at].name for at in worst_first(by_view, by_view > by_view.max() / VIEWS_WITHIN)),
        as_names(features),
        as_names(samples),
        bool(above_chance > ABOVE_CHANCE and is_large and not is_explained),
    )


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


def _followed(leftover: Leftover, covariates: pd.DataFrame) -> str:
    """The covariate that the component follows most closely, as the end of a sentence."""
    own = covariates[(covariates["tested"] == "residual_component") & (covariates["view"] == leftover.label)]
    own = own[own["name"] == str(leftover.component)]
    held = own["effect"].where(own["statistic"] == "eta2", own["effect"] ** 2)[own["q"] < FOLLOWS_Q]
    if not (held > FOLLOWS).any():
        return ", and follows no covariate closely" if (own["source"] == "metadata").any() else ""
    best = own.loc[held.idxmax()]
    measure = "eta²" if best["statistic"] == "eta2" else "Spearman's rho"
    return f", and follows the covariate {best['covariate']!r} ({measure} {best['effect']:.2f})"
