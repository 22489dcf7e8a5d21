"""Charts of which samples and features fit badly."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import counted
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.plot import encodings as vl
from factorcheck.plot import forms
from factorcheck.plot.charts.inputs import sample_bins, strip_height, strips
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sources import (
    feature_names,
    is_hidden,
    largest,
    named_in_findings,
    residual_title,
    residuals_in,
    rows_of,
    sentences,
    short,
    shown_views,
    view_title,
)
from factorcheck.plot.style import FAINT, INK, NARROW, SIGNED, WIDE, view_colours
from factorcheck.results.residuals.result import SHOWN, Residuals
from factorcheck.stats.residual_sums import SQUARED

NO_RESIDUALS = "There are no residuals: the view is empty or fitted exactly."


def _excess(table: pd.DataFrame, infinite: float = np.inf) -> Array:
    return np.where(_is_infinite(table), infinite, table["excess"])


def _worst(residuals: Residuals, view: str, axis: str, ids: pd.Index) -> Array:
    """The places of those that the print-out names."""
    worst = getattr(residuals, f"worst_{axis}")(SHOWN).index
    return np.asarray(ids.get_indexer_for(worst[worst.get_level_values(0) == view].get_level_values(1)))


def _is_infinite(table: pd.DataFrame) -> Array:
    return np.asarray(table["divergence"].isna() & (table["n_observed"] > 0))


def _infinite_note(table: pd.DataFrame, noun: str) -> str:
    count = int(_is_infinite(table).sum())
    return f"{counted(count, noun)} with an infinite loss left out." if count > 0 else ""


def correction(residuals: Residuals) -> str:
    """The end of a title about all views."""
    return f", {residuals.outliers} outlier correction" if residuals.study.model.outliers else ""


@chart("samples")
def error_map(result: Any) -> Figure:
    """Samples x views of the excess: the loss over what the model expects."""
    residuals = residuals_in(result)
    study, title = residuals.study, "Error of each sample in each view" + correction(residuals)
    views, note = shown_views(study)
    losses = np.array([_excess(rows_of(residuals.samples, view)) for view in views])
    if np.isnan(losses).all():
        return Figure(title, "There are no residuals.")
    starts, table = sample_bins(study, views, np.arange(len(study.samples)))
    worst = np.fmax.reduceat(losses, starts, axis=1).ravel()
    is_binned = len(starts) < len(study.samples)
    if is_binned:
        ranked = np.nan_to_num(losses, nan=-1.0)
        bins = zip(table["row"], table["start"], table["end"], strict=True)
        places = [start + ranked[row, start:end].argmax() for row, start, end in bins]
        table["sample"] = short(study.samples[places])
    # Against the view's median, or counts that are all overdispersed would all be red.
    usual = pd.DataFrame(losses).replace(np.inf, np.nan).median(axis=1).where(lambda own: own > 0, 1.0)
    shade = np.log2((worst / usual.to_numpy()[table["row"]]).clip(0.25, 4))
    table = table.assign(excess=np.where(np.isinf(worst), np.nan, worst), shade=shade)
    ticks = {"values": [-2, -1, 0, 1, 2], "labelExpr": "['≤¼', '½', '1', '2', '≥4'][datum.value + 2]"}
    encoding = strips(short(views, 24), len(study.samples), "samples, in the model's order", excess=".3~g")
    binned = f"Binned: a column shows the worst of up to {-(-len(study.samples) // len(starts)):,} samples."
    note = sentences("Grey is absent." if np.isnan(worst).any() else "", binned if is_binned else "", note)
    colour = vl.diverging("shade", 2, SIGNED, "excess / the view's median", **ticks)
    layers = [vl.seamless(encoding, colour)]
    named = [
        {"row": row, "start": place + 0.5}
        for row, view in enumerate(views)
        for place in named_in_findings(
            result, view, "samples", study.samples, "samples", "error_map"
        ).tolist()
    ]
    if named:
        at = {"x": encoding["x"], "y": encoding["y"]}
        layers.append(forms.pointers(at, "triangle-down", named))
        note = sentences(forms.POINTED, note)
    return Figure(title, note, table, layers, WIDE + 300, strip_height(views), FAINT, NARROW)


@chart("samples", per_view=True)
def sample_errors(result: Any, view: str) -> Figure:
    """Each sample's excess in one view: its loss over what the model expects. The worst are named."""
    residuals = residuals_in(result)
    title, own = residual_title(residuals, view, "error of each sample"), rows_of(residuals.samples, view)
    named = named_in_findings(result, view, "samples", own.index, "samples", "sample_errors")
    excess, worst = _excess(own, np.nan), _worst(residuals, view, "samples", own.index)
    table, note = forms.thinned(
        own.index, "sample", excess, named, worst, place=np.arange(len(own)) + 1, excess=excess
    )
    if table.empty:
        return Figure(title, _infinite_note(own, "sample") or NO_RESIDUALS)
    x = vl.whole("place", "samples, in the model's order", vl.extent([1, len(own)]))
    note = sentences(_infinite_note(own, "sample"), note)
    return _excess_points(title, table, x, view_colours(residuals.study)[view], note)


@chart("samples", per_view=True)
def feature_errors(result: Any, view: str) -> Figure:
    """Each feature's excess against its standard deviation. The worst are named."""
    residuals = residuals_in(result)
    title, own = residual_title(residuals, view, "fit of each feature"), rows_of(residuals.features, view)
    spread = np.sqrt(ratio(residuals.study.view(view).summary.total_ss, own["n_observed"]))
    excess, worst = _excess(own, np.nan), _worst(residuals, view, "features", own.index)
    excess[(own["n_observed"] == 0).to_numpy() | is_hidden(result, view, own.index)] = np.nan
    named = named_in_findings(result, view, "features", own.index, "features", "feature_errors")
    table, note = forms.thinned(
        feature_names(result, view),
        "feature",
        excess,
        named,
        worst,
        SD=spread,
        excess=excess,
        r2=own["r2"].to_numpy(),
    )
    if table.empty:
        return Figure(title, _infinite_note(own, "feature") or "No feature varies and has residuals.")
    log = vl.is_wide_ranging(table["SD"])
    x = vl.number("SD", "standard deviation in the data", vl.extent(table["SD"], 0, log=log), log)
    constant = int((spread == 0).sum())
    left_out = f"{counted(constant, 'feature')} without variance left out." if constant > 0 else ""
    note = sentences(left_out, _infinite_note(own, "feature"), note)
    return _excess_points(title, table, x, view_colours(residuals.study)[view], note)


def _excess_points(title: str, table: pd.DataFrame, x: vl.Spec, colour: str, note: str) -> Figure:
    log = bool(table["excess"].max() > 15)
    table["drawn"] = table["excess"].clip(lower=0.01 if log else None)
    note = sentences(
        note, "Lower values are drawn at 0.01." if (table["drawn"] > table["excess"]).any() else ""
    )
    y = vl.number("drawn", "excess: loss / expected loss", vl.extent(table["drawn"], [0, 1], log=log), log)
    return forms.points(title, table, x, y, colour, vl.reference("y", 1, dashed=True), note)


@chart("residuals", per_view=True)
def outlier_correction(result: Any, view: str) -> Figure:
    """Each sample's RMSE after the model's outlier term is taken off, against its RMSE before."""
    study = residuals_in(result).study
    title, own = view_title(study, view, "sample RMSE before and after outlier correction"), study.view(view)
    if own.predictor.outliers is None:
        return Figure(title, "The view has no outlier term.")
    before, after = (
        np.sqrt(ratio(own.sums.residuals(when).rows["samples"][:, SQUARED], own.summary.row_count))
        for when in ("before", "after")
    )
    nobody = np.empty(0, dtype=np.intp)
    table, note = forms.thinned(
        study.samples[own.rows],
        "sample",
        before - after,
        nobody,
        largest(before - after, SHOWN),
        before=before,
        after=after,
    )
    if table.empty:
        return Figure(title, NO_RESIDUALS)
    note = sentences("Below the dashed line, the outlier term took up error.", note)
    domain = 0.0, vl.extent(table[["before", "after"]], 0)[1]
    x, y = (vl.number(when, f"RMSE {when}", domain) for when in ("before", "after"))
    return forms.points(title, table, x, y, view_colours(study)[view], vl.diagonal(*domain), note)


@chart("residuals", per_view=True)
def divergence(result: Any, view: str) -> Figure:
    """How much of one view's loss its worst features, and its worst samples, hold."""
    residuals = residuals_in(result)
    title = residual_title(residuals, view, "where the loss lies")
    curves, notes = [], []
    for line, noun in enumerate(["feature", "sample"]):
        own = rows_of(getattr(residuals, f"{noun}s"), view)
        notes.append(_infinite_note(own, noun))
        losses = np.sort(own.loc[own["n_observed"] > 0, "divergence"].dropna().to_numpy())[::-1]
        if losses.sum() > 0:
            counts = np.unique((np.linspace(0, 1, 50) ** 2 * len(losses)).round().astype(int))
            held = np.append(0, np.cumsum(losses))[counts] / losses.sum()
            curve = pd.DataFrame({"line": line, "of": f"{noun}s", "worst": counts})
            curves.append(curve.assign(fraction=counts / len(losses), loss=held))
    if not curves:
        return Figure(title, sentences(*notes) or NO_RESIDUALS)
    colours = view_colours(residuals.study)[view], INK
    encoding = {
        "x": vl.percentage("fraction", "the worst features or samples", (0, 1)),
        "y": vl.percentage("loss", "their part of the divergence", (0, 1)),
        "color": vl.key("line", ["features", "samples"], colours, symbolType="stroke"),
        "tooltip": vl.tooltip("of", worst=",d", fraction=".1%", loss=".1%"),
    }
    layers = [vl.diagonal(0, 1), vl.layer("line", encoding, strokeWidth=1.8), vl.hover(encoding)]
    note = sentences("On the dashed line, all would add alike.", *notes)
    return Figure(title, note, pd.concat(curves, ignore_index=True), layers)
