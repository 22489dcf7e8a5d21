"""From the solver's factors to a labelled model in the data's units."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import counted
from factorcheck.core.notes import Note
from factorcheck.core.types import Array, Block
from factorcheck.fit.inputs import FitInput
from factorcheck.fit.nmf.finish import prior_records
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.rules import FLOOR
from factorcheck.fit.nmf.solver import NmfSolver
from factorcheck.fit.ordering import share_order
from factorcheck.fit.starts import Run
from factorcheck.linalg.terms import LossTerm
from factorcheck.model.model import Model
from factorcheck.model.objective import Objective

#: A factor whose part of the fit is this small beside the data is empty.
EMPTY = 1e-7


def build_model(
    inputs: FitInput, run: Run[NmfSolver], factors: Factors, record: dict[str, Any], ordered: bool
) -> Model:
    """The model of a finished run. Each factor's scores have a root mean square of 1."""
    sweep = run.solver.sweep
    problem, settings = sweep.problem, sweep.problem.settings
    scores = np.zeros((len(inputs.samples), sweep.allowed.shape[1]))
    scores[problem.samples] = factors.scores
    reach = _reach(problem, factors)
    alive = reach > EMPTY
    if not problem.is_squared:
        # A fit of 0 has an infinite loss at any other value, so one shared factor keeps its floor throughout.
        first = np.argmax(np.where(sweep.allowed.all(axis=0), reach, -1))
        scores[problem.samples, first] = np.maximum(factors.scores[:, first], FLOOR * problem.sample_levels)
        alive[first] = True
    sizes = np.sqrt(np.einsum("ik,ik->k", scores, scores) / len(problem.samples))
    scores *= alive / np.where(alive, sizes, 1.0)
    terms = {
        view.name: view.loss_term(
            view.samples, own * (alive * sizes), weight * problem.unit, sweep.thresholds.get(view.name)
        )
        for view, own, weight in zip(problem.views, factors.loadings, problem.weights, strict=True)
    }
    loadings = {name: term.design for name, term in terms.items()}
    thresholds = {name: term.thresholds for name, term in terms.items() if term.thresholds is not None}

    order = np.arange(len(sizes))
    if ordered and len(order) > 1:
        order = share_order(
            inputs, scores, loadings, settings.losses, "equal" if settings.view_weights else "energy"
        )
    order = order[np.argsort(~alive[order], kind="stable")]
    names = pd.Index([f"Factor{number + 1}" for number in range(len(order))])
    model = Model(
        pd.DataFrame(scores[:, order], inputs.samples, names, copy=False),
        {
            name: pd.DataFrame(own[:, order], inputs.views[name].features, names, copy=False)
            for name, own in loadings.items()
        },
        loss=settings.losses,
        nonnegative=True,
        shared=names[sweep.allowed[:, order].all(axis=0)] if any(settings.specific_rank.values()) else None,
        outliers={name: _outliers(terms[name], scores) for name in thresholds},
    )
    penalty = problem.score_penalty
    priors = prior_records(
        sweep, [loadings[view.name][:, order] / view.scale for view in problem.views], problem.unit
    )
    objective = Objective(
        l1=(penalty.l1 * problem.unit * sizes[order]).tolist(),
        l2=(penalty.l2 * problem.unit * sizes[order] ** 2).tolist(),
        outlier_thresholds={name: own.tolist() for name, own in thresholds.items()},
        absent_priors={problem.views[number].name: prior for number, prior in priors.items()},
        unobserved_features=inputs.unobserved_features,
    )
    weights = {name: pd.Series(term.weights, model.loadings[name].index) for name, term in terms.items()}
    notes = [*run.notes(), *inputs.notes(), *_empty_notes(alive)]
    return model.with_details(
        fit=run.record("nmf", record | {"pull": sweep.prior_weight}),
        objective=objective,
        weights=weights,
        notes=notes,
    )


def _reach(problem: Problem, factors: Factors) -> Array:
    """About the most that each factor adds to any entry, beside the means of that row and feature."""

    def largest(values: Array, levels: Array) -> Array:
        return np.asarray(np.max(values / np.where(levels > 0, levels, 1.0)[:, None], axis=0))

    by_view = [
        largest(own, view.feature_means) for own, view in zip(factors.loadings, problem.views, strict=True)
    ]
    return np.asarray(largest(factors.scores, problem.sample_levels) * np.max(by_view, axis=0))


def _outliers(term: LossTerm, scores: Array) -> Block:
    """The outlier term, with a row for every sample; dense if the data are held so."""
    entries = term.outliers(scores).tocoo()
    shape = len(scores), entries.shape[1]
    placed = sparse.csr_array((entries.data, (term.samples[entries.row], entries.col)), shape)
    return placed.toarray() if term.matrix.in_memory and not term.matrix.is_sparse else placed


def _empty_notes(alive: Array) -> list[Note]:
    if alive.all():
        return []
    message = (
        f"{counted(int((~alive).sum()), 'factor')} of {len(alive)} came out empty. "
        "The rank is higher than the data need, or a penalty is strong."
    )
    return [Note("", "rank", message)]
