"""Size factors that are corrected along with the scores, as in the fit. Each view adds an unknown."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from factorcheck.core.types import Array
from factorcheck.linalg.solver import TOLERANCE, Constraints, Solution, solve_scores
from factorcheck.linalg.terms import LossTerm


def solve_with_depths(
    terms: Mapping[str, LossTerm],
    precisions: Mapping[str, float],
    n_samples: int,
    constraints: Constraints,
    start: Array | None = None,
    tolerance: float = TOLERANCE,
) -> tuple[Solution, dict[str, Array]]:
    """The scores and, for the views whose corrections have `precisions`, what multiplies each size factor.

    `start` is a guess at the scores, and then at the logs of the corrections.
    """
    rank, extra = len(constraints.l2), (0, len(precisions))
    wider = []
    for name, term in terms.items():
        ones = np.tile([float(name == own) for own in precisions], (len(term.design), 1))
        predictor = replace(term.predictor, loadings=np.hstack([term.design, ones]))
        l2_per_feature = np.pad(np.zeros(rank) + term.l2_per_feature, extra)
        wider.append(replace(term, predictor=predictor, l2_per_feature=l2_per_feature))
    l2 = np.append(constraints.l2, list(precisions.values()))
    found = solve_scores(
        wider, n_samples, Constraints(False, np.pad(constraints.l1, extra), l2), start, tolerance
    )
    solution = Solution(*(own[:, :rank] if own.ndim == 2 else own for own in found))
    return solution, dict(zip(precisions, np.exp(found.scores[:, rank:]).T, strict=True))
