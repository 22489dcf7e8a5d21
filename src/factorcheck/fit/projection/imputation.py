"""A projected view, with its gaps filled, in the units that its data came in."""

import numpy as np
import pandas as pd

from factorcheck.core.types import Array
from factorcheck.fit.blend import blended
from factorcheck.fit.projection.known import unknown_entries
from factorcheck.fit.projection.problem import ProjectionProblem
from factorcheck.matrix.blocks import gather
from factorcheck.study.transforms import trained

#: No count is imputed above this multiple of its sample's usual total. Under the log link, a score beyond
#: those that the feature was seen at can ask for any number; an abundant feature reaches some tens.
MOST_TOTALS = 100.0


def filled(problem: ProjectionProblem, view: str, scores: Array, is_open: Array) -> pd.DataFrame:
    """`is_open` marks the scores that the data do not settle."""
    model, loadings = problem.model, problem.model.loadings[view]
    fit = problem.known.predictor(model, view, scores).mean()
    if view in problem.terms and view in model.objective.blends:
        _blend(problem, view, fit)
    if view in model.size_rules and problem.known.size_factors:
        totals = problem.known.size_factors[view] * sum(model.size_rules[view].rates)
        fit[fit > MOST_TOTALS * totals[:, None]] = np.nan
    doubtful = np.flatnonzero(is_open.any(axis=1))
    fit[doubtful] = np.where(is_open[doubtful] @ (loadings.to_numpy().T != 0), np.nan, fit[doubtful])
    unknown, by_sample = unknown_entries(model, view, problem.known.codes)
    fit[unknown[by_sample]] = np.nan
    fit[model.objective.at_unseen_levels(view, problem.known.covariates, fit.shape).nonzero()] = np.nan
    transform = model.transform.get(view)
    if view not in problem.terms:
        if transform is not None and not transform.lacks_deviations:
            fit = transform.invert(fit, transform.typical_rows(len(fit)), transform.places_of(loadings.index))
        return pd.DataFrame(fit, index=problem.samples, columns=loadings.index, copy=False)
    given, rows, (in_model, in_data) = problem.given[view], problem.terms[view].samples, problem.columns[view]
    if transform is not None and problem.data[view].is_transformed and not given.is_transformed:
        transform = trained(transform, given, view)
        row_terms = transform.typical_rows(len(fit))
        for whole, own in zip(row_terms, transform.row_terms(given, view), strict=True):
            whole[rows] = own
        fit = transform.invert(fit, row_terms, transform.places_of(loadings.index))
        columns, _ = transform.columns(given, view)
        in_data = in_data if columns is None else columns[in_data]
    # The data's columns stay where they are, and those that only the model has follow.
    lacking = np.setdiff1d(np.arange(len(loadings)), in_model)
    values = np.full((len(fit), len(given.features)), np.nan)
    values[rows] = gather(given.matrix)
    values[:, in_data] = np.where(np.isnan(values[:, in_data]), fit[:, in_model], values[:, in_data])
    features = given.features.append(loadings.index[lacking]) if len(lacking) else given.features
    return pd.DataFrame(np.hstack([values, fit[:, lacking]]), index=problem.samples, columns=features)


def _blend(problem: ProjectionProblem, view: str, fit: Array) -> None:
    """In place, for the samples that have the view."""
    term = problem.terms[view]
    values = np.full(fit.shape, np.nan)
    values[np.ix_(term.samples, problem.columns[view][0])] = gather(term.matrix)
    rows = problem.observed_rows[view]
    fit[rows] = blended(problem.model.objective.blends[view], fit[rows], values[rows])
