"""Colours and type, shared by the charts and the page."""

from typing import Any

from factorcheck.study.aligned import Study

#: Okabe and Ito's palette, then part of Paul Tol's muted one. Both are safe for colour-blind readers.
VIEW_COLOURS = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
    "#882255", "#999933", "#44aa99", "#332288", "#cc6677", "#117733",
)  # fmt: skip
INK, MUTED, FAINT, BLANK = "#1f2430", "#5d6575", "#c9ced6", "#eef0f3"
#: From negative through zero to positive, after ColorBrewer's RdBu and PuOr.
SIGNED = ("#2166ac", "#92c5de", "#ffffff", "#f4a582", "#b2182b")
SHARES = ("#b35806", "#fdb863", "#ffffff", "#b2abd2", "#432180")
SHARED, SPECIFIC, OFFSET, UNEXPLAINED = "#432180", "#a89fd3", "#e08214", "#dfe2e7"
KNOWN = "#80cdc1"

#: The plotting area of a chart that fits one column of a journal, or a phone; and of a wide one.
WIDTH, HEIGHT, WIDE = 280, 180, 600
#: What a wide chart may shrink to on a phone.
NARROW = 220
#: About the width of a letter in a label.
LETTER = 6.0

_LETTERING = {
    "labelColor": INK,
    "labelFontSize": 11,
    "titleColor": INK,
    "titleFontSize": 11,
    "titleFontWeight": "normal",
}
CONFIG: dict[str, Any] = {
    "font": "Helvetica, Arial, 'Liberation Sans', sans-serif",
    "background": "white",
    "view": {"stroke": None},
    "title": {
        "anchor": "start",
        "color": INK,
        "fontSize": 13,
        "lineHeight": 16,
        "offset": 10,
        "subtitleColor": MUTED,
        "subtitleFontSize": 10.5,
        "subtitleLineHeight": 13,
    },
    "axis": {
        **_LETTERING,
        "domainColor": MUTED,
        "tickColor": MUTED,
        "tickSize": 4,
        "grid": False,
        "labelLimit": 240,
        "titlePadding": 6,
    },
    "legend": {
        **_LETTERING,
        "orient": "bottom",
        "offset": 10,
        "columnPadding": 10,
        "gradientLength": 150,
        "gradientThickness": 9,
        "labelLimit": 200,
        "symbolOpacity": 1,
        "titleLimit": 320,
    },
    "text": {"color": INK, "fontSize": 11},
}


def view_colours(study: Study) -> dict[str, str]:
    """Each view's colour, the same in every chart."""
    return {name: VIEW_COLOURS[place % len(VIEW_COLOURS)] for place, name in enumerate(study.views)}
