"""The pull on samples that a view lacks (see `fit.nmf.absent`), as a model keeps it for projection."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from factorcheck.core.losses import BetaLoss
from factorcheck.core.types import Array
from factorcheck.fit.projection.terms import Features, Term
from factorcheck.storage.matrix import InMemory


def condensed(loadings: Array, means: Array, weights: Array) -> dict[str, Any]:
    """One made-up feature per factor. Together they pull as `weights * (loadings @ z - means) ** 2` does."""
    roots = np.sqrt(weights)
    basis, triangle = np.linalg.qr(roots[:, None] * loadings)
    return {"loadings": triangle.tolist(), "values": ((roots * means) @ basis).tolist()}


def stand_in_term(record: Mapping[str, Any], samples: Array) -> Term:
    """The term of the absent `samples`, from what `condensed` gave."""
    loadings, values = np.array(record["loadings"]), np.tile(record["values"], (len(samples), 1))
    features = Features(loadings, np.zeros((1, len(loadings))), BetaLoss(2.0), np.ones(len(loadings)))
    return Term(InMemory(values), samples, np.zeros(len(samples), np.intp), features)
