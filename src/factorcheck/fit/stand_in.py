"""The pull on samples that a view lacks (see `fit.nmf.absent`), as a model keeps it for projection."""

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families import SQUARED_ERROR
from factorcheck.linalg.terms import Features, Term
from factorcheck.matrix.base import InMemory
from factorcheck.model.objective import AbsentPrior


def condensed(loadings: Array, means: Array, weights: Array) -> AbsentPrior:
    """One made-up feature per factor. Together they pull as `weights * (loadings @ z - means) ** 2` does."""
    roots = np.sqrt(weights)
    basis, triangle = np.linalg.qr(roots[:, None] * loadings)
    return AbsentPrior(triangle.tolist(), ((roots * means) @ basis).tolist())


def stand_in_term(prior: AbsentPrior, samples: Array) -> Term:
    """The term of the absent `samples`, from what `condensed` gave."""
    loadings, values = np.array(prior.loadings), np.tile(prior.values, (len(samples), 1))
    features = Features(loadings, np.zeros((1, len(loadings))), SQUARED_ERROR, np.ones(len(loadings)))
    return Term(InMemory(values), samples, np.zeros(len(samples), np.intp), features)
