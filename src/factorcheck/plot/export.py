"""The public form of each registered chart: a function that returns an Altair chart."""

import inspect
import json
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import altair as alt

from factorcheck.core.errors import InputError, whole_number
from factorcheck.plot.figure import CHARTS, ChartEntry, Figure
from factorcheck.plot.sources import study_of
from factorcheck.plot.style import CONFIG


def _to_altair(figure: Figure) -> alt.LayerChart:
    """The chart with its note under the title."""
    spec = figure.spec()
    if figure.note:
        spec["title"]["subtitle"] = figure.wrapped(figure.note, 4.9)
    if not figure.layers:
        spec |= {"height": 1, "layer": [{"mark": "point"}]}
    chart: alt.LayerChart = alt.LayerChart.from_dict(spec | {"data": {"values": []}})
    chart.data = figure.table
    text = figure.table.select_dtypes(exclude=["number", "bool"]).to_numpy()
    if any("<" in str(cell) for cell in text.ravel()):
        # Altair writes data into a script element unescaped. JSON inside a string keeps its own escapes.
        records = figure.table.astype(object).where(figure.table.notna(), None).to_dict("records")
        values = json.dumps(records).replace("<", r"\u003c")
        chart.data = alt.InlineData(values=values, format=alt.JsonDataFormat(type="json"))
    return cast(alt.LayerChart, chart.configure(**CONFIG))


def panels(*charts: alt.LayerChart | alt.ConcatChart, columns: int = 3) -> alt.ConcatChart:
    """Several charts as one figure, each with its own legend. Altair's `|` refuses charts that are styled."""
    whole_number("columns", columns)
    if not charts or not all(isinstance(chart, alt.TopLevelMixin) for chart in charts):
        raise InputError("`panels` takes one chart or more, such as fc.plot.explained(result).")
    plain = [chart.copy(deep=False) for chart in charts]
    for chart in plain:
        chart.config = alt.Undefined
    own = alt.ScaleResolveMap(color="independent", fill="independent", stroke="independent")
    joined = alt.ConcatChart(concat=plain, columns=columns, spacing=30, resolve=alt.Resolve(scale=own))
    return cast(alt.ConcatChart, joined.configure(**CONFIG))


def _public(entry: ChartEntry) -> Callable[..., alt.LayerChart | alt.ConcatChart]:
    @wraps(entry.build)
    def whole(*arguments: Any, **keywords: Any) -> alt.LayerChart:
        return _to_altair(entry.build(*arguments, **keywords))

    @wraps(entry.build)
    def by_view(result: Any, view: str | None = None, *more: Any, **keywords: Any) -> Any:
        views = list(study_of(result).views) if view is None else [view]
        charts = [whole(result, name, *more, **keywords) for name in views]
        return charts[0] if len(charts) == 1 else panels(*charts)

    signature = inspect.signature(entry.build)
    if not entry.per_view:
        vars(whole)["__signature__"] = signature.replace(return_annotation="altair.LayerChart")
        return whole
    first, second, *others = signature.parameters.values()
    optional = second.replace(default=None, annotation=str | None)
    vars(by_view)["__signature__"] = inspect.Signature([first, optional, *others])
    return by_view


globals().update({name: _public(entry) for name, entry in CHARTS.items()})
