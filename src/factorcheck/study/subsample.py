"""Seeded rows and columns of bounded size, for whatever cannot be summed over all the data."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import InMemory, Matrix
from factorcheck.matrix.blocks import Blocks, Partial, gather
from factorcheck.model.predictor import Predictor
from factorcheck.stats.entries import block_entries
from factorcheck.stats.scan import Kernel, Scanned, scan
from factorcheck.study.aligned import AlignedView, Study

#: The entries that a subsample may have, unless that would leave fewer than `MIN_SUBSAMPLE` rows.
SUBSAMPLE_CELLS = 2**24
MIN_SUBSAMPLE = 100


@dataclass(frozen=True, eq=False)
class Subsample:
    """Some rows (ascending) and columns of a view: their data, gaps, fit and outlier term."""

    view: AlignedView
    rows: Array
    columns: Array
    #: The data as they are stored, sparse or not. They are read on first use.
    matrix: Matrix
    predictor: Predictor
    #: Whether residuals are taken after correction by the predictor's outlier term.
    with_outliers: bool

    @property
    def places(self) -> Array:
        """Each row's position in `Study.samples`."""
        return np.asarray(self.view.rows[self.rows])

    @property
    def omits_rows(self) -> bool:
        """Whether the view has more observed rows than these."""
        return bool(len(self.rows) < np.count_nonzero(self.view.summary.row_count))

    @cached_property
    def data(self) -> Array:
        """Dense, with NaN where missing."""
        return gather(self.matrix)

    @property
    def observed(self) -> Array:
        """True where the data are not missing."""
        return np.asarray(~np.isnan(self.data))

    def fit(self, rows: Array | slice = slice(None)) -> Array:
        """The fitted values of all or some of these rows, without the outlier term."""
        return self.predictor.mean(rows)

    def with_data(self, values: Array) -> "Subsample":
        """The same rows, columns and fit, with other data, such as a draw from the model."""
        other = replace(self, matrix=InMemory(values))
        vars(other)["data"] = values
        return other

    def scan(self, kernel: Kernel) -> Scanned:
        """One pass, block by block, that holds only the kernel's results."""
        return scan(self.matrix, self.predictor, {"only": kernel}, f"Reading {self.view.name}")["only"]

    def entries(self, kind: str, dtype: Any = np.float64, unit: Array | None = None) -> Array:
        """Dense residuals of a kind, NaN where missing or undefined. `unit` divides them before narrowing."""
        if 0 in self.matrix.shape:
            return np.empty(self.matrix.shape, dtype)
        moments = self.view.summary.overall
        sizes = np.sqrt(moments.raw_ss / np.maximum(moments.count, 1))[self.columns]
        return self.scan(partial(block_entries, kind, self.with_outliers, sizes, unit, dtype)).rows["values"]


@dataclass(frozen=True, eq=False)
class Sampler:
    """Takes a study's subsamples. All prefer the same samples, so those of different views overlap."""

    study: Study
    outliers: str = "before"
    seed: int = 0

    @cached_property
    def priority(self) -> Array:
        """The order in which the study's samples are taken."""
        return np.random.default_rng(self.seed).permutation(len(self.study.samples))

    def rows(self, view: AlignedView, most: int, eligible: Array | None = None) -> Array:
        """Up to `most` of the `eligible` rows, which are by default those with an observation."""
        eligible = np.flatnonzero(view.summary.row_count) if eligible is None else eligible
        return subsample(self.priority[view.rows], eligible, 1, most)

    def take(self, view: AlignedView, rows: Array, columns: Array | None = None) -> Subsample:
        """Given rows (ascending) and columns (in any order; by default all)."""
        chosen = view.matrix.select(rows, columns), view.predictor.select(rows, columns)
        columns = np.arange(len(view.features)) if columns is None else columns
        return Subsample(view, rows, columns, *chosen, self.outliers == "after")

    def within(self, view: AlignedView, cells: int = SUBSAMPLE_CELLS) -> Subsample:
        """All features, in as many observed rows as fit in `cells` entries."""
        return self.take(view, self.rows(view, cells // len(view.features)))

    def joint(self, most: int, stored: int) -> tuple[Array, dict[str, Subsample]]:
        """Up to `most` observed samples with about `stored` entries at most, and each view's rows of them.

        The rows are read into memory, and stay sparse if they are.
        """
        views = self.study.views
        observed = {name: np.flatnonzero(view.summary.row_count) for name, view in views.items()}
        places = np.unique(np.concatenate([views[name].rows[rows] for name, rows in observed.items()]))
        width = max(sum(view.matrix.stored for view in views.values()) // len(self.study.samples), 1)
        places = subsample(self.priority, places, 1, min(stored // width, most))
        taken = {
            name: self.take(views[name], rows[np.isin(views[name].rows[rows], places)])
            for name, rows in observed.items()
        }
        return places, {name: replace(own, matrix=in_memory(own.matrix)) for name, own in taken.items()}


def subsample(priority: Array, eligible: Array, width: int, cells: int = SUBSAMPLE_CELLS) -> Array:
    """The `eligible` positions, ascending, cut to those of lowest `priority` if they would exceed `cells`."""
    most = max(cells // max(width, 1), MIN_SUBSAMPLE)
    if len(eligible) <= most:
        return eligible
    return np.sort(eligible[np.argpartition(priority[eligible], most)[:most]])


def evenly_spaced(matrix: Matrix, eligible: Array, most: int, cells: int) -> tuple[Array, Array]:
    """For a fitter, which has no study yet: up to `most` rows within `cells` entries, and their values."""
    count = max(min(len(eligible), most, cells // matrix.shape[1]), 1)
    rows = eligible[np.arange(count) * len(eligible) // count]
    return rows, gather(matrix, rows)


def in_memory(matrix: Matrix) -> Matrix:
    """The same rows, read once and held as they are stored."""
    if not matrix.shape[0]:
        return InMemory(np.empty(matrix.shape))
    return InMemory(Blocks.of(matrix).fold(_as_rows).rows["values"])


def _as_rows(block: Block) -> Partial:
    return Partial(rows={"values": block})
