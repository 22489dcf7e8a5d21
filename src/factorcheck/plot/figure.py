"""A chart as a table and plain Vega-Lite, which the page embeds and `fc.plot` turns into Altair.

Importing Altair and validating its objects would take longer than all the rest of the page.
"""

from __future__ import annotations

import inspect
import json
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import pandas as pd

from factorcheck.core.errors import InputError, whole_number
from factorcheck.plot.encodings import Spec, literal
from factorcheck.plot.sources import study_of
from factorcheck.plot.style import CONFIG, HEIGHT, WIDTH

if TYPE_CHECKING:
    from altair import ConcatChart, LayerChart

Arguments = ParamSpec("Arguments")
Chart = TypeVar("Chart", bound="LayerChart | ConcatChart")


@dataclass(frozen=True)
class Figure:
    """One chart. Without layers there is nothing to draw, and `note` says why."""

    title: str
    #: How the data were chosen, binned or thinned. It holds none of the user's text.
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
        lines = self._wrapped(self.title, 7.0)
        text = {"expr": literal(lines)} if "<" in self.title else lines
        spec = {"title": {"text": text}, "width": self.width, "height": self.height, "layer": self.layers}
        return spec | ({"view": {"fill": self.backdrop}} if self.backdrop else {})

    def to_altair(self) -> LayerChart:
        """The chart with its note under the title, not yet styled."""
        import altair as alt

        spec = self.spec()
        if self.note:
            spec["title"]["subtitle"] = self._wrapped(self.note, 4.9)
        if not self.layers:
            spec |= {"height": 1, "layer": [{"mark": "point"}]}
        chart: LayerChart = alt.LayerChart.from_dict(spec | {"data": {"values": []}})
        chart.data = self.table
        text = self.table.select_dtypes(exclude=["number", "bool"]).to_numpy()
        if any("<" in str(cell) for cell in text.ravel()):
            # Altair writes data into a script element unescaped. JSON inside a string keeps its own escapes.
            records = self.table.astype(object).where(self.table.notna(), None).to_dict("records")
            values = json.dumps(records).replace("<", r"\u003c")
            chart.data = alt.InlineData(values=values, format=alt.JsonDataFormat(type="json"))
        return chart

    def _wrapped(self, text: str, letter: float) -> list[str]:
        return textwrap.wrap(text, int(max(self.width + 50, 330) / letter))


def _styled(chart: Chart) -> Chart:
    styled: Chart = chart.configure(**CONFIG)
    return styled


def panels(*charts: LayerChart | ConcatChart, columns: int = 3) -> ConcatChart:
    """Several charts as one figure, each with its own legend. Altair's `|` refuses charts that are styled."""
    import altair as alt

    whole_number("columns", columns)
    if not charts or not all(isinstance(chart, alt.TopLevelMixin) for chart in charts):
        raise InputError("`panels` takes one chart or more, such as fc.plot.explained(result).")
    plain = [chart.copy(deep=False) for chart in charts]
    for chart in plain:
        chart.config = alt.Undefined
    own = alt.ScaleResolveMap(color="independent", fill="independent", stroke="independent")
    return _styled(alt.ConcatChart(concat=plain, columns=columns, spacing=30, resolve=alt.Resolve(scale=own)))


def as_chart(build: Callable[Arguments, Figure]) -> Callable[Arguments, LayerChart]:
    """The public form of a function that builds a figure."""

    @wraps(build)
    def chart(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> LayerChart:
        return _styled(build(*arguments, **keywords).to_altair())

    chart.__signature__ = inspect.signature(build).replace(return_annotation="altair.LayerChart")  # type: ignore[attr-defined]
    return chart


def as_view_chart(
    build: Callable[Concatenate[Any, str, Arguments], Figure],
) -> Callable[..., LayerChart | ConcatChart]:
    """As `as_chart`, for a figure of one view. Without a view, the chart has a panel for each."""

    @wraps(build)
    def chart(result: Any, view: str | None = None, *more: Any, **keywords: Any) -> LayerChart | ConcatChart:
        views = list(study_of(result).views) if view is None else [view]
        charts = [_styled(build(result, name, *more, **keywords).to_altair()) for name in views]
        return charts[0] if len(charts) == 1 else panels(*charts)

    first, second, *others = inspect.signature(build).parameters.values()
    parameters = [first, second.replace(default=None, annotation=str | None), *others]
    chart.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return chart
