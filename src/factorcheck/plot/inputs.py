"""Charts of what went into the fit: which samples each view has, and how the fitter converged."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.align.study import Study
from factorcheck.containers.model import Model
from factorcheck.core.types import Array
from factorcheck.passes.moments import view_summary
from factorcheck.plot import encodings as vl
from factorcheck.plot.encodings import Spec
from factorcheck.plot.figure import Figure
from factorcheck.plot.sources import sentences, short, shown_views, study_of
from factorcheck.plot.style import BLANK, SHARED, WIDE, view_colours

MOST_COLUMNS, MOST_ITERATIONS = 300, 200


def coverage(result: Any) -> Figure:
    """Samples x views: how much of each sample each view has observed."""
    study = study_of(result)
    views, note = shown_views(study)
    observed = np.zeros((len(views), len(study.samples)))
    for row, view in zip(observed, map(study.view, views), strict=True):
        row[view.rows] = view_summary(view).row_count / len(view.features)
    order = np.lexsort([-observed.sum(axis=0), *(observed[::-1] == 0)])
    starts, table = sample_bins(study, views, order)
    table["observed"] = (
        np.add.reduceat(observed[:, order], starts, axis=1) / np.diff([*starts, len(order)])
    ).ravel()
    table["colour"] = pd.Categorical(table["row"].map(dict(enumerate(view_colours(study).values()))))
    labels = [
        f"{name} ({count:,})"
        for name, count in zip(short(views, 20), (observed > 0).sum(axis=1), strict=True)
    ]
    encoding = strips(labels, len(order), "samples, sorted by the views that have them") | {
        "color": vl.own_colour(),
        "opacity": {
            "field": "observed",
            "type": "quantitative",
            "scale": {"domain": [0, 1], "range": [0.15, 1]},
            "legend": None,
        },
        "tooltip": vl.tooltip("view", "sample", observed=".1%"),
    }
    note = sentences(
        "Grey is absent; paler colour means more missing entries. Sample counts are in brackets.",
        f"Binned: a column averages about {len(order) / len(starts):,.1f} samples."
        * (len(starts) < len(order)),
        note,
    )
    layers = [vl.layer("rect", encoding, "datum.observed > 0", aria=False)]
    return Figure("Samples in each view", note, table, layers, WIDE - 80, 26 * len(views), BLANK)


def sample_bins(study: Study, views: list[str], order: Array) -> tuple[Array, pd.DataFrame]:
    """Where each bin of the ordered samples starts; and a row for each view and bin."""
    edges = np.unique(np.linspace(0, len(order), MOST_COLUMNS + 1).round().astype(int))
    names = [
        name + f" and {size - 1:,} more" * int(size > 1)
        for name, size in zip(short(study.samples[order[edges[:-1]]]), np.diff(edges), strict=True)
    ]
    row, column = np.divmod(np.arange(len(views) * len(names)), len(names))
    columns = {"view": pd.Categorical(short(views))[row], "sample": pd.Categorical(names)[column]}
    return edges[:-1], pd.DataFrame(columns | {"row": row, "start": edges[column], "end": edges[column + 1]})


def strips(labels: list[str], n_samples: int, title: str) -> Spec:
    """The positions of a chart of `sample_bins`."""
    across = vl.number("start", title, (0, n_samples), tickMinStep=1, format=",d")
    return {"x": across, "x2": vl.column("end"), "y": vl.named("row", labels, 34, padding=0.15)}


def convergence(result: Any) -> Figure:
    """The fitter's objective at each iteration, for a model that factorcheck fitted, or its check."""
    fit = (result if isinstance(result, Model) else study_of(result).model).fit
    if fit is None or len(fit.trace) < 3:
        reason = (
            "The model holds no trace of its fit." if fit is None else "The fit took under three iterations."
        )
        return Figure("Convergence", reason)
    trace = np.asarray(fit.trace)
    kept = np.unique(np.linspace(0, len(trace) - 1, MOST_ITERATIONS).round().astype(int))
    table = pd.DataFrame(
        {"iteration": kept + 1, "objective": trace[kept], "excess": np.abs(trace[kept] - trace[-1])}
    )
    table = table[np.isfinite(table["excess"]) & (table["excess"] > 0)]
    if table.empty:
        return Figure("Convergence", "The objective did not change: the start was already the optimum.")
    encoding = {
        "x": vl.number("iteration", "iteration", (1, len(trace)), tickMinStep=1, format=",d"),
        "y": vl.number(
            "excess", "distance from final objective", vl.extent(table["excess"], log=True), log=True
        ),
        "tooltip": vl.tooltip(iteration="d", objective=".6~g"),
    }
    title = f"{'Converged' if fit.converged else 'Not converged'} after {len(trace):,} iterations"
    layers = [
        vl.layer("line", encoding, color=SHARED, strokeWidth=1.5),
        vl.layer("circle", encoding, color=SHARED, size=10),
    ]
    return Figure(
        title, f"Drawn at {MOST_ITERATIONS} of them." * (len(kept) < len(trace)), table, layers, height=140
    )
