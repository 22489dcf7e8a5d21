"""Charts of residuals along ordered features."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.plot import encodings as vl
from factorcheck.plot.encodings import Spec
from factorcheck.plot.errors import NO_RESIDUALS
from factorcheck.plot.figure import Figure
from factorcheck.plot.patterns import subsample_note
from factorcheck.plot.sources import residual_title, residuals_in, sentences, short
from factorcheck.plot.style import FAINT, INK, NARROW, SIGNED, WIDE, view_colours
from factorcheck.residuals.ordered import Along

MOST_BINS = 400


def along_of(result: Any, view: str, positions: Any = None) -> Along:
    """The patterns along `positions`, or along those that the check was given. They may be passed ready."""
    if isinstance(positions, Along):
        return positions
    if positions is None:
        positions = (getattr(result, "positions", None) or {}).get(view)
    return residuals_in(result).along(view, positions)


def track(result: Any, view: str, positions: Any = None) -> Figure:
    """Bias and agreement between neighbours along ordered features, with the regions that stand out."""
    residuals, along = residuals_in(result), along_of(result, view, positions)
    title, features = (
        residual_title(residuals, view, "residuals along the features"),
        along.track.reset_index(),
    )
    if len(features) < 2:
        return Figure(title, NO_RESIDUALS)
    size = -(-len(features) // MOST_BINS)
    binned = features.assign(place=features.index).groupby(features.index // size)
    bins = binned[["feature", "position"]].first().join(binned[["place", "neighbour_cosine", "bias"]].mean())
    bins["feature"] = pd.Categorical(short(bins["feature"]))
    table = bins.melt(["feature", "position", "place"], var_name="line")
    table["line"] = (table["line"] == "bias").astype(int)
    starts = [_first_place(features, region) for _, region in along.regions.iterrows()]
    regions = [
        {"start": start - 0.5, "end": start + int(count) - 0.5}
        for start, count in zip(starts, along.regions["n_features"], strict=True)
    ]
    x, borders = _feature_axis(features)
    encoding = {
        "x": x,
        "y": vl.number("value", "scaled residuals", vl.extent(table["value"], [-0.1, 0.1])),
        "color": vl.key(
            "line",
            ["cosine with the next feature", "mean residual"],
            [view_colours(residuals.study)[view], INK],
            symbolType="stroke",
            columns=0,
        ),
        "tooltip": vl.tooltip("feature", position=",", value=".2f"),
    }
    shading = vl.layer(
        "rect", {"x": x | vl.column("start"), "x2": vl.column("end")}, color=SIGNED[-1], opacity=0.16
    )
    lines = vl.layer("rule", {"x": x}, color=FAINT, strokeWidth=0.5)
    layers = [
        *([shading | {"data": {"values": regions}}] if regions else []),
        *([lines | {"data": {"values": [{"place": place} for place in borders]}}] if borders else []),
        vl.layer("line", encoding, strokeWidth=1),
    ]
    note = sentences(
        "Shaded regions stand out." if regions else "No region stands out.",
        "Features are evenly spaced, in order.",
        f"Binned: a point averages {size:,} features." * (size > 1),
        subsample_note(along.track.attrs),
    )
    return Figure(title, note, table, layers, WIDE, 160, least_width=NARROW + 60)


def _first_place(features: pd.DataFrame, region: pd.Series) -> int:
    first = {"feature": "first_feature", "chromosome": "chromosome", "position": "start"}
    return int(np.argmax(np.all([features[own] == region[name] for own, name in first.items()], axis=0)))


def _feature_axis(features: pd.DataFrame) -> tuple[Spec, list[float]]:
    """Ticks that name the chromosomes, or some positions; and the borders between chromosomes."""
    starts = np.flatnonzero(features["chromosome"] != features["chromosome"].shift())
    edges = np.append(starts, len(features))
    roomy = np.diff(edges) >= len(features) / 100
    if len(starts) > 1:
        title, ticks = "chromosome", ((edges[:-1] + edges[1:]) // 2)[roomy]
        labels = short(features["chromosome"].iloc[ticks].str.removeprefix("chr"), 12)
    else:
        title, ticks = "position", np.unique(np.linspace(0, len(features) - 1, 7).astype(int))
        labels = [f"{position:,.10g}" for position in features["position"].iloc[ticks]]
    lookup = f"{vl.literal(labels)}[indexof({ticks.tolist()}, datum.value)]"
    axis = vl.number("place", title, (-0.5, len(features) - 0.5), values=ticks.tolist(), labelExpr=lookup)
    return axis, [start - 0.5 for start in starts[roomy].tolist() if start]


def autocorrelation(result: Any, view: str, positions: Any = None) -> Figure:
    """The autocorrelation of residuals over ordered features, with the repeats that stand out."""
    residuals, along = residuals_in(result), along_of(result, view, positions)
    title, table = (
        residual_title(residuals, view, "autocorrelation along the features"),
        along.autocorrelation,
    )
    if table.empty:
        return Figure(title, "Too few neighbouring features have residuals.")
    colour = view_colours(residuals.study)[view]
    table = table.assign(
        low=-table["chance"], colour=np.where(table.index.isin(along.repeats.index), INK, colour)
    )
    table = table.reset_index()
    x = vl.number("lag", "lag, in features", (0, float(table["lag"].max()) + 1), tickMinStep=1, format="d")
    y = vl.number(
        "autocorrelation", "autocorrelation", vl.extent(table[["autocorrelation", "chance", "low"]])
    )
    tip = vl.tooltip(lag="d", autocorrelation=".3f", chance=".3f")
    layers = [
        vl.layer(
            "area", {"x": x, "y": y | vl.column("chance"), "y2": vl.column("low")}, color=FAINT, opacity=0.6
        ),
        vl.layer(
            "rule",
            {"x": x, "y": y, "y2": {"datum": 0}, "color": vl.own_colour(), "tooltip": tip},
            strokeWidth=3,
        ),
    ]
    note = sentences(
        "Grey: the size that chance gives.", "Black lags are repeats." * bool(len(along.repeats))
    )
    return Figure(title, note, table, layers, height=160)
