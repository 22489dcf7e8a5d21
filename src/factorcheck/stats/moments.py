"""The first pass: counts, means, sums of squares and ranges. It also finds values that cannot be used."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, listing
from factorcheck.core.numerics import variation
from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import Matrix, dense
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.tiles import dense_tiles, group_rows, stored_entries

#: Squares of values outside this range would overflow or vanish in float64.
SMALLEST, LARGEST = 1e-140, 1e140


@dataclass(frozen=True)
class Moments:
    """Per-feature statistics of some rows, over observed entries. They add exactly as the rows do."""

    count: Array
    #: The mean is `anchor + shift`. Keeping the two apart keeps the digits of a small spread.
    anchor: Array
    shift: Array
    centred_ss: Array
    lowest: Array
    highest: Array
    #: How many of the observed entries are unstored zeros.
    unstored: Array

    @classmethod
    def of_zeros(cls, count: Array) -> "Moments":
        """The moments of `count` unstored zeros per feature."""
        zero = np.zeros(len(count))
        lowest = np.where(count > 0, 0.0, np.inf)
        return cls(count, zero, zero, zero, lowest, 0.0 - lowest, count)

    @cached_property
    def mean(self) -> Array:
        """The feature means; 0 for a feature that was never observed."""
        return np.where(self.count > 0, np.clip(self.anchor + self.shift, self.lowest, self.highest), 0.0)

    @cached_property
    def raw_ss(self) -> Array:
        """The uncentred sums of squares."""
        return np.asarray(self.centred_ss + self.count * np.square(self.mean))

    @cached_property
    def total_ss(self) -> Array:
        """The centred sums of squares; exactly 0 for a feature without variance."""
        return variation(self.centred_ss, self.raw_ss)

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        anchor = np.where(self.count > 0, self.anchor, other.anchor)
        with np.errstate(all="ignore"):  # Infinite values are reported once the pass is over.
            weight = other.count / np.maximum(count, 1)
            gap = np.where(other.count > 0, (other.anchor - anchor) + (other.shift - self.shift), 0.0)
            return Moments(
                count,
                anchor,
                self.shift + gap * weight,
                self.centred_ss + other.centred_ss + gap * gap * self.count * weight,
                np.minimum(self.lowest, other.lowest),
                np.maximum(self.highest, other.highest),
                self.unstored + other.unstored,
            )


@dataclass(frozen=True)
class Summary:
    """What the first pass learns about a matrix."""

    #: The moments of each sample group, and of all rows together.
    groups: list[Moments]
    overall: Moments
    #: For each row, the number and the sum of its observed entries.
    row_count: Array
    row_total: Array
    has_fractions: bool

    @property
    def total_ss(self) -> Array:
        """Each feature's sum of squares about its group means."""
        return np.asarray(sum(group.total_ss for group in self.groups))

    @property
    def is_complete(self) -> bool:
        """Whether no entry is missing."""
        return bool((self.overall.count == len(self.row_count)).all())

    @property
    def has_scattered_gaps(self) -> bool:
        """Whether any sample lacks some features but not all."""
        return bool((self.overall.count != np.count_nonzero(self.row_count)).any())

    @property
    def lowest(self) -> float:
        """The smallest value."""
        return float(self.overall.lowest.min())

    @property
    def highest(self) -> float:
        """The largest value."""
        return float(self.overall.highest.max())

    @property
    def is_counts(self) -> bool:
        """Whether every value is a whole number of 0 or more."""
        return self.lowest >= 0 and not self.has_fractions


def summarise(
    matrix: Matrix, view: str, features: pd.Index, groups: Array | None = None, n_groups: int = 1
) -> Summary:
    """Make the first pass, and refuse infinite values. `groups` holds each row's group number."""
    codes = np.zeros(matrix.shape[0], dtype=np.intp) if groups is None else groups
    result = Blocks.of(matrix).fold(_summarise_block, codes, label=f"Summarising {view}")
    empty = Moments.of_zeros(np.zeros(matrix.shape[1]))
    by_group = [result.sums.get(group, empty) for group in range(n_groups)]
    missing, total, fractions = result.rows["totals"].T
    row_count = (matrix.shape[1] - missing).astype(np.int64)
    summary = Summary(by_group, reduce(add, by_group), row_count, total.copy(), bool(fractions.any()))
    _require_usable(summary.overall, view, features)
    return summary


def _require_usable(moments: Moments, view: str, features: pd.Index) -> None:
    size = np.maximum(moments.highest, -moments.lowest)
    if np.isposinf(size).any():
        raise InputError(
            f"View {view!r} has infinite values in the features {listing(features[np.isposinf(size)])}. "
            "They often come from log(0): use log1p, or set them to NaN if they are missing."
        )
    if size.max() > LARGEST or 0 < size.max() < SMALLEST:
        raise InputError(
            f"View {view!r}: the largest value is {size.max():g}, and squares of that size cannot be "
            f"summed. Rescale the view to between {SMALLEST:g} and {LARGEST:g}."
        )


def _summarise_block(block: Block, groups: Array) -> Partial:
    result = Partial(rows={"totals": np.empty((len(groups), 3))})
    for group, rows in group_rows(groups):
        result.sums[group], totals = _moments(block if rows is None else block[rows])
        result.rows["totals"][slice(None) if rows is None else rows] = totals
    return result


def _moments(block: Block) -> tuple[Moments, Array]:
    from factorcheck.stats import moment_kernels as kernels

    is_sparse = sparse.issparse(block)
    # Eight sums fill one cache line of a sparse block's scattered updates.
    sums = np.zeros((8, block.shape[1]), order="F" if is_sparse else "C")
    sums[kernels.LOWEST], sums[kernels.HIGHEST] = np.inf, -np.inf
    by_row = np.empty((block.shape[0], 3))
    if is_sparse:
        kernels.add_stored(*stored_entries(block), sums.T, by_row)
    else:
        nothing = dense(np.full(block.shape[1], np.nan))
        for rows, tile in dense_tiles(block):
            kernels.add_dense(tile, nothing, sums, by_row[rows])
    count, anchor, total, squares, lowest, highest, missing, _ = np.ascontiguousarray(sums)
    with np.errstate(all="ignore"):
        shift = total / np.maximum(count, 1)
        centred_ss = np.maximum(squares - total * shift, 0.0)
    moments = Moments(count, anchor, shift, centred_ss, lowest, highest, np.zeros(len(count)))
    if is_sparse:
        moments = Moments.of_zeros(block.shape[0] - count - missing) + moments
    return moments, by_row
