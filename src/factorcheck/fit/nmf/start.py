"""Factors to begin from."""

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.sketch import sketched_factors
from factorcheck.model.model import Model

#: How much of a random start is added to another: much for the multiplicative update, slow to leave 0.
SQUARED_RAISE, RATIO_RAISE = 0.001, 0.3


def random_start(problem: Problem, rank: int, random: np.random.Generator) -> Factors:
    """Scores and loadings scattered about the means of the rows and features."""

    def scattered(levels: Array) -> Array:
        return np.asarray(random.random((len(levels), rank)) * (2 / np.sqrt(rank) * levels[:, None]))

    scores = scattered(problem.sample_levels / problem.sample_levels.mean())
    return Factors(scores, [scattered(view.feature_means) for view in problem.views])


def warm_start(problem: Problem, model: Model, rank: int, random: np.random.Generator) -> Factors:
    """The largest factors of another fit to the same data, and small new ones to make up the rank."""
    scores = model.scores.to_numpy()[problem.samples]
    loadings = [model.loadings[view.name].to_numpy() / view.scale for view in problem.views]
    sizes = problem.weights @ np.array([np.square(own).sum(axis=0) for own in loadings])
    kept = np.argsort(-sizes, kind="stable")[: min(rank, np.count_nonzero(sizes))]
    known = _balanced(Factors(scores[:, kept], [own[:, kept] for own in loadings]))
    padding = (0, 0), (0, rank - len(kept))
    padded = Factors(np.pad(known.scores, padding), [np.pad(own, padding) for own in known.loadings])
    return _raised(padded, problem, random)


def spectral_start(problem: Problem, rank: int, random: np.random.Generator) -> Factors:
    """An NMF of the data's leading singular vectors."""
    return _raised(_balanced(sketched_factors(problem, rank, random)), problem, random)


def _raised(factors: Factors, problem: Problem, random: np.random.Generator) -> Factors:
    """With some of a random start added."""
    part, even = (
        SQUARED_RAISE if problem.is_squared else RATIO_RAISE,
        random_start(problem, factors.scores.shape[1], random),
    )
    loadings = [own + part * other for own, other in zip(factors.loadings, even.loadings, strict=True)]
    return Factors(factors.scores + part * even.scores, loadings)


def _balanced(factors: Factors) -> Factors:
    """The same fit, with each factor's scores as large as its loadings on average."""
    scores, loadings = (
        factors.scores.mean(axis=0),
        np.mean([own.mean(axis=0) for own in factors.loadings], axis=0),
    )
    alive = (scores > 0) & (loadings > 0)
    shift = np.sqrt(np.divide(loadings, scores, out=np.ones(len(scores)), where=alive))
    return Factors(factors.scores * shift, [own / shift for own in factors.loadings])
