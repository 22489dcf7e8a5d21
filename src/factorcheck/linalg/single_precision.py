"""A large view's gradient and Hessian in float32, without its cost: many times faster than the exact term."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.families.links import LOG, LOGIT
from factorcheck.linalg.terms import MOST_PRODUCTS, LossTerm, unpacked
from factorcheck.matrix.base import slice_rows
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.model.predictor import Predictor

#: Below this many entries, exact passes take less time than loading the kernels does.
LARGE = 2**19
#: The rows of a panel, and the features of each of its tiles, which stay in the cache.
PANEL_ROWS, TILE_FEATURES = 64, 1024


@dataclass(frozen=True, eq=False)
class SinglePrecisionTerm(LossTerm):
    """For a family with `newton_terms`, under a link on which size factors and scales are offsets."""

    has_cost = False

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

    def derivatives(self, scores: Array, nonnegative: bool) -> dict[Any, Array]:
        fit = self._at(scores)
        offsets = fit.intercepts if fit.scales is None else fit.intercepts + np.log(fit.scales)
        slopes = [fit.loadings, fit.coefficients, offsets.T, np.ones(len(fit.loadings))]
        by_feature = [
            np.column_stack([own for own in slopes if own is not None]).astype(np.float32),
            np.hstack([self.weighted, self.outer_products], dtype=np.float32),
        ]
        no_rows = replace(fit.select(slice(0)), loadings=fit.loadings[:0])
        kernel = partial(_derivatives, no_rows, *by_feature)
        return Blocks.of(self.matrix).fold(kernel, *fit.by_row, label="Solving").rows


def _derivatives(fit: Predictor, slopes: Array, moments: Array, block: Block, *by_row: Any) -> Partial:
    """`slopes` are those of the scores, covariates, groups and log size factors."""
    fit, (n_rows, width) = fit.with_rows(*by_row), block.shape
    rank, sizes = fit.scores.shape[1], np.ones(n_rows) if fit.size_factors is None else fit.size_factors
    columns = [fit.scores, fit.covariates, np.eye(len(fit.intercepts))[fit.groups], np.log(sizes)]
    design = np.column_stack([own for own in columns if own is not None]).astype(np.float32)
    spans = [slice(start, start + TILE_FEATURES) for start in range(0, width, TILE_FEATURES)]
    families = [fit.family.select(span) for span in spans]
    sums = np.zeros((n_rows, moments.shape[1]))
    for start in range(0, n_rows, PANEL_ROWS):
        rows = slice(start, min(start + PANEL_ROWS, n_rows))
        panel = slice_rows(block, rows.start, rows.stop).astype(np.float32).T
        panel = panel.toarray(order="C") if sparse.issparse(panel) else np.ascontiguousarray(panel)
        for span, family in zip(spans, families, strict=True):
            descent, curvature = panel[span], slopes[span] @ design[rows].T
            family.newton_terms(descent, curvature)
            sums[rows, :rank] -= descent.T @ moments[span, :rank]
            sums[rows, rank:] += curvature.T @ moments[span, rank:]
    hessian = unpacked(sums[:, rank:], rank)
    return Partial(rows={"cost": np.zeros(n_rows), "gradient": sums[:, :rank], "hessian": hessian})
