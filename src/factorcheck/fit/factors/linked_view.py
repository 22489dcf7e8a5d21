"""A view of counts or of 0/1 data, laid out for the solver."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.fit.factors.known import KnownDesign
from factorcheck.fit.factors.views import BLOCK_ENTRIES, GaussianView
from factorcheck.fit.inputs import FitView
from factorcheck.linalg.tiled import TiledBlock
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import Blocks
from factorcheck.matrix.transformed import Transformed, rescaled
from factorcheck.stats.moments import Summary, summarise

#: The work of a block follows its area, zeros included. Each returns sums for every feature, so they grow
#: where there would be more than enough to keep the threads busy.
BLOCK_AREA, ENOUGH_BLOCKS = 2**23, 32
#: Factors are ranked on about this many entries, but on at least this many rows.
EXCERPT_AREA, FEWEST_ROWS = 2**23, 500
#: Up to here whole numbers are exact, and the kernels' products stay within float32.
LARGEST_COUNT = 2.0**53
#: What is added to a feature's total, so that one without any count has an intercept.
HALF_COUNT = 0.5
#: A mean size factor beyond this many medians comes from a few samples, whose totals one feature may make up.
MOST_SKEW = 2
#: Features with less than this part of the counts hardly move the totals. A correction would only take up a
#: factor that raises them all.
LEAST_PART = 0.1


@dataclass(frozen=True, eq=False)
class LinkedView:
    """The rows of a view that hold data, and its features that say something about them."""

    name: str
    family: Family
    #: Of `TiledBlock`.
    blocks: Blocks
    #: For each row, its position among all samples; and for each feature, its position in the view.
    rows: Array
    columns: Array
    #: Of these rows.
    known: KnownDesign
    #: For each row, the log of its size factor; and whether those came from totals, and need correcting.
    offsets: Array
    corrects_depth: bool
    #: For each row, the observed entries.
    row_counts: Array
    #: Groups x features: the observed entries.
    counts: Array
    #: For each feature, the intercept of a model without anything else.
    baseline: Array
    #: `log1p` of the values over their size factors, whose principal components start the fit.
    gaussian: GaussianView
    matrix: Matrix

    #: Whether each sample's scores have a covariance of their own.
    has_gaps = True

    @property
    def covariates(self) -> Array:
        """Rows x columns."""
        return self.known.columns

    @cached_property
    def excerpt(self) -> tuple[Array, Matrix, Summary]:
        """Evenly spaced rows, on which factors are ranked: their numbers, values and summary."""
        wanted = max(EXCERPT_AREA // len(self.columns), FEWEST_ROWS)
        rows = np.arange(0, len(self.rows), -(-len(self.rows) // wanted))
        matrix, codes = self.matrix.select(rows), self.known.codes[rows]
        return rows, matrix, summarise(matrix, self.name, pd.Index(self.columns), codes, self.known.n_groups)

    @staticmethod
    def informative(view: FitView) -> Array:
        """The positions of the features that are not all at one end of the range, once that is checked."""
        family, summary = view.family, view.summary
        if family.link.is_identity:
            raise InputError(
                f"View {view.name!r}: signed factors cannot be fitted under the {family.description} loss. "
                'Use "squared", "negative_binomial", "poisson" or "bernoulli", or fit_nmf.'
            )
        family.check_range(view.name, summary.lowest, summary.highest)
        if summary.highest > LARGEST_COUNT:
            raise InputError(
                f"View {view.name!r} has values up to {summary.highest:g}, which cannot be counts. "
                'Use transform="log" with loss="squared".'
            )
        least, most = family.mean_range
        return np.flatnonzero((summary.overall.highest > least) & (summary.overall.lowest < most))

    @classmethod
    def of(cls, view: FitView, known: KnownDesign, columns: Array) -> "LinkedView":
        """Of the features at `columns`."""
        family, summary, kept = view.family, view.summary, np.flatnonzero(view.summary.row_count)
        sizes = np.ones(len(view.rows)) if view.size_factors is None else view.size_factors[view.rows]
        rows, matrix = view.rows[kept], view.matrix.select(kept, columns)
        groups = known.codes[rows]
        logs = Transformed(rescaled(matrix, sizes[kept] / np.median(sizes[kept])), _logs)
        log_summary = summarise(logs, view.name, view.features[columns], groups, known.n_groups)
        logs_view = replace(view, matrix=logs, rows=rows, summary=log_summary)
        area = matrix.shape[0] * matrix.shape[1]
        entries = max(min(BLOCK_ENTRIES, max(BLOCK_AREA, area // ENOUGH_BLOCKS) * matrix.stored // area), 1)
        return cls(
            view.name,
            family,
            Blocks.of(matrix, entries).map(TiledBlock.of, groups),
            rows,
            columns,
            replace(known, codes=groups, is_present=known.is_present[rows], columns=known.columns[rows]),
            np.log(sizes[kept]),
            _moves_totals(view, sizes[kept]),
            log_summary.row_count,
            np.array([group.count[columns] for group in summary.groups]),
            baseline(view)[columns],
            GaussianView.of(logs_view, known, np.arange(len(columns))),
            matrix,
        )


def _moves_totals(view: FitView, sizes: Array) -> bool:
    """Whether the size factors come from totals of which the fitted features are a fair part."""
    if view.size_rule is None:
        return False
    return bool(view.summary.overall.mean.sum() > LEAST_PART * sizes.mean() * sum(view.size_rule.rates))


def baseline(view: FitView) -> Array:
    """Each feature's mean for a size factor of 1, on the link's scale: finite, even if it is constant."""
    count, mean = view.summary.overall.count, view.summary.overall.mean
    mean = (count * mean + HALF_COUNT) / (count + 1)
    if view.size_factors is not None:
        sizes = view.size_factors[view.rows][view.summary.row_count > 0]
        mean = mean / min(sizes.mean(), MOST_SKEW * np.median(sizes))
    return view.family.link(mean)


def _logs(block: Block) -> Block:
    return block.log1p() if sparse.issparse(block) else np.log1p(block)
