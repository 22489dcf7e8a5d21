"""The last step of a fit: the exact scores for its loadings, as `project` would find them."""

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.absent_prior import absent_prior_term, condensed
from factorcheck.fit.nmf.problem import Factors
from factorcheck.fit.nmf.sweep import Sweep
from factorcheck.linalg.solver import TOLERANCE, Constraints, solve_scores
from factorcheck.model.objective import AbsentPrior

#: Each Newton step costs a pass. One this small leaves an error near to that of float32.
LAST_STEP = 1e-3


def exact_scores(sweep: Sweep, factors: Factors) -> Array:
    """The scores that minimise the objective, sample by sample. The factors' own are the first guess."""
    problem, rank = sweep.problem, factors.scores.shape[1]
    terms = [
        view.loss_term(places, loadings, weight, sweep.thresholds.get(view.name))
        for view, places, weight, loadings in zip(
            problem.views, problem.places, problem.weights, factors.loadings, strict=True
        )
    ]
    for number, record in prior_records(sweep, factors.loadings).items():
        terms.append(absent_prior_term(record, sweep.absent_priors[number].places))
    penalties = (np.full(rank, strength) for strength in problem.score_penalty)
    tolerance = TOLERANCE if problem.is_small else LAST_STEP
    constraints = Constraints(True, *penalties)
    return solve_scores(terms, len(factors.scores), constraints, factors.scores, tolerance).scores


def prior_records(sweep: Sweep, loadings: list[Array], unit: float = 1.0) -> dict[int, AbsentPrior]:
    """By view number, the prior on absent samples in an objective multiplied by `unit`."""
    return {
        number: condensed(
            loadings[number], own.view.feature_means, unit * sweep.problem.weights[number] * own.weights[:, 0]
        )
        for number, own in sweep.absent_priors.items()
    }
