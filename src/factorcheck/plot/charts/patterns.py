"""Charts of patterns that are left in the residuals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, ward
from scipy.spatial.distance import pdist
from scipy.special import ndtri

from factorcheck.core.errors import whole_number
from factorcheck.core.numerics import evenly_spaced, ratio
from factorcheck.core.types import Array
from factorcheck.plot import encodings as vl
from factorcheck.plot import forms
from factorcheck.plot.charts.errors import NO_RESIDUALS, correction
from factorcheck.plot.charts.sharing import pair_label
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sources import (
    MOST_VIEWS,
    cut_note,
    feature_names,
    in_turn,
    is_hidden,
    largest,
    named_in_findings,
    residual_title,
    residuals_in,
    rows_of,
    sentences,
)
from factorcheck.plot.style import SHARED, view_colours
from factorcheck.results.residuals import cosines
from factorcheck.results.residuals.panel import Panel
from factorcheck.results.residuals.result import Residuals
from factorcheck.study.aligned import AlignedView

MAP_FEATURES, MAP_SAMPLES = 24, 80
#: The features, and the samples, of findings that a heat map makes room for.
MAP_NAMED = 40
QUANTILE_CELLS = 100_000
#: The features among which strong pairs are sought.
PAIR_FEATURES = 1000
#: Residuals that lie in about this many samples, or fewer, make no pattern.
FEW_SAMPLES = 20
_FROM_SUBSAMPLE = "From a random {:,} of the samples."


@chart("residuals", per_view=True)
def by_fitted(result: Any, view: str, bins: int = 20) -> Figure:
    """The mean and spread of one view's residuals against the fitted value, and what its loss expects."""
    residuals = residuals_in(result)
    title = residual_title(residuals, view, "residual against fitted")
    binned = residuals.by_fitted(view, bins)
    if len(binned) < 2:
        return Figure(title, "The fitted values do not vary.")
    if not _has_residuals(residuals, view):
        return Figure(title, NO_RESIDUALS)
    shape = np.sqrt([_variance_at(residuals.study.view(view), fitted) for fitted in binned["fitted"]])
    expected = shape * pd.Series(ratio(binned["sd"], shape)).median()
    table = binned.assign(
        low=binned["mean"] - binned["sd"], high=binned["mean"] + binned["sd"], above=expected, below=-expected
    )
    table = table[["fitted", "count", "mean", "sd", "low", "high", "above", "below"]]
    low, middle, high = table["fitted"].quantile([0, 0.5, 1])
    log = bool(low >= 0 and 1e-5 * high < middle < high / 8)
    if log:
        table = table[table["fitted"] > 1e-5 * high]
    x = vl.number("fitted", "fitted value", vl.extent(table["fitted"], log=log), log)
    y = vl.number("mean", "residual (mean ± SD)", vl.extent(table[["low", "high", "above", "below"]]))
    y = vl.signed_root(y) if log else y
    colour = view_colours(residuals.study)[view]
    tip = vl.tooltip(fitted=".3~g", mean=".3~g", sd=".3~g", count=",d")
    layers = [
        vl.reference("y", 0),
        vl.layer("area", vl.span(x, y, "low", "high"), color=colour, opacity=0.22),
        vl.layer("line", {"x": x, "y": y | vl.column("above")}, **vl.DASHED, strokeWidth=1),
        vl.layer("line", {"x": x, "y": y | vl.column("below")}, **vl.DASHED, strokeWidth=1),
        vl.layer("line", {"x": x, "y": y}, color=colour, strokeWidth=1.5),
        vl.layer("circle", {"x": x, "y": y, "tooltip": tip}, color=colour, size=22, opacity=1),
    ]
    note = sentences(
        f"In {len(table)} bins. Dashed: the shape of spread that the loss expects.",
        "Log and square-root axes." if log else "",
        "Bins with a fit of about zero are left out." if len(table) < len(binned) else "",
        subsample_note(binned.attrs),
    )
    return Figure(title, note, table, layers)


def _variance_at(view: AlignedView, fitted: float) -> float:
    """What the loss expects at a fitted value, in the features whose means lie nearest to it."""
    nearest = largest(
        -np.abs(np.nan_to_num(view.summary.overall.mean) - fitted), max(len(view.features) // 20, 1)
    )
    return float(view.family.select(nearest).variance(np.full(len(nearest), fitted)).mean())


@chart("residuals", per_view=True)
def quantiles(result: Any, view: str) -> Figure:
    """One view's quantile residuals against the standard normal, which they follow where the model holds."""
    residuals = residuals_in(result)
    title, own = residual_title(residuals, view, "quantile residuals"), residuals.study.view(view)
    if not _has_residuals(residuals, view):
        return Figure(title, NO_RESIDUALS)
    if not own.sums.has_distribution:
        return Figure(
            title, "The loss fixes no distribution for these data: the noise is taken from the residuals."
        )
    rows = residuals.source.rows(own, QUANTILE_CELLS // len(own.features))
    columns = np.flatnonzero(own.summary.total_ss > 0)
    columns = columns[evenly_spaced(len(columns), QUANTILE_CELLS // len(rows))] if len(columns) else columns
    values = residuals.source.entries(own, "quantile", rows, columns)
    values = np.sort(values[np.isfinite(values)])
    if len(values) < 2:
        return Figure(title, "Too few entries have one.")
    normal = ndtri((np.arange(len(values)) + 0.5) / len(values))
    kept = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], 60)))
    table = pd.DataFrame({"normal": normal[kept], "residual": values[kept]})
    encoding = {
        "x": vl.number("normal", "standard normal quantile", ends := vl.extent(normal)),
        "y": vl.number("residual", "quantile residual", vl.extent(table["residual"], ends, margin=0.02)),
        "color": {"value": view_colours(residuals.study)[view]},
        "tooltip": vl.tooltip(normal=".2f", residual=".2f"),
    }
    note = sentences(
        "On the dashed line, the data vary as the model expects; steeper ends are heavier tails.",
        cut_note(len(values), int(own.summary.row_count.sum()), "From {} entries."),
    )
    return Figure(title, note, table, [vl.diagonal(*ends), *forms.joined_points(encoding, 14)])


def subsample_note(facts: Any) -> str:
    """A sentence, if a result's `is_subsample` is set."""
    return _FROM_SUBSAMPLE.format(int(facts["n_samples"])) if facts["is_subsample"] else ""


def _has_residuals(residuals: Residuals, view: str) -> bool:
    return bool(residuals.source.panel(residuals.study.view(view)).values.any())


def _telling_features(result: Any, view: str, most: int) -> Array:
    """Those that findings name, that carry the leading leftover components, or that keep one sign."""
    residuals = residuals_in(result)
    own = rows_of(residuals.features, view)
    vectors = residuals.structure.feature_vectors[view].to_numpy()[:, :3]
    sizes = np.array([*np.abs(vectors.T), ratio(own["bias"].abs(), own["rmse"])])
    # Genes that are each seen in the same one cell agree perfectly, and say little. They come last.
    carriers = own["n_observed"] * np.square(ratio(own["mae"], own["rmse"]))
    sizes[:, carriers < np.minimum(FEW_SAMPLES, own["n_observed"] / 4)] -= 1
    named = named_in_findings(result, view, "features", own.index)[:MAP_NAMED]
    others = in_turn([largest(size, most) for size in sizes], most)
    return np.asarray(pd.unique(np.append(named, others))[: max(most, len(named) + most // 3)])


@chart("residuals", per_view=True)
def residual_map(result: Any, view: str, features: Any = None) -> Figure:
    """A clustered heat map of signed residuals: of `features`, or of those that show the most pattern."""
    residuals = residuals_in(result)
    title, own = residual_title(residuals, view, "clustered residuals"), residuals.study.view(view)
    if not _has_residuals(residuals, view):
        return Figure(title, NO_RESIDUALS)
    panel = residuals.source.panel(own)
    columns = (
        _telling_features(result, view, MAP_FEATURES) if features is None else own.locate_features(features)
    )
    samples = residuals.study.samples[own.rows]
    named = named_in_findings(result, view, "samples", samples)
    named = named[own.summary.row_count[named] > 0]
    extreme = largest(np.square(panel.values[:, columns]).sum(axis=1), MAP_SAMPLES)
    others = in_turn([extreme, np.random.default_rng(0).permutation(len(panel.rows))], MAP_SAMPLES)
    most = min(MAP_SAMPLES, max(5000 // max(len(columns), 1), 1))
    rows = pd.unique(np.append(named[:MAP_NAMED], panel.rows[others]))[:most]
    values = _scaled_residuals(residuals, panel, rows, columns)
    across, down = _clustered(np.nan_to_num(values)), _clustered(np.nan_to_num(values).T)
    rows, columns, values = rows[across], columns[down], values[np.ix_(across, down)]
    table = pd.DataFrame(
        values.T.round(2), feature_names(result, view)[columns], samples[rows].rename("sample")
    )
    marked = np.isin(columns, named_in_findings(result, view, "features", own.features)), np.isin(rows, named)
    chosen = "The {} features with most pattern: even noise shows some."
    note = sentences(
        cut_note(len(columns), len(own.features), chosen) if features is None else "",
        f"Of {len(own.rows):,} samples, {len(rows)}: half the most extreme, half random."
        if len(rows) < np.count_nonzero(own.summary.row_count)
        else "",
        _FROM_SUBSAMPLE.format(len(panel.rows)) if panel.is_subsample else "",
        "Grey is missing." if np.isnan(values).any() else "",
    )
    legend = f"{'' if own.family.is_quadratic else 'Pearson '}residual / its feature's root mean square"
    return forms.heat_map(title, table, 3, legend, note, row_height=10.5, name_columns=False, marked=marked)


def _scaled_residuals(residuals: Residuals, panel: Panel, rows: Array, columns: Array) -> Array:
    """The panel's values, NaN where missing. Rows that it lacks are read, and put on its scale."""
    held = np.isin(rows, panel.rows)
    cut = np.ix_(np.searchsorted(panel.rows, rows[held]), columns)
    values = np.empty((len(rows), len(columns)))
    values[held] = (
        panel.values[cut]
        if panel.missing is None
        else np.where(panel.missing[cut], np.nan, panel.values[cut])
    )
    if not held.all():
        raw = residuals.source.entries(panel.view, "pearson", np.append(rows[~held], panel.rows), columns)
        lacking, rest = np.split(raw, [np.count_nonzero(~held)])
        values[~held] = ratio(lacking, np.sqrt(pd.DataFrame(np.square(rest)).mean()))
    return values


def _clustered(rows: Array) -> Array:
    """An order that keeps similar rows together."""
    return np.asarray(leaves_list(ward(pdist(rows)))) if len(rows) > 2 else np.arange(len(rows))


@chart("residuals", per_view=True)
def structure(result: Any, view: str) -> Figure:
    """The leading components of one view's residuals, against what chance gives."""
    residuals = residuals_in(result)
    title = residual_title(residuals, view, "leftover structure")
    return _against_chance(title, residuals, view, view_colours(residuals.study)[view])


@chart("residuals")
def joint_structure(result: Any) -> Figure:
    """As `structure`, for the residuals of all views side by side."""
    residuals = residuals_in(result)
    title = "All views: leftover structure" + correction(residuals)
    return _against_chance(title, residuals, list(residuals.structure.feature_vectors)[-1], SHARED)


def _against_chance(title: str, residuals: Residuals, view: str, colour: str) -> Figure:
    components = rows_of(residuals.structure.table, view)
    if components.empty:
        return Figure(title, NO_RESIDUALS)
    table = components[["singular_value", "chance", "variance_fraction"]].reset_index()
    table = table.assign(
        column=table.index,
        multiple=ratio(table["singular_value"], table["chance"]),
        text=[f"{fraction:.1%}" for fraction in table["variance_fraction"]],
    )
    x = vl.named(
        "column", table["component"], padding=0.35, title="residual component", labelAngle=0, domain=True
    )
    y = vl.number("multiple", "singular value / chance level", (0, 1.15 * vl.extent(table["multiple"], 1)[1]))
    table["top"] = np.fmax(table["multiple"], 1)
    strong = {"condition": {"test": "datum.multiple > 1", "value": 1}, "value": 0.35}
    tip = vl.tooltip(singular_value=".4~g", chance=".4~g", variance_fraction=".2%")
    layers = [
        vl.layer("bar", {"x": x, "y": y, "opacity": strong, "tooltip": tip}, color=colour),
        vl.reference("y", 1, dashed=True),
        vl.layer("text", {"x": x, "y": y | vl.column("top"), "text": vl.column("text")}, dy=-8, fontSize=10),
    ]
    note = "Dashed: the most that noise reaches. Labels: the part of the noise-scaled residual variance."
    return Figure(title, sentences(note, subsample_note(components.iloc[0])), table, layers)


@chart("residuals", per_view=True)
def cosine_pairs(result: Any, view: str, other: str | None = None, *, n: int = 10) -> Figure:
    """The pairs of features whose residuals are most alike: within a view, or between it and `other`."""
    whole_number("n", n)
    residuals = residuals_in(result)
    views = [residuals.study.view(name) for name in (view, view if other is None else other)]
    title = residual_title(residuals, view, "most alike residuals")
    if views[0] is not views[1]:
        title = f"{pair_label(view, views[1].name)}: most alike residuals{correction(residuals)}"
    if not all(_has_residuals(residuals, own.name) for own in views):
        return Figure(title, NO_RESIDUALS)
    columns = [
        _telling_features(result, own.name, PAIR_FEATURES)
        if len(own.features) > PAIR_FEATURES
        else np.arange(len(own.features))
        for own in views
    ]
    columns = [
        chosen[~is_hidden(result, own.name, own.features[chosen])]
        for own, chosen in zip(views, columns, strict=True)
    ]
    if not all(map(len, columns)):
        return Figure(title, "Too few samples have these features.")
    panels = [residuals.source.panel(own) for own in views]
    if any(panel.is_subsample for panel in panels):
        pairs, source = _pairs_in_panels(panels, columns, n)
    else:
        names = [own.features[chosen].unique() for own, chosen in zip(views, columns, strict=True)]
        pairs, source = residuals.top_pairs(view, other, n=n, features=names[0], other_features=names[1]), ""
    if pairs.empty:
        return Figure(title, "No two features have residuals in the same samples.")
    is_cut = any(len(own.features) > PAIR_FEATURES for own in views)
    among = f"Sought among the {PAIR_FEATURES:,} features of a view with the most pattern." if is_cut else ""
    note = sentences("Uncentred cosines: not correlations, and not tests.", among, source)
    for name, own in zip(("feature", "other_feature"), views, strict=True):
        pairs[name] = feature_names(result, own.name, pairs[name])
    return forms.signed_bars(title, pairs.rename(columns={"cosine": "value"}), "cosine", note)


def _pairs_in_panels(panels: list[Panel], columns: list[Array], size: int) -> tuple[pd.DataFrame, str]:
    """As `top_pairs`, from the subsamples already in memory: exact cosines would read a large view again."""
    places = [panel.view.rows[panel.rows] for panel in panels]
    _, *rows = np.intersect1d(places[0], places[1], return_indices=True)
    sides = [
        cosines.Side(panel.values[cut], None if panel.missing is None else panel.missing[cut])
        for panel, cut in zip(panels, map(np.ix_, rows, columns), strict=True)
    ]
    sums = cosines.cosine_sums(sides[0], sides[1])
    values = np.where(sums[3] >= cosines.MIN_OVERLAP, cosines.cosine_of(sums), np.nan)
    if panels[0] is panels[1]:
        values[np.tril_indices(len(values))] = np.nan
    first, second = np.divmod(largest(np.abs(values).ravel(), size), values.shape[1])
    table = {
        "feature": panels[0].view.features[columns[0][first]],
        "other_feature": panels[1].view.features[columns[1][second]],
        "cosine": values[first, second],
    }
    pearson = "Of Pearson residuals." if not all(panel.view.family.is_quadratic for panel in panels) else ""
    return pd.DataFrame(table), sentences(pearson, _FROM_SUBSAMPLE.format(len(rows[0])))


@chart("residuals")
def view_similarity(result: Any) -> Figure:
    """How the residuals of each pair of views align (RV coefficient), beside the chance level."""
    residuals = residuals_in(result)
    title = "Residuals shared between views" + correction(residuals)
    pairs = residuals.view_similarity.dropna(subset="rv").reset_index()
    if pairs.empty:
        return Figure(title, "No two views have residuals in the same samples.")
    kept = pairs.iloc[np.sort(largest((pairs["rv"] - pairs["chance"]).to_numpy(), MOST_VIEWS))]
    names = list(map(pair_label, kept["view"], kept["other"]))
    table = kept.set_axis(names).rename(columns={"rv": "value"})
    note = sentences(
        cut_note(len(kept), len(pairs), "The {} pairs furthest above it."),
        "From a random subsample." if kept["is_subsample"].any() else "",
    )
    return forms.bars_against_chance(title, table, "RV coefficient", note)
