"""The tables that the checks read where the outlier term is to count as fitted."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.types import Block
from factorcheck.matrix.base import dense
from factorcheck.matrix.transformed import Transformed
from factorcheck.results.residuals.build import residuals_of
from factorcheck.results.residuals.result import Residuals
from factorcheck.results.variance.build import variance_of
from factorcheck.results.variance.result import Variance
from factorcheck.study.aligned import AlignedView


def corrected(variance: Variance, residuals: Residuals) -> tuple[Variance, Residuals]:
    """Under `outliers="after"`, the tables of the data less that term; so no check need know of it."""
    study = variance.study
    if residuals.outliers != "after" or not study.model.outliers:
        return variance, residuals
    study = replace(study, views={name: _without_outliers(view) for name, view in study.views.items()})
    return variance_of(study, variance._threshold), residuals_of(study, "before", residuals.source.seed)


def _without_outliers(view: AlignedView) -> AlignedView:
    if (term := view.predictor.outliers) is None:
        return view
    is_whole = view.summary.is_counts and view.family.fixes_distribution
    matrix = Transformed(view.matrix, partial(_subtract, view.family.mean_range, is_whole), term)
    return replace(view, matrix=matrix, predictor=replace(view.predictor, outliers=None))


def _subtract(bounds: tuple[float, float], is_whole: bool, block: Block, term: Block) -> Block:
    """Counts stay counts, so that they are still compared with draws of counts."""
    is_sparse = sparse.issparse(block)
    left = (
        sparse.csr_array(block - sparse.csr_array(term), dtype=float)
        if is_sparse
        else dense(block) - dense(term)
    )
    values: Any = left.data if is_sparse else left
    np.clip(values.round() if is_whole else values, *bounds, out=values)
    return left
