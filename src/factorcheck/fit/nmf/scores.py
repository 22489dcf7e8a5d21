"""Each sample's best scores for given loadings, and the priors in the form that the shared solver takes."""

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.core.vectors import padded
from factorcheck.fit.absent_prior import absent_prior_term, condensed
from factorcheck.fit.gap_prior import GapTerm
from factorcheck.fit.nmf.problem import NEWTON_RANK, Factors, Problem
from factorcheck.fit.nmf.sweep import Sweep
from factorcheck.fit.nmf.worker import LAST_STEP
from factorcheck.linalg.solver import TOLERANCE, Constraints, solve_scores
from factorcheck.model.objective import AbsentPrior

#: Up to this size, where the minimum found depends on the path, the projection's own solver is affordable.
PROJECTED_ENTRIES = 2**22


def exact_scores(sweep: Sweep, factors: Factors) -> Array:
    """The scores that minimise the objective, sample by sample. The factors' own are the first guess."""
    problem, rank = sweep.problem, factors.scores.shape[1]
    # With outlier terms or dispersions a sample may have several minima, so begin where a projection does.
    is_bumpy = not problem.is_squared and (bool(sweep.thresholds) or problem.has_dispersion)
    # The fit's own Newton steps visit fewer entries. A lone view needs its Hessians for one block at a time.
    is_lone = len(problem.views) == 1 and not problem.is_squared and rank <= NEWTON_RANK
    is_large = problem.n_entries > PROJECTED_ENTRIES if is_bumpy else not problem.is_small
    if is_large and (is_lone or problem.takes_newton_steps(rank)):
        return sweep.settled_scores(_padded(_even(problem, factors) if is_bumpy else factors))[:, :rank]
    terms, at_gaps = [], gap_priors(sweep)
    for number, view in enumerate(problem.views):
        fit, thresholds = factors.of_view(number), sweep.thresholds.get(view.name)
        terms.append(term := view.loss_term(problem.places[number], fit, problem.weights[number], thresholds))
        if view.name in at_gaps:
            terms.append(GapTerm.beside(term, *at_gaps[view.name]))
    for number, record in absent_priors(sweep, factors.loadings).items():
        terms.append(absent_prior_term(record, sweep.absent_priors[number].places))
    penalties = (np.full(rank, strength) for strength in problem.score_penalty)
    tolerance = TOLERANCE if problem.is_small else LAST_STEP
    constraints = Constraints(True, *penalties)
    return solve_scores(
        terms, len(factors.scores), constraints, None if is_bumpy else factors.scores, tolerance
    ).scores


def rough_scores(sweep: Sweep, factors: Factors) -> Array:
    """Scores that an iteration can go on from, for factors whose own say nothing of the samples."""
    if sweep.problem.is_squared:
        return exact_scores(sweep, factors)
    return sweep.settled_scores(_padded(factors), is_rough=True)[:, : factors.scores.shape[1]]


def _even(problem: Problem, factors: Factors) -> Factors:
    """With scores that divide each sample's total equally among the factors."""
    scores, votes = np.zeros_like(factors.scores), np.zeros_like(factors.scores)
    for view, places, loadings in zip(problem.views, problem.places, factors.loadings, strict=True):
        totals = loadings.sum(axis=0)
        scores[places] += np.outer(view.row_means, np.nan_to_num(ratio(len(loadings) / len(totals), totals)))
        votes[places] += totals > 0
    return factors._replace(scores=scores / np.maximum(votes, 1))


def _padded(factors: Factors) -> Factors:
    dtype = factors.scores.dtype
    return Factors(
        padded(factors.scores, dtype), [padded(own, dtype) for own in factors.loadings], factors.scales
    )


def gap_priors(sweep: Sweep) -> dict[str, tuple[Array, Array]]:
    """By view, the means and the weights of the prior at its gaps, for a fit in the data's units."""
    return {
        view.name: (view.feature_means * view.scale, weight * strength * view.precision / view.scale**2)
        for view, weight in zip(sweep.problem.views, sweep.problem.weights, strict=True)
        if (strength := sweep.gap_strengths.get(view.name))
    }


def absent_priors(sweep: Sweep, loadings: list[Array], unit: float = 1.0) -> dict[int, AbsentPrior]:
    """By view number, the prior on absent samples in an objective multiplied by `unit`."""
    weights = unit * sweep.problem.weights
    return {
        number: condensed(loadings[number], own.view.feature_means, weights[number] * own.weights[:, 0])
        for number, own in sweep.absent_priors.items()
    }
