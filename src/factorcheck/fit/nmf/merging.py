"""A fit with spare factors, merged down to its rank.

A start often spends two factors on one part of the data and none on another, and no small step mends that.
With spares both parts are found, and the pair that is least missed can then become one.
"""

import numpy as np

from factorcheck.fit.nmf.problem import Factors, Problem


def merged(problem: Problem, factors: Factors, rank: int) -> Factors:
    """Merge the cheapest pair, until `rank` factors are left."""
    scores, loadings = factors.scores.astype(float), np.vstack(factors.loadings).astype(float)
    by_view = zip(problem.views, problem.weights, strict=True)
    precision = np.concatenate([weight * view.precision for view, weight in by_view])
    power = np.mean([view.family.variance_power for view in problem.views])
    row_precision = np.where(problem.sample_levels > 0, problem.sample_levels, 1.0) ** -power
    while scores.shape[1] > rank:
        left, right = (
            scores.T @ (row_precision[:, None] * scores),
            loadings.T @ (precision[:, None] * loadings),
        )
        # The energy of each pair's second singular value, with every entry in units of its noise.
        sizes = np.diag(left) * np.diag(right)
        half = (np.add.outer(sizes, sizes) + 2 * left * right) / 2
        area = np.prod([np.outer(np.diag(own), np.diag(own)) - own**2 for own in (left, right)], axis=0)
        lost = half - np.sqrt(np.maximum(half**2 - area, 0))
        np.fill_diagonal(lost, np.inf)
        pair = list(np.unravel_index(np.argmin(lost), lost.shape))
        # The merged factor keeps the pair's totals in every sample and every feature.
        by_sample = scores[:, pair] @ loadings[:, pair].sum(axis=0)
        by_feature = loadings[:, pair] @ scores[:, pair].sum(axis=0)
        if (total := by_sample.sum()) > 0:
            scores[:, pair[0]], loadings[:, pair[0]] = by_sample, by_feature / total
        scores, loadings = np.delete(scores, pair[1], axis=1), np.delete(loadings, pair[1], axis=1)
    ends = np.cumsum([len(own) for own in factors.loadings])[:-1]
    return Factors(scores, np.split(loadings, ends), factors.scales)
