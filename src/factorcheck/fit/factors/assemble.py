"""A finished fit as a `Model` in the data's units."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from factorcheck.core.errors import counted, listing
from factorcheck.core.notes import Note
from factorcheck.core.text import last_rank
from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.fit.data_kinds import DataKind, kind_of
from factorcheck.fit.factors.known import KnownDesign
from factorcheck.fit.factors.linked_loadings import LinkedLoadings
from factorcheck.fit.factors.linked_view import baseline
from factorcheck.fit.factors.loadings import Loadings
from factorcheck.fit.factors.many import SubsampledInput
from factorcheck.fit.factors.problem import FactorInput
from factorcheck.fit.factors.solver import FactorSolver
from factorcheck.fit.inputs import FitInput, FitView
from factorcheck.fit.starts import Run
from factorcheck.model.model import Model
from factorcheck.model.objective import Objective
from factorcheck.model.records import FitRecord


class ViewTerms(NamedTuple):
    """One view's part of the fit, for all its features and in the data's units."""

    #: Features x factors, features x covariates, and groups x features.
    loadings: Array
    coefficients: Array
    intercepts: Array
    #: Noise precisions, or ones under a link; 0 for a feature that says nothing.
    weights: Array

    @classmethod
    def of(cls, view: FitView, slabs: list[Loadings], known: KnownDesign, rank: int) -> "ViewTerms":
        """With zero loadings for what the `slabs` lack."""
        width, summary, is_gaussian = len(view.features), view.summary, view.family.is_quadratic
        if is_gaussian:
            means = np.array(
                [np.where(own.count > 0, own.mean, summary.overall.mean) for own in summary.groups]
            )
        else:
            means = np.tile(baseline(view), (known.n_groups, 1))
        terms = cls(np.zeros((width, rank)), np.zeros((width, len(known.units))), means, np.zeros(width))
        for own in slabs:
            columns, units = own.view.columns, own.view.gaussian.spread if is_gaussian else 1.0
            terms.loadings[columns, : len(own.means)] = (own.means * units).T
            terms.coefficients[columns] = (own.coefficients * units).T / known.units
            means[:, columns] += own.offsets * units - terms.coefficients[columns] @ known.origins
            terms.weights[columns] = own.noise_precision / np.square(units)
        return terms


def assemble(
    inputs: FitInput,
    prepared: FactorInput,
    run: Run[FactorSolver],
    settings: dict[str, Any],
    is_ordered: bool,
) -> Model:
    """The model, with what `project` needs to repeat its scores. `prepared` may hold a subsample."""
    solver, scores = run.solver, run.solver.finish(is_ordered)
    # A model needs a factor, so a fit that found none gets one of zeros.
    rank, fitted = max(solver.rank, 1), solver.by_view
    labels = None if inputs.groups is None else inputs.groups.cat.categories
    loadings, intercepts, coefficients, weights, losses, sizes, size_precisions = {}, {}, {}, {}, {}, {}, {}
    for name, view in prepared.inputs.views.items():
        terms = ViewTerms.of(view, fitted.get(name, []), prepared.known, rank)
        loadings[name], weights[name] = (
            pd.DataFrame(terms.loadings, view.features, copy=False),
            pd.Series(terms.weights, view.features),
        )
        intercepts[name] = terms.intercepts[0] if labels is None else pd.DataFrame(terms.intercepts, labels)
        if inputs.covariates is not None:
            coefficients[name] = pd.DataFrame(terms.coefficients, view.features, inputs.covariates.columns)
        own = fitted[name][0] if name in fitted else None
        losses[name], sizes[name] = _fitted_family(view, own), view.size_factors
        if isinstance(own, LinkedLoadings) and own.depths is not None:
            sizes[name] = corrected = np.array(view.size_factors)
            corrected[own.view.rows], size_precisions[name] = np.exp(own.log_sizes), own.depths.precision
    objective = Objective(
        l2=[1.0] * rank,
        l2_per_feature={name: slabs[0].uncertainty.tolist() for name, slabs in fitted.items() if solver.rank},
        size_precisions=size_precisions,
        unobserved_features=prepared.inputs.unobserved_features,
        unseen_levels=inputs.unseen_levels,
    )
    samples = prepared.inputs.samples
    table = pd.DataFrame(scores if solver.rank else np.zeros((len(scores), 1)), index=samples)
    return inputs.model(
        table.reindex(inputs.samples, fill_value=0.0),
        loadings,
        intercepts=intercepts,
        coefficients=coefficients or None,
        loss=losses,
        size_factors={
            name: None if own is None else pd.Series(own, samples).reindex(inputs.samples, fill_value=1.0)
            for name, own in sizes.items()
        },
        depths={name: inputs.views[name].size_factors for name in size_precisions},
        weights=weights,
        objective=objective,
        fit=FitRecord("factors", settings, run.trace, run.converged),
        notes=[*run.notes(), *_remarks(prepared, solver.rank, settings["rank"])],
    )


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
    for one, other in combinations({view.name: view for view in prepared.views}.values(), 2):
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
        for own in prepared.views:
            if own.name == name:
                is_constant[own.columns] = False
        if len(constant := view.features[is_constant]):
            where = " within groups" if is_gaussian and prepared.inputs.groups is not None else ""
            where += " in the subsample" if isinstance(prepared.inputs, SubsampledInput) else ""
            message = f"{counted(len(constant), 'feature')} without variance{where} got zero loadings"
            yield Note(
                name, "constant", f"{message}: {listing([last_rank(str(own)) for own in constant], 3)}."
            )
