"""Charts of what went into the fit: which samples each view has, and how the fitter converged."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import counted
from factorcheck.core.numerics import evenly_spaced
from factorcheck.core.types import Array
from factorcheck.model.model import Model
from factorcheck.plot import encodings as vl
from factorcheck.plot import forms
from factorcheck.plot.encodings import Spec
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sources import sentences, short, shown_views, study_of
from factorcheck.plot.style import BLANK, NARROW, SHARED, WIDE, view_colours
from factorcheck.study.aligned import Study

MOST_COLUMNS, MOST_ITERATIONS = 300, 200


@chart("inputs")
def coverage(result: Any) -> Figure:
    """Samples x views: how much of each sample each view has observed."""
    study = study_of(result)
    views, note = shown_views(study)
    observed = np.zeros((len(views), len(study.samples)))
    for row, view in zip(observed, map(study.view, views), strict=True):
        row[view.rows] = view.summary.row_count / len(view.features)
    if not observed.any():
        return Figure("Samples in each view", sentences("No entry is observed.", note))
    order = np.lexsort([-observed.sum(axis=0), *(observed[::-1] == 0)])
    starts, table = sample_bins(study, views, order)
    sums = np.add.reduceat(observed[:, order], starts, axis=1).ravel()
    table["observed"] = sums / (table["end"] - table["start"])
    colours = np.repeat(list(view_colours(study).values())[: len(views)], len(starts))
    table["colour"] = list(map(_tinted, colours, table["observed"]))
    labels = list(map("{} ({:,})".format, short(views, 20), (observed > 0).sum(axis=1)))
    encoding = strips(labels, len(order), "samples, sorted by the views that have them", observed=".1%")
    binned = f"Binned: a column averages up to {-(-len(order) // len(starts)):,} samples."
    reading = "Grey is absent; paler colour means more missing entries. Sample counts are in brackets."
    note = sentences(reading, binned if len(starts) < len(order) else "", note)
    layers = [vl.seamless(encoding, vl.own_colour(), "datum.observed > 0")]
    return Figure("Samples in each view", note, table, layers, WIDE - 80, strip_height(views), BLANK, NARROW)


def _tinted(colour: str, observed: float) -> str:
    """The colour itself where everything is observed, and paler where less is."""
    channels = np.array(list(bytes.fromhex(colour[1:])))
    return "#" + bytes((255 - (255 - channels) * (0.2 + 0.8 * observed)).astype(np.uint8)).hex()


def strip_height(views: list[str]) -> int:
    """The height of a chart of `sample_bins`."""
    return len(views) * (38 if len(views) <= 4 else 24)


def sample_bins(study: Study, views: list[str], order: Array) -> tuple[Array, pd.DataFrame]:
    """Where each bin of the ordered samples starts; and a row for each view and bin."""
    edges = evenly_spaced(len(order) + 1, MOST_COLUMNS + 1)
    names = [
        name + (f" and {size - 1:,} more" if size > 1 else "")
        for name, size in zip(short(study.samples[order[edges[:-1]]]), np.diff(edges), strict=True)
    ]
    row, column = np.divmod(np.arange(len(views) * len(names)), len(names))
    columns = {"view": pd.Categorical(short(views))[row], "sample": pd.Categorical(names)[column]}
    return edges[:-1], pd.DataFrame(columns | {"row": row, "start": edges[column], "end": edges[column + 1]})


def strips(labels: list[str], n_samples: int, title: str, **numbers: str) -> Spec:
    """The positions of a chart of `sample_bins`, and its tooltip with the formats of its `numbers`."""
    x, y = vl.whole("start", title, (0, n_samples)), vl.named("row", labels, 34, padding=0.15)
    return {"x": x, "x2": vl.column("end"), "y": y, "tooltip": vl.tooltip("view", "sample", **numbers)}


@chart("inputs")
def convergence(result: Any) -> Figure:
    """The fitter's objective at each iteration, from a `Model` or its check."""
    model = result if isinstance(result, Model) else study_of(result).model
    stored = model.origin.trace if model.origin else ()
    trace = np.array(model.fit.trace if model.fit else stored, dtype=float)
    known = np.flatnonzero(np.isfinite(trace))
    if not len(known):
        return Figure("Convergence", "The model holds no trace of its fit.")
    ending = "Stopped" if model.fit is None else "Converged" if model.fit.converged else "Not converged"
    title = f"{ending} after {counted(len(trace), 'iteration')}"
    kept = known[evenly_spaced(len(known), MOST_ITERATIONS)]
    excess = np.abs(trace[kept] - trace[known[-1]])
    table = pd.DataFrame({"iteration": kept + 1, "objective": trace[kept], "excess": excess})[excess > 0]
    if len(table) < 2:
        return Figure(title, "The objective took too few values to draw.")
    encoding = {
        "x": vl.whole("iteration", "iteration", (0, len(trace))),
        "y": vl.number("excess", "distance from final objective", vl.extent(excess, log=True), log=True),
        "color": {"value": SHARED},
        "tooltip": vl.tooltip(iteration="d", objective=".6~g"),
    }
    note = f"Drawn at {MOST_ITERATIONS} of them." if len(kept) < len(known) else ""
    return Figure(title, note, table, forms.joined_points(encoding, 10), height=140)
