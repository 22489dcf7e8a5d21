"""A large view's gradient and Hessian in float32, without its cost: many times faster than the exact term."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families.links import LOG, LOGIT
from factorcheck.linalg.terms import MOST_PRODUCTS, LossTerm, unpacked
from factorcheck.linalg.tiled import Expansion, TiledBlock, row_sums
from factorcheck.matrix.blocks import Blocks

#: Below this many entries, exact passes take less time than loading the kernels does.
LARGE = 2**19


@dataclass(frozen=True, eq=False)
class SinglePrecisionTerm(LossTerm):
    """For a family with `newton_terms`, under a link on which size factors and scales are offsets."""

    has_cost = False
    has_hessian: bool = True

    @classmethod
    def in_place_of(cls, term: LossTerm) -> LossTerm:
        """The term itself, unless it is large and of this kind."""
        rank, fit = term.design.shape[1], term.predictor
        is_suited = type(term) is LossTerm and term.family.link in (LOG, LOGIT) and term.thresholds is None
        is_large = np.prod(term.matrix.shape) >= LARGE and len(term.design) * rank * rank <= MOST_PRODUCTS
        is_positive = all(own is None or own.min() > 0 for own in (fit.size_factors, fit.scales))
        if not (is_suited and is_large and is_positive):
            return term
        return cls(*(getattr(term, own.name) for own in fields(term)))

    def for_gradient(self) -> LossTerm:
        return replace(self, has_hessian=False)

    def derivatives(self, scores: Array, nonnegative: bool) -> dict[Any, Array]:
        fit = self._at(scores)
        offsets = fit.intercepts if fit.scales is None else fit.intercepts + np.log(fit.scales)
        slopes, design = (
            _side_by_side(fit.loadings, fit.coefficients),
            _side_by_side(fit.scores, fit.covariates),
        )
        expansion = Expansion(self.family, slopes, offsets.astype(np.float32))
        moments = self.outer_products if self.has_hessian else np.empty((len(slopes), 0))
        kernel = partial(row_sums, expansion, self.weighted.astype(np.float32), moments.astype(np.float32))
        blocks = Blocks.of(self.matrix).map(TiledBlock.of, fit.groups)
        found = blocks.fold(kernel, design, np.log(self.sample_sizes), label="Solving").rows
        derivatives = {"gradient": -found["descent"]}
        if self.has_hessian:
            derivatives["hessian"] = unpacked(found["moments"], scores.shape[1])
        return derivatives


def _side_by_side(*parts: Array | None) -> Array:
    return np.hstack([own for own in parts if own is not None], dtype=np.float32)
