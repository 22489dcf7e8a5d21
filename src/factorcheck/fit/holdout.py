"""Hiding entries from a fit. A mask is a boolean CSR array, and a hidden entry is a missing one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import has_ids
from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import InMemory, Matrix
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.transformed import Transformed
from factorcheck.model.arguments import by_view, order_like
from factorcheck.model.data import Data, View
from factorcheck.model.tables import labelled


class Entries(NamedTuple):
    """Some entries of a view, by its own row and column numbers, in row order."""

    rows: Array
    columns: Array
    values: Array


def read_masks(holdout: Any, data: Data) -> dict[str, Block]:
    """The caller's `holdout` as masks along each view's own rows and columns."""
    if holdout is not None and not isinstance(holdout, Mapping) and len(data.views) > 1:
        raise InputError(
            f"`holdout` is one mask, but there are several views ({listing(data.views)}). "
            "Pass a dict of masks by view."
        )
    given = by_view(holdout, data.views, "holdout")
    return {name: _read_mask(mask, data[name], name) for name, mask in given.items() if mask is not None}


def _read_mask(given: Any, view: View, name: str) -> Block:
    what = f"View {name!r}, holdout"
    if np.isscalar(given):
        raise InputError(f"{what}: got {given!r}. Pass a mask of the view's shape, True at entries to hide.")
    values, rows, columns = labelled(given, what)
    flags = values.data if sparse.issparse(values) else values
    if flags.dtype != bool and not np.isin(flags, (0, 1)).all():
        raise InputError(f"{what}: the mask must hold only True (hide) and False, or 1 and 0.")
    mask = sparse.csr_array(values.astype(bool))
    mask.eliminate_zeros()
    mask = mask[_mask_order(rows, view.samples, what, "sample")]
    return mask[:, _mask_order(columns, view.features, what, "feature")].sorted_indices()


def _mask_order(given: pd.Index, wanted: pd.Index, what: str, axis: str) -> Array:
    if has_ids(given) and not has_ids(wanted):
        raise InputError(
            f"{what}: the mask has {axis} ids but the data have none. Give both ids, or neither."
        )
    return order_like(given, wanted, what, axis)


def random_mask(shape: tuple[int, int], count: int, random: np.random.Generator) -> Block:
    """About `count` entries drawn evenly from all, zeros too, in memory that follows `count` alone."""
    size = shape[0] * shape[1]
    # Geometric gaps between entries hide each with the same chance, and come out sorted.
    gaps = random.geometric(min(max(count, 1) / size, 1.0), int(count + 6 * np.sqrt(count)) + 6)
    places = np.cumsum(gaps) - 1
    places = places[places < size]
    pointers = np.searchsorted(places, np.arange(shape[0] + 1) * shape[1])
    return sparse.csr_array((np.ones(len(places), bool), places % shape[1], pointers), shape)


def hide(matrix: Matrix, mask: Block) -> Matrix:
    """`matrix` with NaN at the masked entries. Sparse stays sparse, and what is on disk stays there."""
    hidden = Transformed(matrix, _blanked, mask)
    return InMemory(hidden.read(0, matrix.shape[0])) if matrix.in_memory else hidden


def masked_entries(matrix: Matrix, mask: Block) -> Entries:
    """The observed entries of `matrix` under the mask."""
    values = Blocks.of(matrix).fold(_values_under, mask, label="Reading hidden entries").rows["values"]
    rows, columns = _places(mask)
    seen = ~np.isnan(values)
    return Entries(rows[seen], columns[seen], values[seen])


def _places(mask: Block) -> tuple[Array, Array]:
    return np.repeat(np.arange(mask.shape[0]), np.diff(mask.indptr)), mask.indices


def _blanked(block: Block, mask: Block) -> Block:
    dtype = np.result_type(block.dtype, np.float32)
    if sparse.issparse(block):
        gaps = np.full(mask.nnz, np.nan, dtype)
        return block + sparse.csr_array((gaps, mask.indices, mask.indptr), mask.shape)
    blanked = np.array(block, dtype=dtype, order="C")
    blanked[_places(mask)] = np.nan
    return blanked


def _values_under(block: Block, mask: Block) -> Partial:
    return Partial(rows={"values": np.asarray(block[_places(mask)], float) if mask.nnz else np.empty(0)})
