"""The chart of the numbers behind a finding."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.checks.kinds import KINDS
from factorcheck.core.errors import InputError, counted, whole_number
from factorcheck.plot import encodings as vl
from factorcheck.plot import forms
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sources import feature_names, sentences, short, study_of, wrong_result
from factorcheck.plot.style import FAINT, SHARED, WIDTH


@chart("findings")
def evidence(result: Any, number: int = 1) -> Figure:
    """The numbers that a finding of a `Check` quotes. Findings are counted from 1, as they are printed."""
    findings = getattr(result, "findings", None)
    if not isinstance(findings, list):
        raise wrong_result(result, "check")
    if whole_number("number", number) > len(findings):
        raise InputError(f"There is no finding {number}: the check has {counted(len(findings), 'finding')}.")
    finding = findings[number - 1]
    title, own = KINDS[finding.kind].title, finding.evidence
    if own is None or not np.isfinite(own.values).any():
        return Figure(title, "The finding has no numbers to draw.")
    views = [view for view in finding.views if view in study_of(result).views]
    labels = feature_names(result, views[0], own.labels) if own.of == "feature" and views else own.labels
    table = pd.DataFrame({"name": short(labels, 28), "value": own.values, "text": map(own.text, own.values)})
    table = table.assign(row=table.index, colour=np.where(table.index < own.marked, SHARED, FAINT))
    table["value"] = table["value"].where(np.isfinite(table["value"]))
    rows = vl.named("row", table["name"], 28, padding=0.3, labelFontSize=10)
    scale = vl.percentage if own.is_fraction else vl.number
    x = scale("value", None, vl.extent(table["value"], [0, own.limit]), tickCount=3)
    layers = [forms.bars(rows, x, vl.tooltip("name", value=".4~g")), forms.value_column(rows, table["text"])]
    if has_limit := np.isfinite(own.limit):
        layers.append(vl.reference("x", own.limit, dashed=True))
    note = sentences(
        f"Dashed: {own.limit_label[:1].lower()}{own.limit_label[1:]}, {own.text(own.limit)}."
        if has_limit
        else "",
        "Grey bars are for comparison." if own.marked < len(table) else "",
    )
    width = max(WIDTH - vl.longest(table["name"]), 130)
    title = own.measure[:1].upper() + own.measure[1:]
    return Figure(title, note, table, layers, width, len(table) * (22 if len(table) <= 6 else 13))
