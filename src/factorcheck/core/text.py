"""Results as plain text and as notebook HTML."""

import html
import math
import re
import textwrap
from collections.abc import Iterable, Sequence

import pandas as pd

from factorcheck.core.quantities import QUANTITIES

WIDTH = 100
#: Text as `repr` writes it, which is how every message quotes an id.
QUOTED = r"""(?<![\w=])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
#: A longer id, such as a group of proteins, is shortened where a note is printed.
LONGEST_QUOTED = 60
_RANK = re.compile(r"\s*([a-z])__(.*)")


def percent(fraction: float) -> str:
    """'45.6%', or 'n/a' for an undefined value."""
    if math.isnan(fraction):
        return "n/a"
    return f"{fraction:z,.1%}" if abs(fraction) < 1e4 else f"{100 * fraction:.1e}%"


def number(value: float) -> str:
    """Three significant digits, or 'n/a'."""
    return "n/a" if math.isnan(value) else f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:z.3g}"


def probability(value: float) -> str:
    """A p or q to one digit. The tiniest mean no more than "very small", and can round to 0."""
    return f"{value:.1g}" if value > 1e-10 else "< 1e-10"


def printable(text: object, most: int | None = None) -> str:
    """Text without control characters, which a terminal would obey, shortened in the middle to `most`."""
    plain = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))
    if most is None or len(plain) <= most:
        return plain
    return f"{plain[: most // 2]}…{plain[1 + most // 2 - most :]}"


def last_rank(name: str) -> str:
    """'g__Blautia' of a whole lineage; where the last ranks are blank, the last that is named."""
    if "__" not in name:
        return name
    ranks = [_RANK.fullmatch(part) for part in re.split("[;|]", name.rstrip("; "))]
    named = [rank for rank in ranks if rank and rank[2].strip()]
    if len(ranks) < 2 or not all(ranks) or not named:
        return name
    # Greengenes gives a species without its genus.
    is_epithet = named[-1][1] == "s" and named[-1][2][0].islower() and len(named) > 1
    last = f"{named[-2][2]} {named[-1][2]}" if is_epithet else named[-1][2]
    return last if named[-1] is ranks[-1] else f"{last} (unclassified)"


def wrap(text: str, first: str = "", rest: str = "  ") -> str:
    """A paragraph that fits the screen."""
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def text_table(rows: Iterable[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    cells = [[printable(cell, 32) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells)
    return "\n".join(f"  {line}".rstrip() for line in lines)


def notes_text(notes: pd.DataFrame, most: int = 4) -> str:
    """Every warning and the first few notes. A note that several views have is shown once."""
    lines, shown = [], 0
    grouped = notes.groupby(["level", "message"], sort=False)["view"]
    for (level, message), views in grouped:
        if level == "warning" or shown < most:
            shown += level != "warning"
            where = ", ".join(view for view in views.unique() if view)
            text = re.sub(QUOTED, lambda name: printable(name[0], LONGEST_QUOTED), str(message))
            lines.append(wrap(f"{level.capitalize()}{f' ({where})' if where else ''}: {text}"))
    if len(lines) < grouped.ngroups:
        lines.append(f"{grouped.ngroups - len(lines)} more in the notes table.")
    return "\n".join(lines)


def paragraphs(*parts: str) -> str:
    """The parts that are not empty, a blank line apart."""
    return "\n\n".join(part for part in parts if part)


def html_table(title: str, table: pd.DataFrame) -> str:
    """A table for a notebook, with each quantity under its label and fractions as percentages."""
    shown = table.copy()
    for name in table.select_dtypes("float").columns:
        shown[name] = table[name].map(
            percent if name in QUANTITIES and QUANTITIES[name].is_fraction else number
        )
    shown.columns = [QUANTITIES[name].label if name in QUANTITIES else name for name in table.columns]
    with pd.option_context("display.max_colwidth", None):
        return f"<h4>{html.escape(title)}</h4>{shown.to_html(max_rows=60, border=0)}" if len(table) else ""
