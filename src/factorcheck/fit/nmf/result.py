"""From the solver's factors to a labelled model in the data's units."""

from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import counted
from factorcheck.core.notes import Note
from factorcheck.core.types import Array, Block
from factorcheck.families.kullback_leibler import KULLBACK_LEIBLER
from factorcheck.fit.inputs import FitInput
from factorcheck.fit.nmf.dispersion import lacks_dispersion
from factorcheck.fit.nmf.gap_strength import strengths_for_new_gaps
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.rules import FLOOR
from factorcheck.fit.nmf.scores import absent_priors, gap_priors
from factorcheck.fit.nmf.search import Found
from factorcheck.fit.nmf.validation import validated_blends
from factorcheck.fit.nmf.views import ViewFit
from factorcheck.linalg.terms import LossTerm
from factorcheck.model.model import Model
from factorcheck.model.objective import GapPrior, Objective
from factorcheck.model.records import FitRecord
from factorcheck.results.variance.shares import Headline, Terms, pool

#: A factor whose part of the fit is this small beside the data is empty.
EMPTY = 1e-7


def build_model(
    inputs: FitInput, found: Found, factors: Factors, record: dict[str, Any], is_final: bool
) -> Model:
    """The model of a finished run. Each factor's scores have a root mean square of 1."""
    run, sweep = found.run, found.run.solver.sweep
    problem, settings = sweep.problem, sweep.problem.settings
    if is_final:
        sweep = replace(sweep, gap_strengths=sweep.gap_strengths | strengths_for_new_gaps(problem, factors))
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
    factors = factors._replace(loadings=[own * (alive * sizes) for own in factors.loadings])
    terms = {
        view.name: view.loss_term(
            view.samples, factors.of_view(number), weight * problem.unit, sweep.thresholds.get(view.name)
        )
        for number, (view, weight) in enumerate(zip(problem.views, problem.weights, strict=True))
    }
    loadings = {name: term.design for name, term in terms.items()}
    thresholds = {name: term.thresholds for name, term in terms.items() if term.thresholds is not None}

    order = np.arange(len(sizes))
    if is_final and len(order) > 1:
        # By falling headline share, pooled as `decompose` pools it.
        by_view: list[Terms] = []
        for view in problem.views:
            fit = ViewFit(loadings[view.name], terms[view.name].predictor.scales)
            sums = inputs.views[view.name].sums(view.predictor(scores, fit, inputs.codes))
            headline = Headline.of(reduce(add, sums.energies), can_leave_depth_out=True)
            by_view.append({"share": (headline.gain, headline.whole)})
        shares = pool(by_view)["equal" if settings.view_weights else "energy"]["share"]
        order = np.argsort(-shares, kind="stable")
    order = order[np.argsort(~alive[order], kind="stable")]
    names = pd.Index([f"Factor{number + 1}" for number in range(len(order))])
    model = _with_final_losses(inputs, problem).model(
        pd.DataFrame(scores[:, order], inputs.samples, names, copy=False),
        {
            name: pd.DataFrame(own[:, order], inputs.views[name].features, names, copy=False)
            for name, own in loadings.items()
        },
        fit=FitRecord("nmf", record | {"pull": sweep.prior_weight}, run.trace, run.converged),
        nonnegative=True,
        scales={name: _labelled(term.predictor.scales, inputs, name) for name, term in terms.items()},
        shared=names[sweep.allowed[:, order].all(axis=0)] if any(settings.specific_rank.values()) else None,
        outliers={name: _outliers(terms[name], scores) for name in thresholds},
    )
    penalty = problem.score_penalty
    ordered_loadings = [loadings[view.name][:, order] / view.scale for view in problem.views]
    priors = absent_priors(sweep, ordered_loadings, problem.unit)
    counts = [name for name, view in inputs.views.items() if not view.summary.has_fractions]
    objective = Objective(
        l1=(penalty.l1 * problem.unit * sizes[order]).tolist(),
        l2=(penalty.l2 * problem.unit * sizes[order] ** 2).tolist(),
        outlier_thresholds={name: own.tolist() for name, own in thresholds.items()},
        absent_priors={problem.views[number].name: prior for number, prior in priors.items()},
        gap_priors={
            name: GapPrior(means.tolist(), (problem.unit * weights).tolist())
            for name, (means, weights) in gap_priors(sweep).items()
        },
        blends=validated_blends(sweep, run.solver.factors, counts) if is_final else {},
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
    support = None if found.support is None else pd.Series((found.support * alive)[order], names)
    return model.with_details(objective=objective, weights=weights, notes=notes, support=support)


def _with_final_losses(inputs: FitInput, problem: Problem) -> FitInput:
    """With the dispersions. Where "auto" met counts that turned out to have none, the loss is KL."""
    views = {}
    for own in problem.views:
        view, family = inputs.views[own.name], own.family
        if view.kind is not None and lacks_dispersion(view.family) and not len(family.curved_at_zero):
            view = view.chosen_again(KULLBACK_LEIBLER)
        else:
            view = replace(view, family=family)
        views[own.name] = view
    return replace(inputs, views=views)


def _labelled(scales: Array | None, inputs: FitInput, view: str) -> pd.DataFrame | None:
    if scales is None or inputs.groups is None:
        return None
    return pd.DataFrame(scales, inputs.groups.cat.categories, inputs.views[view].features)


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
