"""The kinds of chart that several results share: heat maps, signed bars and labelled points."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from factorcheck.core.text import percent
from factorcheck.core.types import Array
from factorcheck.plot import encodings as vl
from factorcheck.plot.encodings import Spec
from factorcheck.plot.figure import Figure
from factorcheck.plot.sources import largest, sentences, short
from factorcheck.plot.style import BLANK, FAINT, HEIGHT, INK, LETTER, SHARES, SIGNED, SPECIFIC, WIDTH

MOST_POINTS, MOST_NAMED = 800, 8
#: The rows up to which a heat map of numbers stands upright.
MOST_UPRIGHT = 24
POINTED, RINGED = "Triangles point at what the findings name.", "Red rings are named in the findings."


def cells(values: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell: its `row` and `column` positions, their names and its `value`."""
    row, column = np.divmod(np.arange(values.size), values.shape[1])
    table = pd.DataFrame({"row": row, "column": column, "value": values.to_numpy(float).ravel()})
    for names, positions in ((values.index, row), (values.columns, column)):
        table[names.name] = pd.Categorical(short(names))[positions]
    return table


def heat_map(
    title: str,
    values: pd.DataFrame,
    limit: float,
    legend: str,
    note: str = "",
    *,
    row_height: float = 12,
    name_columns: bool = True,
    marked: tuple[Array, Array] | None = None,
) -> Figure:
    """Signed values as colours, with a legend. The axes of `values` have names.

    `marked` says which rows and which columns get a pointer.
    """
    rows, columns = values.shape
    step = min(max(220 / columns, row_height), 30) if name_columns else 240 / columns
    size = min(row_height - 1, 11)
    across = vl.named_across("column", values.columns, step, 18, labelFontSize=size)
    if not name_columns:
        across["axis"] = {
            "title": f"{values.columns.name}s",
            "labels": False,
            "ticks": False,
            "domain": False,
        }
    encoding = {
        "x": across,
        "y": vl.named("row", values.index, 18, labelFontSize=size),
        "tooltip": vl.tooltip(values.index.name, values.columns.name, value=".3~g"),
    }
    layers = [vl.seamless(encoding, vl.diverging("value", limit, SIGNED, legend))]
    if marked is not None and any(own.any() for own in marked):
        down, along = (np.flatnonzero(own).tolist() for own in marked)
        layers += [
            pointers(
                {"x": {"value": "width"}, "y": encoding["y"]},
                "triangle-left",
                [{"row": at} for at in down],
                xOffset=6,
            ),
            pointers({"x": across, "y": {"value": -6}}, "triangle-down", [{"column": at} for at in along]),
        ]
        note = sentences(POINTED, note)
    return Figure(title, note, cells(values), layers, step * columns, max(row_height * rows, 60), FAINT)


def pointers(encoding: Spec, shape: str, places: list[Spec], **style: float) -> Spec:
    """Small black triangles beside what findings name."""
    look = {"shape": shape, "filled": True, "color": INK, "size": 45, "opacity": 1}
    return vl.layer("point", encoding, None, **look, **style) | {"data": {"values": places}}


def number_map(
    title: str,
    values: pd.DataFrame,
    limit: float,
    write: Callable[[float], str],
    note: str = "",
    *,
    colours: Sequence[str] = SIGNED,
    totals: Sequence[int] = (),
    marked: Array | None = None,
) -> Figure:
    """A heat map with its numbers written in. The rows of `totals` are bold; `marked` cells get a star.

    One with many rows lies on its side, with shorter numbers.
    """
    table = cells(values).assign(is_total=lambda own: own["row"].isin(totals))
    table["text"] = [write(value) for value in table["value"]]
    if marked is not None:
        table["text"] = table["text"].where(~marked.ravel(), table["text"] + "*")
    tip = {"tooltip": vl.tooltip(values.index.name, values.columns.name, value=".4~g")}
    if len(values) > MOST_UPRIGHT:
        values, table, size = values.T, table.rename(columns={"row": "column", "column": "row"}), 9
        table["text"] = table["text"].str.replace(r"%|(?<!\d)0(?=\.\d\d)", "", regex=True)
        step = 0.75 * vl.longest(table["text"]) + 5
    else:
        step, size = max(vl.longest(table["text"]) + 6, min(230 / values.shape[1], 64)), 11
        headings = vl.longest(short(values.columns, 31))
        step = max(step, headings + 4) if headings * values.shape[1] <= 230 else step
    across = vl.named_across("column", values.columns, step, 31, orient="top")
    if across["axis"]["labelAngle"]:
        across["axis"] |= {"labelAlign": "left", "labelBaseline": "middle"}
    place = {"x": across, "y": vl.named("row", values.index, 31)} | tip
    fill = {"color": vl.diverging("value", limit, colours, None)}
    text = place | {"text": vl.column("text")}
    dark = (0.6 if colours is SHARES else 0.75) * limit
    ink = {"condition": {"test": f"abs(datum.value) > {dark}", "value": "white"}, "value": INK}
    layers = [
        vl.layer("rect", place | fill, "!datum.is_total", stroke=BLANK, strokeWidth=0.5),
        vl.layer("text", text | {"fill": ink}, "!datum.is_total", fontSize=size),
    ]
    if totals:
        layers.append(vl.layer("text", text, "datum.is_total", fontSize=size, fontWeight="bold"))
    height = len(values) * (22 if len(values) <= 14 else 17)
    return Figure(title, note, table, layers, step * values.shape[1], height, BLANK)


def two_decimals(value: float) -> str:
    """A correlation as a cell shows it."""
    return "" if np.isnan(value) else f"{value:z.2f}"


def value_column(rows: Spec, texts: Sequence[str], only: str | None = None) -> Spec:
    """The `text` of each row, aligned to the right of the bars."""
    encoding = {"y": rows, "x": {"value": "width"}, "text": vl.column("text")}
    return vl.layer("text", encoding, only, align="right", dx=vl.longest(texts) + 8)


def bars(rows: Spec, x: Spec, tip: list[Spec], end: str | None = None) -> Spec:
    """A bar in each row's own colour, from `x` to the field `end` or to zero."""
    reach = {"x": x, "x2": vl.column(end)} if end else {"x": x | {"stack": None}, "x2": {"datum": 0}}
    return vl.layer("bar", {"y": rows, **reach, "color": vl.own_colour(), "tooltip": tip})


def signed_bars(title: str, table: pd.DataFrame, axis: str, note: str = "") -> Figure:
    """A bar for each row's `value`, named by the row's text columns and coloured by sign."""
    names = [name for name in ("feature", "other_feature") if name in table]
    parts = zip(*(short(table[name], 34 // len(names)) for name in names), strict=True)
    labels = [" · ".join(part) for part in parts]
    table = table.assign(
        **{name: short(table[name]) for name in names},
        row=np.arange(len(table)),
        colour=np.where(table["value"] < 0, SIGNED[0], SIGNED[-1]),
        text=_aligned(table["value"]),
    )
    rows = vl.named("row", labels, 40, padding=0.3, labelFontSize=10)
    counts = {"n_samples": ","} if "n_samples" in table else {}
    x = vl.number("value", axis, vl.extent(table["value"], 0), tickCount=3)
    tip = vl.tooltip(*names, value=".4~g", **counts)
    layers = [bars(rows, x, tip), vl.reference("x", 0), value_column(rows, table["text"])]
    return Figure(title, note, table, layers, max(WIDTH - vl.longest(labels), 130), 19 * len(table))


def _aligned(values: pd.Series) -> list[str]:
    """Numbers with the decimals that give the largest three digits."""
    power = int(np.floor(np.log10(values.abs().max() or 1)))
    form = f"z,.{max(2 - power, 0)}f" if -4 < power < 7 else ".2e"
    return [format(value, form) for value in values]


def bars_against_chance(
    title: str, table: pd.DataFrame, axis: str, note: str, *, as_percent: bool = False, reach: float = 0
) -> Figure:
    """A bar for each row's `value` and a tick for its `chance`, in its `colour` if it has one."""
    table = table.filter(["value", "chance", "colour"]).set_axis(short(table.index)).reset_index(names="name")
    write, scale = (percent, vl.percentage) if as_percent else (two_decimals, vl.number)
    table = table.assign(
        row=table.index, text=table["value"].map(write), colour=table.get("colour", SPECIFIC)
    )
    rows = vl.named("row", table["name"], 31, padding=0.35)
    x = scale("value", axis, vl.extent(table[["value", "chance"]], [0, reach], margin=0), tickCount=3)
    step = 28 if len(table) <= 8 else 17
    ticks = {"y": rows, "x": x | vl.column("chance")}
    layers = [
        bars(rows, x, vl.tooltip("name", value=".3f", chance=".3f")),
        vl.layer("tick", ticks, "isValid(datum.chance)", color=INK, thickness=2, size=step - 4, opacity=1),
        value_column(rows, table["text"]),
    ]
    width = max(WIDTH - vl.longest(short(table["name"], 31)), 130)
    note = sentences("The black tick is the chance level." if table["chance"].notna().any() else "", note)
    return Figure(title, note, table, layers, width, step * len(table))


def joined_points(encoding: Spec, size: float = 22) -> list[Spec]:
    """Points joined by a line for each colour."""
    return [vl.layer("line", encoding, strokeWidth=1.5), vl.layer("circle", encoding, size=size, opacity=1)]


def points(title: str, table: pd.DataFrame, x: Spec, y: Spec, colour: str, guide: Spec, note: str) -> Figure:
    """A point for each row, over the line `guide`.

    The first column names it, and rows with a `priority` are labelled in that order.
    A label that would collide with an earlier one is left out. A column `drawn` stays out of the tooltip.
    """
    name = table.columns[0]
    table = table.assign(**{name: short(table[name]), "side": ""}).reset_index(drop=True)
    across, up = WIDTH * _along_axis(table, x), HEIGHT * _along_axis(table, y)
    boxes: list[tuple[float, float, float]] = []
    for row in table.pop("priority").dropna().sort_values().index:
        length = 0.95 * LETTER * min(len(table.at[row, name]), 24) + 6
        for side, left in (("right", across[row]), ("left", across[row] - length)):
            box = left, left + length, up[row]
            is_free = all(box[1] < own[0] or box[0] > own[1] or abs(box[2] - own[2]) > 11 for own in boxes)
            if is_free and box[0] > 0 and box[1] < WIDTH + 5:
                boxes.append(box)
                table.at[row, "side"] = side
                break
    numbers = dict.fromkeys(table.select_dtypes("float").columns.drop("drawn", errors="ignore"), ".4~g")
    place = {"x": x, "y": y}
    dots = place | {"color": {"value": colour}, "tooltip": vl.tooltip(name, **numbers)}
    text = place | {"text": vl.column(name)}
    is_named = "datum.is_named"
    layers = [
        guide,
        vl.layer("circle", dots, size=18 if len(table) > 200 else 30, opacity=0.65, aria=False),
        vl.layer(
            "point", place, f"datum.side && !{is_named}", size=34, color=INK, strokeWidth=0.8, opacity=1
        ),
        vl.layer(
            "point", place | {"tooltip": dots["tooltip"]}, is_named, size=50, color=SIGNED[-1], opacity=1
        ),
    ]
    for side, style in (("right", {"align": "left", "dx": 6}), ("left", {"align": "right", "dx": -6})):
        for halo in ({"stroke": "white", "strokeWidth": 3, "strokeJoin": "round", "aria": False}, {}):
            layers.append(
                vl.layer("text", text, f"datum.side == '{side}'", fontSize=10, limit=140, **style, **halo)
            )
    return Figure(title, sentences(RINGED if table["is_named"].any() else "", note), table, layers)


def _along_axis(table: pd.DataFrame, axis: Spec) -> Array:
    values = np.append(axis["scale"]["domain"], table[axis["field"]].to_numpy(float))
    values = np.log(values) if axis["scale"]["type"] == "log" else values
    return np.asarray((values[2:] - values[0]) / (values[1] - values[0]))


def thinned(
    ids: pd.Index, noun: str, badness: Array, named: Array, worst: Array, **columns: Array
) -> tuple[pd.DataFrame, str]:
    """The table for `points`: the `named` and `worst` rows, and a draw; and a note if it is cut."""
    badness = np.where(np.isfinite(list(columns.values())).all(axis=0), badness, np.nan)
    drawable = np.flatnonzero(~np.isnan(badness))
    named, worst = (own[~np.isnan(badness[own])] for own in (named, worst))
    labelled = pd.unique(np.append(named[:MOST_NAMED], worst))
    drawn = np.random.default_rng(0).choice(drawable, min(len(drawable), MOST_POINTS), replace=False)
    # The worst alone, above a random draw, would look like a second population. Ever wider steps join them.
    ranked = largest(badness, len(drawable))
    tail = ranked[np.geomspace(1, max(len(ranked), 1), min(len(ranked), MOST_POINTS // 4)).astype(int) - 1]
    kept = pd.unique(np.concatenate([labelled, named, tail, drawn]))[:MOST_POINTS]
    priority = np.where(np.arange(len(kept)) < len(labelled), np.arange(len(kept)), np.nan)
    table = pd.DataFrame(
        {noun: ids[kept], "priority": priority, "is_named": np.isin(kept, named)}
        | {name: own[kept] for name, own in columns.items()}
    )
    note = f"Thinned to {MOST_POINTS} of {len(drawable):,}, favouring the worst."
    return table, note if len(drawable) > MOST_POINTS else ""
