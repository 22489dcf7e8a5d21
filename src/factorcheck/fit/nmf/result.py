"""From the solver's factors to a labelled model in the data's units."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import counted
from factorcheck.core.notes import Note
from factorcheck.core.types import Array, Block
from factorcheck.fit.absent_prior import absent_prior_term, condensed
from factorcheck.fit.inputs import FitInput
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.rules import FLOOR
from factorcheck.fit.nmf.solver import NmfSolver
from factorcheck.fit.nmf.sweep import Sweep
from factorcheck.fit.starts import Run
from factorcheck.linalg.solver import TOLERANCE, Constraints, solve_scores
from factorcheck.linalg.terms import LossTerm
from factorcheck.model.model import Model
from factorcheck.model.objective import AbsentPrior, Objective
from factorcheck.model.predictor import Predictor
from factorcheck.model.records import FitRecord
from factorcheck.results.variance.shares import factor_terms, pool

#: Each Newton step costs a pass. One this small leaves an error near to that of float32.
LAST_STEP = 1e-3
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
        # By falling headline share, pooled as `decompose` pools it.
        fits = {name: Predictor.of(settings.losses[name], scores, own) for name, own in loadings.items()}
        by_view = [factor_terms(view.sums(fits[name]).energies[0]) for name, view in inputs.views.items()]
        shares = pool(by_view)["equal" if settings.view_weights else "energy"]["deviance_share"]
        order = np.argsort(-shares, kind="stable")
    order = order[np.argsort(~alive[order], kind="stable")]
    names = pd.Index([f"Factor{number + 1}" for number in range(len(order))])
    model = inputs.model(
        pd.DataFrame(scores[:, order], inputs.samples, names, copy=False),
        {
            name: pd.DataFrame(own[:, order], inputs.views[name].features, names, copy=False)
            for name, own in loadings.items()
        },
        fit=FitRecord("nmf", record | {"pull": sweep.prior_weight}, run.trace, run.converged),
        nonnegative=True,
        shared=names[sweep.allowed[:, order].all(axis=0)] if any(settings.specific_rank.values()) else None,
        outliers={name: _outliers(terms[name], scores) for name in thresholds},
    )
    penalty = problem.score_penalty
    ordered_loadings = [loadings[view.name][:, order] / view.scale for view in problem.views]
    priors = _prior_records(sweep, ordered_loadings, problem.unit)
    objective = Objective(
        l1=(penalty.l1 * problem.unit * sizes[order]).tolist(),
        l2=(penalty.l2 * problem.unit * sizes[order] ** 2).tolist(),
        outlier_thresholds={name: own.tolist() for name, own in thresholds.items()},
        absent_priors={problem.views[number].name: prior for number, prior in priors.items()},
        unobserved_features=inputs.unobserved_features,
    )
    weights = {name: pd.Series(term.weights, model.loadings[name].index) for name, term in terms.items()}
    notes = run.notes()
    if not alive.all():
        message = (
            f"{counted(int((~alive).sum()), 'factor')} of {len(alive)} came out empty. "
            "The rank is higher than the data need, or a penalty is strong."
        )
        notes.append(Note("", "rank", message))
    return model.with_details(objective=objective, weights=weights, notes=notes)


def _reach(problem: Problem, factors: Factors) -> Array:
    """About the most that each factor adds to any entry, beside the means of that row and feature."""

    def largest(values: Array, levels: Array) -> Array:
        return np.asarray(np.max(values / np.where(levels > 0, levels, 1.0)[:, None], axis=0))

    pairs = zip(factors.loadings, problem.views, strict=True)
    by_view = [largest(own, view.feature_means) for own, view in pairs]
    return np.asarray(largest(factors.scores, problem.sample_levels) * np.max(by_view, axis=0))


def _outliers(term: LossTerm, scores: Array) -> Block:
    """The outlier term, with a row for every sample; dense if the data are held so."""
    entries = term.outliers(scores).tocoo()
    shape = len(scores), entries.shape[1]
    placed = sparse.csr_array((entries.data, (term.samples[entries.row], entries.col)), shape)
    return placed.toarray() if term.matrix.in_memory and not term.matrix.is_sparse else placed


def exact_scores(sweep: Sweep, factors: Factors) -> Array:
    """The scores that minimise the objective, sample by sample. The factors' own are the first guess."""
    problem, rank = sweep.problem, factors.scores.shape[1]
    by_view = zip(problem.views, problem.places, factors.loadings, problem.weights, strict=True)
    terms = [
        view.loss_term(places, loadings, weight, sweep.thresholds.get(view.name))
        for view, places, loadings, weight in by_view
    ]
    for number, record in _prior_records(sweep, factors.loadings).items():
        terms.append(absent_prior_term(record, sweep.absent_priors[number].places))
    penalties = (np.full(rank, strength) for strength in problem.score_penalty)
    tolerance = TOLERANCE if problem.is_small else LAST_STEP
    constraints = Constraints(True, *penalties)
    return solve_scores(terms, len(factors.scores), constraints, factors.scores, tolerance).scores


def _prior_records(sweep: Sweep, loadings: list[Array], unit: float = 1.0) -> dict[int, AbsentPrior]:
    """By view number, the prior on absent samples in an objective multiplied by `unit`."""
    weights = unit * sweep.problem.weights
    return {
        number: condensed(loadings[number], own.view.feature_means, weights[number] * own.weights[:, 0])
        for number, own in sweep.absent_priors.items()
    }
