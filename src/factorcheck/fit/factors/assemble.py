"""A finished fit as a `Model` in the data's units."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import counted, listing
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.fit.factors.loadings import Loadings
from factorcheck.fit.factors.solver import FactorSolver
from factorcheck.fit.factors.views import FactorInput
from factorcheck.fit.inputs import FitView
from factorcheck.fit.starts import Run
from factorcheck.model.model import Model
from factorcheck.model.objective import Objective
from factorcheck.model.records import FitRecord

#: Whole numbers up to here are taken for presence or genotype, not counts.
LARGEST_CODE = 2


def assemble(prepared: FactorInput, run: Run[FactorSolver], settings: dict[str, Any]) -> Model:
    """The model, with what `project` needs to repeat its scores."""
    solver, inputs = run.solver, prepared.inputs
    scores = solver.finish()
    # A model needs a factor, so a fit that found none gets one of zeros.
    rank = max(solver.rank, 1)
    fitted = {own.view.name: own for own in solver.loadings if solver.rank}
    labels = None if inputs.groups is None else inputs.groups.cat.categories
    loadings, intercepts, weights = {}, {}, {}
    for name, view in inputs.views.items():
        slopes, means, precisions = _in_data_units(view, fitted.get(name), rank)
        loadings[name] = pd.DataFrame(slopes, index=view.features)
        intercepts[name] = means[0] if labels is None else pd.DataFrame(means, index=labels)
        weights[name] = pd.Series(precisions, index=view.features)
    table = pd.DataFrame(scores if solver.rank else np.zeros((len(scores), 1)), index=inputs.samples)
    objective = Objective(
        l2=[1.0] * rank,
        l2_per_feature={name: own.uncertainty.tolist() for name, own in fitted.items()},
        unobserved_features=inputs.unobserved_features,
    )
    notes = [*run.notes(), *_remarks(prepared, solver.rank, settings["rank"])]
    record = FitRecord("factors", settings, run.trace, run.converged)
    return inputs.model(
        table, loadings, intercepts=intercepts, weights=weights, objective=objective, fit=record, notes=notes
    )


def _in_data_units(view: FitView, own: Loadings | None, rank: int) -> tuple[Array, Array, Array]:
    """Loadings, intercepts and noise precisions. A feature that does not vary has no weight."""
    groups, summary = view.summary.groups, view.summary
    loadings, precisions = np.zeros((len(view.features), rank)), np.zeros(len(view.features))
    means = np.array([np.where(group.count > 0, group.mean, summary.overall.mean) for group in groups])
    if own is None:
        degrees_of_freedom = sum(np.maximum(group.count - 1, 0) for group in groups)
        np.divide(degrees_of_freedom, summary.total_ss, out=precisions, where=summary.total_ss > 0)
    else:
        columns, spread = own.view.columns, own.view.spread
        loadings[columns] = (own.means * spread).T
        means[:, columns] += own.offsets * spread
        precisions[columns] = own.noise_precision / np.square(spread)
    return loadings, means, precisions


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
        summary = view.summary
        if summary.is_counts and summary.highest > LARGEST_CODE:
            message = (
                "The values look like raw counts, but this fit assumes Gaussian noise, so its factors may "
                'follow depth and a few large counts. Use fit_nmf with loss="kl" (--method nmf --loss kl), '
                "or normalise for depth and take log1p first."
            )
            yield Note(name, "counts", message, "warning")
        constant = view.features[(summary.total_ss == 0) & (summary.overall.count > 0)]
        if len(constant):
            where = "" if prepared.inputs.groups is None else " within groups"
            message = f"{counted(len(constant), 'feature')} without variance{where} got zero loadings"
            yield Note(name, "constant", f"{message}: {listing(constant, 3)}.")
