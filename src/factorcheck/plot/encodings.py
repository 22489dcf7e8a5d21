"""Pieces of Vega-Lite.

Users' names are never field names or scale domains. Axes and legends work on positions and look the names
up, so names may repeat, be shortened, or be words that JavaScript treats specially.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from factorcheck.plot.sources import short
from factorcheck.plot.style import FAINT, LETTER, MUTED, WIDTH

Spec = dict[str, Any]

DASHED: Spec = {"color": MUTED, "strokeDash": [4, 3]}
_LOG_LABEL = "format(datum.value, datum.value > 5e-4 && 5e5 > datum.value ? ',.3~r' : '.0e')"


def literal(texts: Iterable[str]) -> str:
    """A list of one-line strings in Vega's expression language, safe inside an HTML script.

    They are joined, because Vega reads a string such as "if" or "constructor" as the name of a signal.
    """
    joined = json.dumps("".join(f"\n{text}" for text in texts))
    escaped = re.sub("[<.]", lambda found: f"\\u{ord(found[0]):04x}", joined)
    return f'slice(split({escaped}, "\\n"), 1)'


def text(name: object) -> str:
    """A user's name as the title of an axis or legend, which cannot be an expression."""
    return str(name).replace("<", "\N{FULLWIDTH LESS-THAN SIGN}")


def layer(mark: str, encoding: Spec, only: str | None = None, **style: Any) -> Spec:
    """One layer: marks for the rows of the table, or `only` for those that pass a test."""
    spec: Spec = {"mark": {"type": mark, **style}, "encoding": encoding}
    return spec | ({"transform": [{"filter": only}]} if only else {})


def reference(channel: str, value: float, dashed: bool = False) -> Spec:
    """A line across the chart."""
    style = DASHED if dashed else {"color": FAINT}
    return layer("rule", {channel: {"datum": value}}, **style) | {"data": {"values": [{}]}}


def hover(encoding: Spec) -> Spec:
    """Unseen points along a line, each with its own tooltip."""
    place = {name: encoding[name] for name in ("x", "y", "tooltip")}
    return layer("circle", place, size=150, opacity=0, aria=False)


def diagonal(low: float, high: float) -> Spec:
    """The dashed line on which x equals y."""
    ends = {"x": {"datum": low}, "y": {"datum": low}, "x2": {"datum": high}, "y2": {"datum": high}}
    return layer("rule", ends, **DASHED) | {"data": {"values": [{}]}}


def column(field: str) -> Spec:
    """A field that needs no scale of its own: text, or the far end of a bar."""
    return {"field": field}


def span(x: Spec, y: Spec, start: str, end: str) -> Spec:
    """The positions of marks that reach from one field to another along `y`."""
    return {"x": x, "y": y | column(start), "y2": column(end)}


def own_colour(field: str = "colour") -> Spec:
    """Colours that the table spells out."""
    return {"field": field, "type": "nominal", "scale": None}


def seamless(encoding: Spec, colour: Spec, only: str | None = None) -> Spec:
    """A layer of touching cells. An outline in each cell's colour hides the hairlines between them."""
    outline = colour | {"legend": None}
    if scale := colour["scale"]:  # Vega-Lite merges the legends of scales whose domains are equal.
        outline["scale"] = scale | {"domain": [1.001 * value for value in scale["domain"]]}
    return layer("rect", encoding | {"fill": colour, "stroke": outline}, only, strokeWidth=0.8, aria=False)


def tooltip(*names: str, **numbers: str) -> list[Spec]:
    """Text fields, then number fields with their formats."""
    kinds = {name: {"type": "nominal"} for name in names}
    kinds |= {name: {"type": "quantitative", "format": form} for name, form in numbers.items()}
    return [{"field": name, "title": name.replace("_", " "), **kind} for name, kind in kinds.items()]


def named(field: str, names: Iterable[object], most: int = 24, padding: float = 0.0, **axis: Any) -> Spec:
    """An axis of positions, each shown as its name."""
    labels = short(names, most)
    lookup = {"labelExpr": f"{literal(labels)}[datum.value]", "labelPadding": 5}
    return {
        "field": field,
        "type": "ordinal",
        "scale": {"type": "band", "domain": list(range(len(labels))), "paddingInner": padding},
        "axis": {"title": None, "ticks": False, "domain": False, **lookup, **axis},
    }


def named_across(field: str, names: Iterable[object], step: float, most: int = 24, **axis: Any) -> Spec:
    """As `named`, along the horizontal: names are turned if they are wider than `step`."""
    labels = short(names, most)
    angle = 0 if longest(labels) <= step else -45 if step >= 18 else -90
    return named(field, labels, most, labelAngle=angle, **axis)


def longest(labels: Iterable[str]) -> float:
    """About the width of the longest label."""
    return LETTER * max(map(len, labels), default=0)


def key(field: str, names: Sequence[object], colours: Iterable[str], **legend: Any) -> Spec:
    """Colours by position, with a legend of their names."""
    labels = short(names, 28)
    room = WIDTH + 40
    columns = 0 if sum(longest([name]) + 22 for name in labels) < room else room // (longest(labels) + 26)
    lookup = {"labelExpr": f"{literal(labels)}[datum.value]", "columns": int(columns)}
    return {
        "field": field,
        "type": "nominal",
        "scale": {"domain": list(range(len(labels))), "range": list(colours)},
        "legend": {"title": None, **lookup, **legend},
    }


def diverging(field: str, limit: float, colours: Sequence[str], title: str | None, **legend: Any) -> Spec:
    """Colours that are white at zero and full at either `limit`. Without a title there is no legend."""
    ticks = {"title": title, "values": [-limit, 0, limit], "format": ".2~g"}
    domain = np.linspace(-limit, limit, len(colours)).tolist()
    scale = {"domain": domain, "range": list(colours), "clamp": True, "interpolate": "lab"}
    return {
        "field": field,
        "type": "quantitative",
        "scale": scale,
        "legend": ticks | legend if title else None,
    }


def extent(*values: ArrayLike, margin: float = 0.04, log: bool = False) -> tuple[float, float]:
    """A range that holds the finite values, with a margin. It is never empty."""
    known = np.concatenate([np.asarray(own, dtype=float).ravel() for own in values])
    known = np.log(known[known > 0]) if log else known
    known = known[np.isfinite(known)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
    room = margin * (high - low) if high - low > 1e-12 * abs(high) else 0.5 if log else abs(high) / 10 or 1.0
    ends = np.array([low - room, high + room])
    low, high = np.exp(ends) if log else ends
    return float(low), float(high)


def is_wide_ranging(*values: ArrayLike) -> bool:
    """Whether the values are positive and call for a logarithmic axis."""
    low, high = extent(*values, margin=0)
    return low > 0 and high > 30 * low


def number(
    field: str, title: str | None, domain: tuple[float, float], log: bool = False, **axis: Any
) -> Spec:
    """A numeric axis over exactly `domain`."""
    size = max(map(abs, domain))
    ticks: Spec = {"tickCount": 5} | ({} if 1e-3 < size < 1e6 else {"format": ".4~e", "tickCount": 4})
    if log:
        ticks = {"values": _log_ticks(*domain), "labelExpr": _LOG_LABEL}
    if "values" in ticks | axis:  # Or Vega would keep only some of them.
        ticks["tickCount"] = 100
    kind = {"type": "log"} if log else {"type": "linear", "zero": False}
    return {
        "field": field,
        "type": "quantitative",
        "scale": {"domain": list(domain), "nice": False, **kind},
        "axis": {"title": title, "labelOverlap": "greedy", "labelSeparation": 4, **ticks, **axis},
    }


def whole(field: str, title: str, domain: tuple[float, float], form: str = ",d") -> Spec:
    """A numeric axis of whole numbers."""
    return number(field, title, domain, tickMinStep=1, format=form)


def percentage(field: str, title: str | None, domain: tuple[float, float], **axis: Any) -> Spec:
    """A numeric axis of fractions."""
    return number(field, title, domain, format=",~%" if max(map(abs, domain)) < 1e4 else ".0e", **axis)


def signed_root(axis: Spec) -> Spec:
    """A `number` axis about zero, on a square-root scale."""
    top = 10.0 ** np.floor(np.log10(max(map(abs, axis["scale"]["domain"]))))
    ticks = [float(sign * top * step) for sign in (-1, 1) for step in (0.2, 1, 5)]
    placed = {"values": sorted([0.0, *ticks]), "tickCount": 100, "format": "~g"}
    return axis | {"scale": axis["scale"] | {"type": "sqrt"}, "axis": axis["axis"] | placed}


def _log_ticks(low: float, high: float) -> list[float]:
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    steps = [1, 2, 5] if high < 100 * low else [1, 3] if high < 1000 * low else [1]
    ticks = np.outer(powers, steps).ravel()
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    return [float(tick) for tick in ticks[:: len(ticks) // 8 + 1]]
