"""The prior on samples that a view lacks (see `fit.nmf.priors`), as a model keeps it for projection."""

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families import SQUARED_ERROR
from factorcheck.linalg.terms import LossTerm
from factorcheck.matrix.base import InMemory
from factorcheck.model.objective import AbsentPrior
from factorcheck.model.predictor import Predictor


def condensed(loadings: Array, means: Array, weights: Array) -> AbsentPrior:
    """A pseudo-observation per factor, with the same gradient as `weights * (loadings @ z - means) ** 2`."""
    roots = np.sqrt(weights)
    basis, triangle = np.linalg.qr(roots[:, None] * loadings)
    return AbsentPrior(triangle.tolist(), ((roots * means) @ basis).tolist())


def absent_prior_term(prior: AbsentPrior, samples: Array) -> LossTerm:
    """The term of the absent `samples`, from what `condensed` gave."""
    loadings, values = np.array(prior.loadings), np.tile(prior.values, (len(samples), 1))
    predictor = Predictor.of(SQUARED_ERROR, np.empty((len(samples), 0)), loadings)
    return LossTerm(InMemory(values), samples, predictor, np.ones(len(loadings)))
