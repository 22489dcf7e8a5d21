"""Counts as cNMF normalises them: optionally per million, then each gene over its standard deviation."""

from dataclasses import replace

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import pair_features
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.matrix.rescaled import Rescaled
from factorcheck.model.data import Data, View
from factorcheck.model.model import Model
from factorcheck.stats.moments import summarise

MILLION = 1e6


def scale_genes(
    view: View, name: str, genes: pd.Index, totals: Array | None = None, deviations: Array | None = None
) -> tuple[View, Array]:
    """`genes` over their standard deviations, and those. With the rows' `totals`, per million first."""
    columns = pair_features(genes, view.features, f"View {name!r}")
    if (columns < 0).any():
        raise InputError(f"View {name!r} lacks the genes {listing(genes[columns < 0])}. Pass all the counts.")
    chosen = view.select(None, columns)
    by_row = np.ones(len(view.samples)) if totals is None else np.where(totals > 0, totals / MILLION, 1.0)
    if deviations is None:
        moments = summarise(Rescaled(chosen.matrix, by_row), name, genes).overall
        deviations = np.sqrt(ratio(moments.total_ss, moments.count - 1))
        deviations = np.where(deviations > 0, deviations, 1.0)
    return replace(chosen, matrix=Rescaled(chosen.matrix, by_row, deviations)), deviations


def raw_totals(view: View, name: str) -> Array | None:
    """The row totals of counts or of values per million; None for data that were processed further."""
    summary = summarise(view.matrix, name, view.features)
    return summary.row_total if summary.is_counts or np.allclose(summary.row_total, MILLION, 1e-4) else None


def normalised_like(model: Model, data: Data) -> Data:
    """Raw counts in the units of a model whose tool normalised them. Anything else is left as it is."""
    recipe = None if model.origin is None else model.origin.details.get("normalisation")
    if recipe is None or len(data.views) > 1:
        return data
    name = data.views[0]
    totals = None if isinstance(data[name].matrix, Rescaled) else raw_totals(data[name], name)
    if totals is None:
        return data
    genes = model.loadings[model.views[0]].index
    deviations = None if recipe["deviations"] is None else np.array(recipe["deviations"])
    if deviations is None and not model.samples.isin(data[name].samples).all():
        raise InputError(
            f"View {name!r}: cNMF did not save the deviations by which it divided the counts, and they "
            'cannot be taken from other cells. Pass the fitted cells, or read the model with pairing="tpm".'
        )
    view, _ = scale_genes(data[name], name, genes, totals if recipe["per_million"] else None, deviations)
    steps = "per million, then " * recipe["per_million"] + "each fitted gene over its standard deviation"
    note = Note(name, "reading", f"The counts were normalised as cNMF does: {steps}.")
    metadata = data.metadata if data.metadata.shape[1] else None
    return Data({name: view}, metadata=metadata, notes=[*data.reading_notes, note])
