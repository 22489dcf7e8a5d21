"""Applies a model's own transform to the data that it is paired with, once."""

from dataclasses import replace

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted
from factorcheck.core.ids import has_ids, pair_features
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.text import percent
from factorcheck.model.data import Data, View
from factorcheck.model.model import Model
from factorcheck.model.transform import MILLION, Transform
from factorcheck.stats.moments import summarise
from factorcheck.study.pairing import view_partners

#: Values per million, in float32 or a rounded table, sum to within this part of a million.
TOTAL_TOLERANCE = 1e-4
#: Without more than this part of a total or a mean log, the rest follows biology as much as depth.
MOST_LACKING = 0.2


def transformed(model: Model, data: Data) -> Data:
    """The data as the model sees them, under their own names."""
    _require_fitted_layers(model, data)
    if not model.transform:
        return data
    views, notes = {name: data[name] for name in data.views}, []
    tool = model.origin.tool if model.origin else "the model"
    for own, name in view_partners(model, data).items():
        transform, view = model.transform.get(own), data[name]
        if transform is None or not is_due(transform, view, name):
            continue
        if transform.lacks_deviations and not model.samples.isin(view.samples).all():
            raise InputError(
                f"View {name!r}: {tool} did not save the deviations by which it divided the counts, and they "
                "cannot be taken from other cells. Pass the fitted cells, or read the model with "
                'pairing="tpm".'
            )
        views[name] = trained(transform, view, name).apply(view, name)
        notes += _lacking_in_totals(transform, view, name)
        if model.fit is None:  # Our own models say so in their notes.
            message = f"The counts were normalised as {tool} does: {transform.description}."
            notes.append(Note(name, "reading", message))
    return data if all(views[name] is data[name] for name in views) else data.with_views(views, notes)


def with_trained_transforms(model: Model, data: Data) -> Model:
    """The model with the deviations that its tool did not save, if these are the counts that were fitted."""
    found = {
        own: trained(transform, data[name], name)
        for own, name in (view_partners(model, data).items() if model.transform else ())
        if (transform := model.transform.get(own)) and transform.lacks_deviations
        if model.samples.isin(data[name].samples).all() and is_due(transform, data[name], name)
    }
    return model.with_terms(transform={**model.transform, **found}) if found else model


def _lacking_in_totals(transform: Transform, view: View, name: str) -> list[Note]:
    """A warning if the rows are normalised over far fewer features than in the fit."""
    ids, weights = transform.log_mean_features, None
    if ids is None and transform.size_rule is not None:
        ids, weights = transform.size_rule.features, transform.size_rule.rates
    if ids is None or not has_ids(view.features):
        return []
    is_lacking = pair_features(pd.Index(ids), view.features, f"View {name!r}") < 0
    if (part := float(np.average(is_lacking, weights=weights))) <= MOST_LACKING:
        return []
    message = (
        f"The data lack {counted(int(is_lacking.sum()), 'feature')}, which made {percent(part)} of what each "
        "sample was normalised by, so results may differ from the fit's. Pass all features, fitted or not."
    )
    return [Note(name, "normalisation", message, "warning")]


def _require_fitted_layers(model: Model, data: Data) -> None:
    """Refuse an X that was read by default, beside the layer that the model describes."""
    for own, name in view_partners(model, data).items() if model.layer else ():
        if (layer := model.view_layer(own)) in data[name].unread_layers:
            raise InputError(
                f"View {name!r} was read from X, but the model was fitted to the layer {layer!r}. Read the "
                f'data with layer="{layer}" (--layer), or with layer="X" if X is meant.'
            )


def is_due(transform: Transform, view: View, name: str) -> bool:
    """Whether the view is still the kind of data that the transform starts from."""
    if view.is_transformed or not transform.counts_only:
        return not view.is_transformed
    summary = summarise(view.matrix, name, view.features)
    totals = MILLION, transform.row_total or MILLION
    return summary.is_counts or any(np.allclose(summary.row_total, own, TOTAL_TOLERANCE) for own in totals)


def trained(transform: Transform, view: View, name: str) -> Transform:
    """The transform, with whatever it lacks taken from the training data."""
    if not transform.lacks_deviations:
        return transform
    unscaled = transform.apply(view, name)
    moments = summarise(unscaled.matrix, name, unscaled.features).overall
    deviations = np.sqrt(ratio(moments.total_ss, moments.count - 1))
    return replace(transform, deviations=np.where(deviations > 0, deviations, 1.0).tolist())
