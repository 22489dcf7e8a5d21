"""How a sample's size factor follows from its counts, in the fit and for new samples alike."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import has_ids, pair_features
from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import Blocks, Partial, combine
from factorcheck.matrix.tiles import dense_tiles
from factorcheck.model.data import View

#: A sample without any count is given this total, so that its size factor has a logarithm.
LEAST_TOTAL = 0.5
#: With gaps, rates and size factors depend on each other. They are alternated until they move by this part.
SETTLED, MOST_ROUNDS = 1e-4, 30
#: A difference this small beside its terms is rounding error.
ROUNDING = 1e-12


@dataclass(frozen=True)
class SizeRule:
    """A sample's total over its observed features, divided by a typical sample's total over the same."""

    #: The ids of the features that count, fitted or not; None if they had none.
    features: list[str] | None
    #: What a sample with a size factor of 1 has of each, on average.
    rates: list[float]

    @classmethod
    def trained(cls, view: View) -> tuple["SizeRule", Array]:
        """The rule under which the median sample has a size factor of 1, and each row's size factor."""
        blocks, (n_rows, width) = Blocks.of(view.matrix), view.matrix.shape
        sizes = np.ones(n_rows)
        first = blocks.fold(partial(_margins, np.ones(width)), sizes, label="Summing")
        totals, counted = first.rows["totals"], first.rows["totals"] > 0
        is_complete = np.isin(first.rows["expected"], (0, width)).all()
        if is_complete:
            rates = first.sums["totals"] / max(totals.sum(), np.finfo(float).tiny)
            expected = first.rows["expected"] / width * rates.sum()
        else:
            exposures = first.sums["exposures"]
            for _ in range(MOST_ROUNDS):
                rates = _quotient(first.sums["totals"], exposures, 0.0)
                found = blocks.fold(partial(_margins, rates), None, label="Summing")
                expected, exposures, before = found.rows["expected"], found.sums["exposures"], sizes
                sizes = _quotient(totals, expected, 1.0)
                if np.allclose(sizes, before, rtol=SETTLED, atol=0):
                    break
        typical = np.median(totals[counted] / expected[counted]) if counted.any() else 1.0
        features = view.features.tolist() if has_ids(view.features) else None
        return cls(features, (rates * typical).tolist()), _sizes(totals, expected * typical)

    def size_factors(self, view: View, name: str) -> Array:
        """For each row. Only the features that both the rule and the view have count."""
        matrix, rates = known_columns(view, name, self.features, self.rates)
        rows = Blocks.of(matrix).fold(partial(_margins, rates), None, label=f"Summing {name}").rows
        return _sizes(rows["totals"], rows["expected"])


def known_columns(view: View, name: str, ids: list[str] | None, values: list[float]) -> tuple[Matrix, Array]:
    """The view's columns that have one of `values`, and those values. Without ids, they pair in order."""
    if ids is None or not has_ids(view.features):
        require_width(view, name, len(values))
        return view.matrix, np.array(values)
    columns = pair_features(pd.Index(ids), view.features, f"View {name!r}")
    order = np.flatnonzero(columns >= 0)
    if not len(order):
        raise InputError(
            f"View {name!r}: the model ({listing(ids, 3)}) and the data ({listing(view.features, 3)}) have "
            "no feature ids in common. Samples go in rows, and features keep the names of the fit."
        )
    order = order[np.argsort(columns[order])]
    return view.matrix.select(None, columns[order]), np.array(values)[order]


def require_width(view: View, name: str, width: int) -> None:
    """Features that pair by position must be those of the table that was fitted."""
    if len(view.features) != width:
        raise InputError(
            f"View {name!r} has {len(view.features):,} features, but the model was fitted to a table of "
            f"{width:,}. Without ids on both sides, pass the same features in the same order."
        )


def _sizes(totals: Array, expected: Array) -> Array:
    return _quotient(np.where(totals > 0, totals, np.minimum(LEAST_TOTAL, expected)), expected, 1.0)


def _quotient(top: Array, bottom: Array, otherwise: float) -> Array:
    return np.asarray(np.divide(top, bottom, out=np.full(len(top), otherwise), where=bottom > 0))


def _margins(rates: Array, block: Block, sizes: Array | None) -> Partial:
    """Over observed entries: totals both ways, each row's sum of rates and each feature's sum of sizes."""
    if sparse.issparse(block):
        is_gap = np.isnan(block.data)
        gaps = None
        if is_gap.any():
            gaps = sparse.csr_array((is_gap.astype(float), block.indices, block.indptr), block.shape)
        values = np.where(is_gap, 0.0, block.data.astype(float, copy=False))
        return _sums(sparse.csr_array((values, block.indices, block.indptr), block.shape), gaps, rates, sizes)
    parts = []
    for rows, tile in dense_tiles(block):
        is_gap, own = np.isnan(tile), None if sizes is None else sizes[rows]
        gaps = is_gap.astype(float) if is_gap.any() else None
        parts.append(_sums(tile if gaps is None else np.where(is_gap, 0.0, tile), gaps, rates, own))
    return combine(parts)


def _sums(values: Block, gaps: Block | None, rates: Array, sizes: Array | None) -> Partial:
    totals, expected = values @ np.ones(len(rates)), np.full(values.shape[0], rates.sum())
    if gaps is not None:
        expected -= gaps @ rates
        expected[expected <= ROUNDING * rates.sum()] = 0.0
    sizes = _quotient(totals, expected, 0.0) if sizes is None else sizes
    exposures = np.full(len(rates), sizes.sum()) - (0.0 if gaps is None else gaps.T @ sizes)
    by_feature = values.T @ np.ones(len(totals))
    return Partial({"totals": by_feature, "exposures": exposures}, {"totals": totals, "expected": expected})
