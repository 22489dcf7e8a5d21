"""A finished fit as a `Model` in the data's units."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import counted, listing
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.fit.data_kinds import DataKind, kind_of
from factorcheck.fit.factors.linked_loadings import LinkedLoadings
from factorcheck.fit.factors.linked_view import baseline
from factorcheck.fit.factors.loadings import Loadings
from factorcheck.fit.factors.problem import FactorInput
from factorcheck.fit.factors.solver import FactorSolver
from factorcheck.fit.inputs import FitView
from factorcheck.fit.starts import Run
from factorcheck.model.model import Model
from factorcheck.model.objective import Objective
from factorcheck.model.records import FitRecord


def assemble(prepared: FactorInput, run: Run[FactorSolver], settings: dict[str, Any]) -> Model:
    """The model, with what `project` needs to repeat its scores."""
    solver, inputs = run.solver, prepared.inputs
    scores = solver.finish()
    # A model needs a factor, so a fit that found none gets one of zeros.
    rank = max(solver.rank, 1)
    fitted = {own.view.name: own for own in solver.loadings}
    labels = None if inputs.groups is None else inputs.groups.cat.categories
    loadings, intercepts, coefficients, weights, losses = {}, {}, {}, {}, {}
    sizes = {name: view.size_factors for name, view in inputs.views.items()}
    size_precisions = {}
    for name, view in inputs.views.items():
        own = fitted.get(name)
        if view.family.is_quadratic:
            means, units, precisions = _gaussian_units(view, own)
            weights[name], losses[name] = pd.Series(precisions, index=view.features), view.family
        else:
            means, units = np.tile(baseline(view), (prepared.known.n_groups, 1)), np.ones(1)
            is_fitted = np.isin(np.arange(len(view.features)), [] if own is None else own.view.columns)
            weights[name], losses[name] = (
                pd.Series(is_fitted, view.features, float),
                _fitted_family(view, own),
            )
        slopes, effects = (
            np.zeros((len(view.features), rank)),
            np.zeros((len(view.features), len(prepared.known.units))),
        )
        if own is not None:
            columns = own.view.columns
            slopes[columns, : solver.rank] = (own.means * units).T
            effects[columns] = (own.coefficients * units).T / prepared.known.units
            means[:, columns] += own.offsets * units - effects[columns] @ prepared.known.origins
        if isinstance(own, LinkedLoadings) and own.depths is not None:
            sizes[name] = corrected = np.array(view.size_factors)
            corrected[own.view.rows], size_precisions[name] = np.exp(own.log_sizes), own.depths.precision
        loadings[name] = pd.DataFrame(slopes, index=view.features)
        intercepts[name] = means[0] if labels is None else pd.DataFrame(means, index=labels)
        if inputs.covariates is not None:
            coefficients[name] = pd.DataFrame(effects, view.features, inputs.covariates.columns)
    table = pd.DataFrame(scores if solver.rank else np.zeros((len(scores), 1)), index=inputs.samples)
    objective = Objective(
        l2=[1.0] * rank,
        l2_per_feature={name: own.uncertainty.tolist() for name, own in fitted.items() if solver.rank},
        size_precisions=size_precisions,
        unobserved_features=inputs.unobserved_features,
    )
    return inputs.model(
        table,
        loadings,
        intercepts=intercepts,
        coefficients=coefficients or None,
        loss=losses,
        size_factors=sizes,
        weights=weights,
        objective=objective,
        fit=FitRecord("factors", settings, run.trace, run.converged),
        notes=[*run.notes(), *_remarks(prepared, solver.rank, settings["rank"])],
    )


def _gaussian_units(view: FitView, own: Loadings | None) -> tuple[Array, Array, Array]:
    """Group means, the units of the fitted features, and noise precisions: 0 where nothing varies."""
    summary, precisions = view.summary, np.zeros(len(view.features))
    means = np.array(
        [np.where(group.count > 0, group.mean, summary.overall.mean) for group in summary.groups]
    )
    if own is None:
        return means, np.ones(1), precisions
    spread = own.view.gaussian.spread
    precisions[own.view.columns] = own.noise_precision / np.square(spread)
    return means, spread, precisions


def _fitted_family(view: FitView, own: Loadings | None) -> Family:
    """With its parameters for every feature. One without counts gets those of the median feature."""
    parameters: dict[str, Any] = {}
    for name in view.family.feature_parameters:
        parameters[name] = np.zeros(len(view.features))
        if isinstance(own, LinkedLoadings):
            parameters[name] += np.median(found := getattr(own.family, name))
            parameters[name][own.view.columns] = found
    return replace(view.family, **parameters)


def _remarks(prepared: FactorInput, found: int, most: int) -> Iterator[Note]:
    if not found:
        message = (
            "No factor stood out from the noise. The model holds the feature means and one empty factor."
        )
        yield Note("", "rank", message, "warning")
    elif found == most < prepared.max_rank:
        message = f"No factor was dropped from the {most} tried, so a higher rank may find more."
        yield Note("", "rank", message)
    for one, other in combinations(prepared.views, 2):
        if not np.isin(one.rows, other.rows).any():
            message = (
                f"No sample has data in both this view and {other.name!r}, so the fit cannot tell whether "
                "factors found in these two alone are one or two."
            )
            yield Note(one.name, "overlap", message)
    for name, view in prepared.inputs.views.items():
        summary, is_gaussian = view.summary, view.family.is_quadratic
        if is_gaussian and summary.is_counts and kind_of(view.matrix, summary) is DataKind.COUNTS:
            message = (
                "The values look like raw counts, but squared error assumes Gaussian noise, so the factors "
                'may follow depth and a few large counts. Use loss="negative_binomial", or take logs with '
                'transform="lognorm".'
            )
            yield Note(name, "counts", message, "warning")
        is_constant = summary.overall.count > 0
        is_constant[next((own.columns for own in prepared.views if own.name == name), slice(0))] = False
        if len(constant := view.features[is_constant]):
            where = " within groups" if is_gaussian and prepared.inputs.groups is not None else ""
            message = f"{counted(len(constant), 'feature')} without variance{where} got zero loadings"
            yield Note(name, "constant", f"{message}: {listing(constant, 3)}.")
