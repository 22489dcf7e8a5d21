"""Charts of which samples and features fit badly."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import counted
from factorcheck.core.numerics import ratio
from factorcheck.core.text import percent
from factorcheck.core.types import Array
from factorcheck.plot import encodings as vl
from factorcheck.plot import forms
from factorcheck.plot.charts.inputs import sample_bins, strip_height, strips
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sources import (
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
from factorcheck.results.residuals.result import Residuals
from factorcheck.stats.residual_sums import SQUARED

NO_RESIDUALS = "There are no residuals: the view is empty or fitted exactly."


def relative_loss(table: pd.DataFrame, infinite: float = np.inf) -> Array:
    """The loss per entry of one view's samples or features, as a multiple of all those with a finite loss."""
    finite = table.dropna(subset="divergence")
    usual = ratio(finite["divergence"].sum(), finite["n_observed"].sum())
    return np.where(
        _is_infinite(table), infinite, ratio(ratio(table["divergence"], table["n_observed"]), usual)
    )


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
    """Samples x views of the loss per entry, as a multiple of the view's."""
    residuals = residuals_in(result)
    study, title = residuals.study, "Error of each sample in each view" + correction(residuals)
    views, note = shown_views(study)
    losses = np.array([relative_loss(rows_of(residuals.samples, view)) for view in views])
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
    table = table.assign(
        multiple=np.where(np.isinf(worst), np.nan, worst), shade=np.log2(worst.clip(0.25, 4))
    )
    ticks = {"values": [-2, -1, 0, 1, 2], "labelExpr": "['≤¼', '½', '1', '2', '≥4'][datum.value + 2]"}
    encoding = strips(short(views, 24), len(study.samples), "samples, in the model's order", multiple=".3~g")
    binned = f"Binned: a column shows the worst of up to {-(-len(study.samples) // len(starts)):,} samples."
    note = sentences("Grey is absent." if np.isnan(worst).any() else "", binned if is_binned else "", note)
    colour = vl.diverging("shade", 2, SIGNED, "loss per entry, as a multiple of the view's", **ticks)
    layers = [vl.seamless(encoding, colour)]
    return Figure(title, note, table, layers, WIDE + 300, strip_height(views), FAINT, NARROW)


@chart("samples", per_view=True)
def sample_errors(result: Any, view: str) -> Figure:
    """Each sample's loss per entry in one view, as a multiple of the view's. The worst are named."""
    residuals = residuals_in(result)
    title, own = residual_title(residuals, view, "error of each sample"), rows_of(residuals.samples, view)
    multiple = relative_loss(own, infinite=np.nan)
    named = named_in_findings(result, view, "samples", own.index, "samples")
    table, note = forms.thinned(
        own.index, "sample", multiple, named, place=np.arange(len(own)) + 1, multiple=multiple
    )
    if table.empty:
        return Figure(title, _infinite_note(own, "sample") or NO_RESIDUALS)
    x = vl.whole("place", "samples, in the model's order", vl.extent([1, len(own)]))
    table["drawn"] = table["multiple"]
    if log := bool(table["multiple"].max() > 15):
        table["drawn"] = table["multiple"].clip(lower=0.01)
        note = sentences(note, "Lower values are drawn at 0.01." if (table["multiple"] < 0.01).any() else "")
    y = vl.number("drawn", "loss per entry / the view's", vl.extent(table["drawn"], [0, 1], log=log), log)
    colour, note = view_colours(residuals.study)[view], sentences(_infinite_note(own, "sample"), note)
    return forms.points(title, table, x, y, colour, vl.reference("y", 1, dashed=True), note)


@chart("samples", per_view=True)
def feature_errors(result: Any, view: str) -> Figure:
    """Each feature's R² against its standard deviation. Those with the largest RMSE are named."""
    residuals = residuals_in(result)
    title, own = residual_title(residuals, view, "fit of each feature"), rows_of(residuals.features, view)
    spread = np.sqrt(ratio(residuals.study.view(view).summary.total_ss, own["n_observed"]))
    rmse, r2 = own["rmse"].to_numpy(), own["r2"].to_numpy()
    named = named_in_findings(result, view, "features", own.index, "features")
    table, note = forms.thinned(own.index, "feature", rmse, named, SD=spread, RMSE=rmse, r2=r2)
    if table.empty:
        return Figure(title, "No feature varies.")
    floor = min(-1.0, 2 * table["r2"].quantile(0.1))
    table["drawn"] = table["r2"].clip(lower=floor)
    log = vl.is_wide_ranging(table["SD"])
    x = vl.number("SD", "standard deviation in the data", vl.extent(table["SD"], 0, log=log), log)
    y = vl.percentage("drawn", "R²", vl.extent(table["drawn"], [0, 1]))
    constant = int((spread == 0).sum())
    note = sentences(
        "The worst are those with the largest RMSE.",
        f"Lower values are drawn at {percent(floor)}." if (table["r2"] < floor).any() else "",
        f"{counted(constant, 'feature')} without variance left out." if constant > 0 else "",
        note,
    )
    colour = view_colours(residuals.study)[view]
    return forms.points(title, table, x, y, colour, vl.reference("y", 0, dashed=True), note)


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
        study.samples[own.rows], "sample", before - after, nobody, before=before, after=after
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
        losses = np.sort(own["divergence"].dropna().to_numpy())[::-1]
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
    layers = [vl.diagonal(0, 1), vl.layer("line", encoding, strokeWidth=1.8)]
    note = sentences("On the dashed line, all would add alike.", *notes)
    return Figure(title, note, pd.concat(curves, ignore_index=True), layers)
