"""The factors that recur over many starts, and how steadily each does."""

from collections.abc import Sequence

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.linalg.matching import cosines, partners

#: Two factors are the same if their parts of the fit have this cosine: about 0.95 in scores and in loadings.
SAME = 0.9
#: A factor this like one that has been taken is a variant of it, such as its union with another.
VARIANT = 0.7


def recurring(problem: Problem, starts: Sequence[Factors]) -> Factors:
    """The factors that most starts found, each averaged over those starts, and none a variant of another."""
    rank, pooled = starts[0].scores.shape[1], _pooled(starts)
    alike = likeness(problem, pooled, pooled)
    votes, nearest = alike * (alike >= SAME), np.zeros(len(alike))
    weights = np.zeros((len(alike), rank))
    for factor in range(rank):
        is_free = nearest < VARIANT
        centre = np.argmax(np.where(is_free, votes @ is_free, -nearest))
        weights[:, factor] = (votes[centre] > 0) & is_free
        nearest = np.maximum(nearest, alike[centre])
        weights[centre, factor] = nearest[centre] = 1
    weights /= weights.sum(axis=0)
    # Each start divides a factor's size between scores and loadings in its own way.
    sizes = np.linalg.norm(pooled.scores, axis=0)[:, None]
    common = (weights * sizes).sum(axis=0)
    to_scores, to_loadings = (
        np.nan_to_num(weights * ratio(*own)) for own in ((common, sizes), (sizes, common))
    )
    scales = [np.mean(own, axis=0) for own in zip(*(start.scales for start in starts), strict=True)]
    return Factors(pooled.scores @ to_scores, [own @ to_loadings for own in pooled.loadings], scales)


def support(problem: Problem, factors: Factors, starts: Sequence[Factors]) -> Array:
    """For each factor, the fraction of the starts that found it."""
    alike = likeness(problem, factors, _pooled(starts))
    return np.asarray((np.take_along_axis(alike, _paired(alike), axis=1) >= SAME).mean(axis=1))


def likeness(problem: Problem, one: Factors, other: Factors) -> Array:
    """The cosines between the factors' parts of the fit, with each feature in units of its noise.

    Loadings alone would not do: in counts, all have much of the mean profile in common.
    """
    by_view = zip(problem.views, problem.weights, strict=True)
    roots = np.sqrt(np.concatenate([weight * view.precision for view, weight in by_view]))[:, None]
    left, right = (roots * np.vstack(own.loadings) for own in (one, other))
    return np.asarray(cosines(one.scores, other.scores) * cosines(left, right))


def _pooled(starts: Sequence[Factors]) -> Factors:
    loadings = zip(*(start.loadings for start in starts), strict=True)
    return Factors(np.hstack([start.scores for start in starts]), [np.hstack(own) for own in loadings])


def _paired(alike: Array) -> Array:
    """Factors x starts: each factor's partner among the pooled ones, which are the columns of `alike`."""
    rank = len(alike)
    firsts = range(0, alike.shape[1], rank)
    return np.column_stack([first + partners(alike[:, first : first + rank]) for first in firsts])
