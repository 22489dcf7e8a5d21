"""A chart as a table and plain Vega-Lite, which the page embeds and `fc.plot` turns into Altair.

Importing Altair and validating its objects would take longer than all the rest of the page.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import pandas as pd

from factorcheck.plot.encodings import Spec, literal
from factorcheck.plot.style import HEIGHT, WIDTH

Build = TypeVar("Build", bound=Callable[..., "Figure"])


@dataclass(frozen=True)
class Figure:
    """One chart. Without layers there is nothing to draw, and `note` says why."""

    title: str
    #: How the data were chosen, binned or thinned.
    note: str = ""
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    layers: list[Spec] = field(default_factory=list)
    width: float = WIDTH
    height: float = HEIGHT
    #: What shows where no mark is drawn.
    backdrop: str | None = None
    #: How narrow the page may draw it, if that is less than `width`.
    least_width: float | None = None

    def spec(self) -> Spec:
        """The Vega-Lite specification, without its data, note or style."""
        lines = self.wrapped(self.title, 7.0)
        text = {"expr": literal(lines)} if "<" in self.title else lines
        spec = {"title": {"text": text}, "width": self.width, "height": self.height, "layer": self.layers}
        return spec | ({"view": {"fill": self.backdrop}} if self.backdrop else {})

    def wrapped(self, text: str, letter: float) -> list[str]:
        """Lines that fit above the chart, in letters of that width."""
        return textwrap.wrap(text, int(max(self.width + 50, 330) / letter))


class ChartEntry(NamedTuple):
    """What `chart` was told about a function that builds a figure."""

    build: Callable[..., Figure]
    section: str
    per_view: bool
    append: bool


CHARTS: dict[str, ChartEntry] = {}


def chart(section: str, *, per_view: bool = False, append: bool = False) -> Callable[[Build], Build]:
    """Register a function under its name, which is also the key by which a kind of finding links to it.

    Args:
        section: The id of the page's section that it belongs to.
        per_view: Whether it takes the name of a view after the result.
        append: Draw it at the end of that section. Otherwise `report.sections` decides where, and whether.
    """

    def register(build: Build) -> Build:
        CHARTS[build.__name__] = ChartEntry(build, section, per_view, append)
        return build

    return register
