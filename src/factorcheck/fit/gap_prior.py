"""The prior at missing entries (see `fit.nmf.priors`), as a term of the shared solver."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.families import SQUARED_ERROR
from factorcheck.linalg.terms import LossTerm
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.model.predictor import Predictor


@dataclass(frozen=True, eq=False)
class GapTerm(LossTerm):
    """`weights * (loadings @ z - means) ** 2 / 2` wherever the matrix is missing. Intercepts are `-means`."""

    @classmethod
    def beside(cls, term: LossTerm, means: Array, weights: Array) -> "GapTerm":
        """For the rows and features of a view's own term."""
        predictor = Predictor.of(SQUARED_ERROR, np.empty((len(term.samples), 0)), term.design, -means)
        return cls(term.matrix, term.samples, predictor, weights)

    def normal_equations(self) -> dict[Any, Array]:
        kernel = partial(_at_gaps, self.predictor.select(slice(0)), self.weights)
        return Blocks.of(self.matrix).fold(kernel, label="Solving").rows


def _at_gaps(fit: Predictor, weights: Array, block: Block) -> Partial:
    from factorcheck.linalg.kernels import entry_grams
    from factorcheck.matrix.stored import SparsityPattern

    stored = SparsityPattern.of(block.indices, block.indptr) if sparse.issparse(block) else None
    gaps = SparsityPattern.among(stored, np.isnan(block if stored is None else block.data))
    columns, pointers = gaps.columns.view(np.int32), gaps.pointers.view(np.int64)
    # A row without any observation is a sample that lacks the view, which has a prior of its own.
    counts = np.diff(pointers)
    values = weights[columns] * np.repeat(counts < block.shape[1], counts)
    gram = entry_grams(columns, pointers, values, fit.loadings)
    rhs = sparse.csr_array((values, columns, pointers), block.shape) @ (-fit.intercepts.T * fit.loadings)
    nothing = np.zeros(len(counts))
    return Partial(rows={"count": nothing, "total": nothing, "gram": gram, "rhs": rhs})
