"""Uncentred cosines between residuals, each over the entries where both sides are observed."""

from collections.abc import Iterable, Iterator
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from factorcheck.core.numerics import ratio
from factorcheck.core.strongest import Strongest, tiled
from factorcheck.core.types import Array
from factorcheck.results.residuals.panel import ResidualSource, zero_missing
from factorcheck.study.aligned import AlignedView
from factorcheck.study.subsample import SUBSAMPLE_CELLS, subsample

#: Over fewer samples than this, a cosine near 1 says nothing.
MIN_OVERLAP = 5
#: The entries of each view that the search for strong pairs may hold, in float32.
SEARCH_CELLS = 2**25
#: The multiplications up to which every pair is tried: a few seconds on two cores.
EXHAUSTIVE_WORK = 2e11
#: Beyond that, the random orderings in which each feature is tried with its neighbours, and the
#: hyperplanes that make an ordering.
SEARCH_ROUNDS, NEIGHBOURS, PLANES = 16, 256, 24
#: A pair costs as much as this many rows however few there are, and a side with gaps adds this part to it.
OVERHEAD_ROWS, GAPS_COST = 200, 1.5


class Side(NamedTuple):
    """Residuals with 0 where missing, and where that is (None if nowhere)."""

    values: Array
    missing: Array | None

    @classmethod
    def of(cls, values: Array) -> "Side":
        """Takes over an array with NaN for missing."""
        return cls(values, zero_missing(values))

    def observed(self) -> Array:
        """1 where observed; a single column if that is everywhere."""
        observed = np.ones((len(self.values), 1)) if self.missing is None else ~self.missing
        return np.asarray(observed, self.values.dtype)

    def take(self, columns: Array) -> "Side":
        """Some columns."""
        return Side(self.values.T[columns].T, None if self.missing is None else self.missing.T[columns].T)


def cosine_sums(left: Side, right: Side, matching: bool = False) -> list[Array]:
    """Over common rows: products, each side's squares and counts; of all or of `matching` columns."""

    def over_rows(one: Array, other: Array) -> Array:
        return np.asarray(np.einsum("ij,ij->j", one, other) if matching else one.T @ other)

    observed, other_observed = left.observed(), right.observed()
    return [
        over_rows(left.values, right.values),
        over_rows(np.square(left.values), other_observed),
        over_rows(observed, np.square(right.values)),
        over_rows(observed, other_observed),
    ]


def added_sums(slices: Iterable[tuple[Side, ...]], matching: bool = False) -> list[Array]:
    """`cosine_sums` over the rows of several pairs of sides."""
    totals: list[Array] = []
    for left, right in slices:
        sums = cosine_sums(left, right, matching)
        totals = [total + more for total, more in zip(totals, sums, strict=True)] if totals else sums
    return totals


def cosine_of(sums: list[Array]) -> Array:
    """NaN where either side is zero throughout."""
    return np.asarray(np.clip(ratio(sums[0], np.sqrt(sums[1]) * np.sqrt(sums[2])), -1, 1))


def feature_cosine_sums(
    source: ResidualSource,
    views: tuple[AlignedView, AlignedView],
    columns: tuple[Array, Array],
    matching: bool = False,
) -> list[Array]:
    """`cosine_sums` between features over all common samples, a bounded number of rows at a time."""
    rows = source.study.common_rows(*views)
    step = max(SUBSAMPLE_CELLS // max(len(columns[0]) + len(columns[1]), 1), 1)
    distinct, places = np.unique(np.concatenate(columns), return_inverse=True)

    def sides(some: slice) -> tuple[Side, ...]:
        if views[0] is views[1]:  # One read serves both sides.
            both = Side.of(source.entries(views[0], "signed", rows[0][some], distinct))
            return tuple(both.take(own) for own in np.split(places, [len(columns[0])]))
        chosen = zip(views, rows, columns, strict=True)
        return tuple(Side.of(source.entries(view, "signed", own[some], names)) for view, own, names in chosen)

    starts = range(0, max(len(rows[0]), 1), step)
    return added_sums((sides(slice(start, start + step)) for start in starts), matching)


def top_pairs(
    source: ResidualSource, views: tuple[AlignedView, AlignedView], columns: tuple[Array, Array], size: int
) -> pd.DataFrame:
    """Screen pairs in float32, on a subsample if need be; then compute the best ones exactly."""
    rows = source.study.common_rows(*views)
    width = max(map(len, columns))
    kept = subsample(source.priority[views[0].rows[rows[0]]], np.arange(len(rows[0])), width, SEARCH_CELLS)
    within = views[0] is views[1] and np.array_equal(*columns)

    def side(view: AlignedView, own: Array, chosen: Array) -> Side:
        unit = source.rmse(view)[chosen]
        values = source.entries(view, "signed", own[kept], chosen, dtype=np.float32, unit=unit)
        return Side.of(values).take(np.arange(len(chosen)))  # This copy's columns are quick to take.

    sides = list(map(side, views[:1] if within else views, rows, columns))
    work = len(columns[0]) * len(columns[1]) * max(len(kept), OVERHEAD_ROWS) / (1 + within)
    work *= 1 + sum(side.missing is not None for side in (sides[0], sides[-1])) * GAPS_COST
    exhaustive, all_rows = work <= EXHAUSTIVE_WORK, len(kept) == len(rows[0])
    # Spare candidates allow for rounding in the screen, and more so for its subsample.
    strongest = Strongest(2 * size + 10 if all_rows else 4 * size + 20)
    rng = np.random.default_rng(source.seed)
    for some, others in _all_tiles(columns, within) if exhaustive else _likely_tiles(sides, rng):
        left = sides[0].take(some)
        right = left if within and others is some else sides[-1].take(others)
        tile = _screen(left, right, min(MIN_OVERLAP, len(kept)))
        some, others = columns[0][some], columns[1][others]
        if views[0] is views[1]:
            tile[some[:, None] >= others if within else some[:, None] == others] = np.nan
        strongest.offer(tile, some, others)

    pairs = strongest.pairs
    if views[0] is views[1]:  # Lists of features that overlap can give a pair both ways round.
        pairs = pairs[np.unique(np.sort(pairs, axis=1), axis=0, return_index=True)[1]]
    sums = feature_cosine_sums(source, views, (pairs[:, 0], pairs[:, 1]), matching=True)
    names = {"feature": views[0].features[pairs[:, 0]], "other_feature": views[1].features[pairs[:, 1]]}
    counts = np.broadcast_to(sums[3], len(pairs)).astype(np.int64)
    table = pd.DataFrame(names | {"cosine": cosine_of(sums), "n_samples": counts})
    table = table.dropna().sort_values("cosine", key=abs, ascending=False, kind="stable", ignore_index=True)
    return source.tag(table.head(size), exhaustive=exhaustive and all_rows, n_screened_samples=len(kept))


def _screen(left: Side, right: Side, min_overlap: int) -> Array:
    tile, squares, other_squares, count = cosine_sums(left, right)
    with np.errstate(divide="ignore", invalid="ignore"):
        tile /= np.sqrt(squares)
        tile /= np.sqrt(other_squares)
    if count.min() < min_overlap:
        tile[np.broadcast_to(count < min_overlap, tile.shape)] = np.nan
    return tile


def _all_tiles(columns: tuple[Array, Array], within: bool) -> Iterator[tuple[Array, Array]]:
    some, others = (tiled(np.argsort(own)) for own in columns)
    return combinations_with_replacement(some, 2) if within else product(some, others)


def _likely_tiles(sides: list[Side], rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Features that random hyperplanes keep together: those with a cosine near 1 or -1 mostly are."""
    first = sides[0].values.shape[1]
    for _ in range(SEARCH_ROUNDS):
        planes = rng.standard_normal((len(sides[0].values), PLANES), dtype=np.float32)
        above = np.concatenate([side.values.T @ planes > 0 for side in sides])
        order = np.lexsort((above[:, 1:] == above[:, :1]).T)
        for start in range(0, len(order), NEIGHBOURS):
            near = order[start : start + NEIGHBOURS]
            if len(sides) == 1:
                yield near, near
            elif near.min() < first <= near.max():
                yield near[near < first], near[near >= first] - first
