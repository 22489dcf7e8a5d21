"""Size factors, feature scales and backgrounds that a tool took from its data, and did not save."""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import has_ids
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.linalg.solver import Constraints, solve_scores
from factorcheck.linalg.terms import TransposedTerm
from factorcheck.model.data import View
from factorcheck.model.model import Model
from factorcheck.model.records import FEATURE_DEVIATIONS, MEAN_COUNTS, Origin, Unsaved
from factorcheck.model.size_rule import SizeRule
from factorcheck.stats.residual_sums import DIVERGENCE
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.principal_axes import misfit, projected

#: Scores in a rounded table still follow their data this closely.
ROUNDED_SCORES = 1e-4
#: On a part of the data, a scaled PCA keeps a slope this near 1, and this part of an unscaled one's error.
SLOPE_ERROR, CLOSER = 0.15, 0.9


def with_unsaved_terms(study: Study) -> Model:
    """The study's own model, if its tool left none."""
    model = study.model
    for name, view in study.views.items():
        if model.origin and model.origin.clips_means and not model.is_projected:
            model = _with_background(model, view)
        if (origin := model.origin) is None or name not in origin.unsaved:
            continue
        if MEAN_COUNTS in origin.unsaved[name].scalings:
            model = _with_size_factors(model, origin, view, study.samples)
        elif FEATURE_DEVIATIONS in origin.unsaved[name].scalings:
            model = _with_feature_scales(model, origin, view)
    return model


def _with_background(model: Model, view: AlignedView) -> Model:
    """A count that is fitted as 0 has an infinite loss. Its feature gets the intercept that fits it best."""
    if not (view.family.describes_counts and view.family.link.is_identity):
        return model
    losses = view.sums.residuals().total("features")[:, DIVERGENCE]
    columns = np.flatnonzero(~np.isfinite(losses))
    if not len(columns):
        return model
    narrow, background = view.predictor.select(None, columns), np.zeros(len(model.loadings[view.name]))
    term = TransposedTerm.of(view.matrix.select(None, columns), narrow, np.ones((len(view.rows), 1)))
    start = view.summary.overall.mean[columns, None] / model.size_factors[view.name].mean()
    found = solve_scores([term], len(columns), Constraints(True, np.zeros(1), np.zeros(1)), start)
    background[view.model_columns[columns]] = found.scores[:, 0]
    message = (
        "The file's scores and loadings are cut off at 0, and fit 0 to some counts of "
        f"{counted(len(columns), 'feature')} ({listing(view.features[columns], 3)}). Each of those was given "
        "the constant background that fits it best, without which the deviance would be infinite."
    )
    raised = model.intercepts | {view.name: model.intercepts[view.name] + background}
    return model.with_terms(intercepts=raised).with_details(notes=[Note(view.name, "recovered", message)])


def _with_size_factors(model: Model, origin: Origin, view: AlignedView, samples: pd.Index) -> Model:
    """The view stays unsaved if the data lack samples, since their size factors are still unknown."""
    features = model.loadings[view.name].index
    if len(view.features) < len(features):
        raise InputError(
            f"View {view.name!r}: {origin.tool} took each sample's size factor from all the fitted features, "
            f"but the data lack {listing(features.delete(view.model_columns))}. Pass the fitted counts."
        )
    view.summary  # noqa: B018 - refuses what are not counts
    sizes, rates = np.ones(len(model.samples)), np.ones(len(features))
    is_whole = len(samples) == len(sizes)
    rows = view.rows if is_whole else model.samples.get_indexer(samples[view.rows])
    rule = SizeRule(view.features.tolist() if has_ids(view.features) else None, rates.tolist())
    sizes[rows] = rule.size_factors(View(view.matrix, samples[view.rows], view.features), view.name)
    unsaved = {name: own for name, own in origin.unsaved.items() if name != view.name or not is_whole}
    message = f"The size factors were not saved; they are each sample's mean count, as in {origin.tool}."
    return model.with_terms(size_factors={**model.size_factors, view.name: sizes}).with_details(
        origin=replace(origin, unsaved=unsaved),
        size_rules={**model.size_rules, view.name: rule},
        notes=[Note(view.name, "recovered", message)],
    )


def _with_feature_scales(model: Model, origin: Origin, view: AlignedView) -> Model:
    """Only if the scores are exactly the projection of the standardised data, and not that of the data.

    Of a part of the data that cannot be known, so there the closer fit decides.
    """
    name, moments = view.name, view.summary.overall
    unsaved = {**origin.unsaved, name: Unsaved(origin.unsaved[name].centrings)}
    model = model.with_details(origin=replace(origin, unsaved=unsaved))
    if len(view.rows) < 2:
        return model
    spreads = np.sqrt(np.nan_to_num(ratio(moments.total_ss, moments.count)))
    spreads = np.where(spreads > 0, spreads, 1.0)
    standardised = projected(view, spreads)
    # R divides by n - 1, and scikit-learn by n.
    corrections = 1.0, np.sqrt(len(view.rows) / (len(view.rows) - 1))
    left, correction = min((misfit(standardised / own, view.scores), own) for own in corrections)
    loadings = model.loadings[name]
    is_exact = left < min(ROUNDED_SCORES, misfit(projected(view), view.scores))
    is_part = moments.count.sum() < len(model.samples) * len(loadings)
    if not (is_exact or (is_part and _fits_when_scaled(view, spreads))):
        return model
    if len(view.features) < len(loadings):
        raise InputError(
            f"View {name!r}: the scores seem to be those of features scaled to unit variance, and the data "
            f"lack {listing(loadings.index.delete(view.model_columns))}, whose scales were not saved. Pass "
            "all the fitted features, under the names that the loadings have."
        )
    deviations = np.empty(len(loadings))
    deviations[view.model_columns] = spreads * correction
    r2 = view.scores.var(axis=0).sum() * correction**2 / np.count_nonzero(moments.total_ss)
    message = (
        "The scores are those of features scaled to unit variance, as by prcomp(scale=TRUE). The loadings "
        f"and all results are in the data's units. Of the scaled features, the model explains {r2:.2%}."
    )
    if not is_exact:
        message += " These data are not all that was fitted, so the scales are estimates."
    return model.with_terms(loadings={name: loadings.mul(deviations, axis=0)}).with_details(
        weights={name: pd.Series(deviations**-2.0, loadings.index)}, notes=[Note(name, "recovered", message)]
    )


def _fits_when_scaled(view: AlignedView, spreads: Array) -> bool:
    """Whether loadings times the features' spreads fit at the right size, and better than as given."""
    given, scaled = (
        reduce(add, own.sums.energies)
        for own in (view, view.with_fit(loadings=view.loadings * spreads[:, None]))
    )
    before, after = (own.residual_ss - own.offset_ss for own in (given, scaled))
    slope = ratio(scaled.data_cross.sum(), scaled.fitted_energy)
    return bool(abs(slope - 1) < SLOPE_ERROR and after < CLOSER * before)
