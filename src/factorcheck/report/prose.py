"""Messages as a page shows them: Python's names become words and links, and feature ids readable names."""

import re
from collections.abc import Collection, Mapping

from markupsafe import Markup, escape

from factorcheck.core.text import QUOTED, printable
from factorcheck.report.blocks import MOST_MESSAGE

_PIECES = re.compile(rf"({QUOTED}|`[^`]+`)")
#: For a member of a result: what to call it, and the chart or table that shows it.
_MEMBERS = {
    "agreement": ("the agreement between views", "agreement"),
    "structure": ("the chart of leftover structure", "structure"),
    "along": ("the charts along the features", "track"),
    "by_fitted": ("the chart of residual against fitted", "by_fitted"),
    "covariates": ("the table of associations", "covariate_table"),
    "samples": ("the table of samples", "sample_table"),
    "features": ("the table of features", "feature_table"),
}


def prose(
    message: str, anchors: Collection[str] = (), place: int = 1, names: Mapping[str, str] | None = None
) -> Markup:
    """`place` is the number of the view that links lead to, and `names` maps quoted ids to better ones."""
    parts = []
    for number, piece in enumerate(_PIECES.split(message)):
        if number % 2 == 0 or piece[0] != "`":
            parts.append(escape(printable((names or {}).get(piece, piece), MOST_MESSAGE)))
        elif member := re.fullmatch(
            r"`(?:result\.)?(?:residuals|variance|result|model)\.(\w+)(?:\(.*\))?`", piece
        ):
            words, chart = _MEMBERS.get(member[1], (f"the {member[1].replace('_', ' ')}", member[1]))
            anchor = next((own for own in (f"{chart}-{place}", chart) if own in anchors), None)
            parts.append(Markup('<a href="#{}">{}</a>').format(anchor, words) if anchor else escape(words))
        else:
            parts.append(Markup("<code>{}</code>").format(printable(piece[1:-1], MOST_MESSAGE)))
        if sum(map(len, parts)) > 2 * MOST_MESSAGE:
            return Markup().join([*parts, "…"])
    return Markup().join(parts)
