"""Charts of residuals along ordered features."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.types import Array
from factorcheck.plot import encodings as vl
from factorcheck.plot.charts.patterns import subsample_note
from factorcheck.plot.encodings import Spec
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sources import cut_note, is_hidden, residual_title, residuals_in, sentences, short
from factorcheck.plot.style import FAINT, INK, NARROW, SIGNED, WIDE, view_colours
from factorcheck.results.residuals.ordered import Along

MOST_BINS, MOST_SHADED = 400, 50


def along_of(result: Any, view: str, positions: Any = None) -> Along:
    """The patterns along `positions`, or along those that the check was given. They may be passed ready."""
    if isinstance(positions, Along):
        return positions
    if positions is None:
        positions = (getattr(result, "positions", None) or {}).get(view)
    along = residuals_in(result).along(view, positions)
    is_kept = ~is_hidden(result, view, along.track.index)
    return along if is_kept.all() else _only(along, is_kept)


def _only(along: Along, is_kept: Array) -> Along:
    """Without the other features' values, ids and positions, which would name them as well."""
    whole, track, places = along.track.reset_index(), along.track[is_kept], np.flatnonzero(is_kept)

    def trimmed(stretches: pd.DataFrame) -> pd.DataFrame:
        """Each stretch from its first shown feature to its last."""
        if stretches.empty:
            return stretches
        starts = np.array([_start(whole, own) for _, own in stretches.iterrows()])
        first, stop = np.searchsorted(places, [starts, starts + stretches["n_features"].to_numpy()])
        first, stop, stretches = first[first < stop], stop[first < stop], stretches[first < stop]
        return stretches.assign(
            first_feature=track.index[first],
            last_feature=track.index[stop - 1],
            start=track["position"].to_numpy()[first],
            end=track["position"].to_numpy()[stop - 1],
            n_features=stop - first,
        )

    return replace(along, track=track, regions=trimmed(along.regions), peaks=trimmed(along.peaks))


@chart("residuals", per_view=True)
def track(result: Any, view: str, positions: Any = None) -> Figure:
    """Bias and agreement between neighbours along ordered features, with the regions that stand out."""
    residuals, along = residuals_in(result), along_of(result, view, positions)
    lines = {"neighbour_cosine": "cosine with the next feature", "bias": "mean residual"}
    note = "Shaded regions move together." if len(along.regions) else "No region stands out."
    note = sentences(note, subsample_note(along.track.attrs))
    title = residual_title(residuals, view, "residuals along the features")
    return _track(title, along.track, lines, along.regions, view_colours(residuals.study)[view], note)


@chart("residuals", per_view=True)
def error_track(result: Any, view: str, positions: Any = None) -> Figure:
    """RMSE along ordered features, with its peaks."""
    residuals, along = residuals_in(result), along_of(result, view, positions)
    note = "Shaded peaks have more error than chance gives." if len(along.peaks) else "No peak stands out."
    title = residual_title(residuals, view, "error along the features")
    return _track(
        title, along.track, {"rmse": "RMSE"}, along.peaks, view_colours(residuals.study)[view], note
    )


def _track(
    title: str, features: pd.DataFrame, lines: dict[str, str], shaded: pd.DataFrame, colour: str, note: str
) -> Figure:
    """A line for one or two columns of `Along.track`, over the `shaded` stretches."""
    if len(features) < 2:
        return Figure(title, "Fewer than two features have a position and residuals.")
    features, size = features.reset_index(), -(-len(features) // MOST_BINS)
    binned = features.assign(place=features.index).groupby(features.index // size)
    bins = binned[["feature", "position"]].first().join(binned[["place", *lines]].mean())
    bins["feature"] = pd.Categorical(short(bins["feature"]))
    table = bins.melt(["feature", "position", "place"], var_name="line")
    table["line"] = pd.Index(list(lines)).get_indexer(table["line"])
    spans = [_span(features, stretch) for _, stretch in shaded.head(MOST_SHADED).iterrows()]
    x, borders = _feature_axis(features)
    key = vl.key("line", list(lines.values()), [colour, INK], symbolType="stroke", columns=0)
    encoding = {
        "x": x,
        "y": vl.number("value", lines.get("rmse", "scaled residuals"), vl.extent(table["value"], 0)),
        "color": key if len(lines) > 1 else {"value": colour},
        "tooltip": vl.tooltip("feature", position=",", value=".3~g"),
    }
    ends = {"x": x | vl.column("start"), "x2": vl.column("end")}
    backdrops = [
        (vl.layer("rect", ends, color=SIGNED[-1], opacity=0.16), spans),
        (vl.layer("rule", {"x": x}, color=FAINT, strokeWidth=0.5), [{"place": place} for place in borders]),
    ]
    layers = [layer | {"data": {"values": values}} for layer, values in backdrops if values]
    note = sentences(
        note,
        cut_note(MOST_SHADED, len(shaded), "The first {} are shaded."),
        "Features are evenly spaced, in order.",
        f"Binned: a point averages {size:,} features." if size > 1 else "",
    )
    layers += [vl.layer("line", encoding, strokeWidth=1.2), vl.hover(encoding)]
    return Figure(title, note, table, layers, WIDE, 160, least_width=NARROW + 60)


def _start(features: pd.DataFrame, stretch: pd.Series) -> int:
    first = {"feature": "first_feature", "chromosome": "chromosome", "position": "start"}
    return int(np.argmax(np.all([features[own] == stretch[name] for own, name in first.items()], axis=0)))


def _span(features: pd.DataFrame, stretch: pd.Series) -> dict[str, float]:
    place = _start(features, stretch)
    return {"start": place - 0.5, "end": place - 0.5 + int(stretch["n_features"])}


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


@chart("residuals", per_view=True)
def autocorrelation(result: Any, view: str, positions: Any = None) -> Figure:
    """The autocorrelation of residuals over ordered features, with the repeats that stand out."""
    residuals, along = residuals_in(result), along_of(result, view, positions)
    title = residual_title(residuals, view, "autocorrelation along the features")
    table = along.autocorrelation.reset_index()
    if table.empty:
        return Figure(title, "Too few neighbouring features have residuals.")
    table["low"] = -table["chance"]
    table["colour"] = np.where(
        table["lag"].isin(along.repeats.index), INK, view_colours(residuals.study)[view]
    )
    x = vl.whole("lag", "lag, in features", (0, float(table["lag"].max()) + 1), "d")
    y = vl.number(
        "autocorrelation", "autocorrelation", vl.extent(table[["autocorrelation", "chance", "low"]])
    )
    tip = vl.tooltip(lag="d", autocorrelation=".3f", chance=".3f")
    lags = {"x": x, "y": y, "y2": {"datum": 0}, "color": vl.own_colour(), "tooltip": tip}
    band = vl.layer("area", vl.span(x, y, "chance", "low"), color=FAINT, opacity=0.6)
    layers = [band, vl.layer("rule", lags, strokeWidth=3)]
    note = sentences(
        "Grey: the size that chance gives.", "Black lags are repeats." if len(along.repeats) else ""
    )
    return Figure(title, note, table, layers, height=160)
