"""The caller's arrays and frames as numbers with labels."""

from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_ids
from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import tidy_sparse
from factorcheck.model.frames import as_pandas


class Labelled(NamedTuple):
    """A two-dimensional block of numbers. An axis without ids has a default RangeIndex."""

    values: Block
    rows: pd.Index
    columns: pd.Index


def labelled(source: Any, what: str) -> Labelled:
    """Numbers and labels of a frame, array, sparse matrix or list. A flat input is one column.

    Values are not copied or widened where that can be avoided. `what` opens any error.
    """
    if isinstance(source, list | tuple) and any(getattr(item, "ndim", 0) == 2 for item in source):
        raise InputError(f"{what}: this is a list of tables. Pass a dict that names each view.")
    if source is None or isinstance(source, str | PathLike):
        raise InputError(f"{what}: expected a DataFrame, an array or a sparse matrix, not {source!r}.")
    source = as_pandas(source)
    if isinstance(source, pd.Series):
        source = source.to_frame().set_axis(pd.RangeIndex(1), axis=1)
    is_frame = isinstance(source, pd.DataFrame)
    values = _frame_values(source, what) if is_frame else _array_values(source, what)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{what}: the values are of type {values.dtype}. Pass real numbers.")
    if values.ndim != 2:
        raise InputError(f"{what}: expected rows and columns, but the shape is {values.shape}.")
    if 0 in values.shape:
        raise InputError(f"{what}: the table is empty (shape {values.shape}). Check how it was subset.")
    if sparse.issparse(values):
        values = tidy_sparse(values)
    if not is_frame:
        return Labelled(values, pd.RangeIndex(values.shape[0]), pd.RangeIndex(values.shape[1]))
    rows, columns = as_ids(source.index, f"{what}: row ids"), as_ids(source.columns, f"{what}: column ids")
    return Labelled(values, rows, columns)


def float_frame(source: Any, what: str) -> pd.DataFrame:
    """A dense float64 copy, for the small tables of a model."""
    values, rows, columns = labelled(source, what)
    copy = np.array(values.toarray() if sparse.issparse(values) else values, dtype=float, order="C")
    return pd.DataFrame(copy, index=rows, columns=columns, copy=False)


def finite_frame(source: Any, what: str) -> pd.DataFrame:
    """As `float_frame`, refusing NaN and infinity."""
    frame = float_frame(source, what)
    bad = ~np.isfinite(frame.to_numpy()).all(axis=1)
    if bad.any():
        raise InputError(
            f"{what}: rows {listing(frame.index[bad])} hold NaN or infinite values. "
            "Remove those rows, or refit the model."
        )
    return frame


def _frame_values(frame: pd.DataFrame, what: str) -> Block:
    dtypes = set(frame.dtypes)
    if dtypes and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy() if len(dtypes) == 1 else frame.to_numpy(dtype=float)
    numeric = ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty")
    text = [name for name, column in frame.items() if pd.api.types.infer_dtype(column) not in numeric]
    if text:
        raise InputError(
            f"{what}: the columns {listing(text)} hold text or other values that are not numbers. Put ids in "
            "the index, move annotation to `metadata`, and write missing values as NaN."
        )
    return np.column_stack([column.to_numpy(dtype=float, na_value=np.nan) for _, column in frame.items()])


def _array_values(source: Any, what: str) -> Block:
    if sparse.issparse(source):
        return source.reshape((-1, 1)) if source.ndim == 1 else source
    if isinstance(source, list | tuple) and any(map(np.ma.isMaskedArray, source)):
        source = [np.ma.filled(np.ma.asarray(row, float), np.nan) for row in source]
    if isinstance(source, np.ma.MaskedArray):
        source = np.ma.filled(source.astype(float), np.nan)
    try:
        values: Array = np.asarray(source)
        if values.dtype == object and not any(isinstance(value, str | bytes) for value in values.flat):
            values = values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{what}: cannot read a {type(source).__name__} as a table of numbers ({error}). "
            "Pass a DataFrame, an array or a sparse matrix."
        ) from error
    if values.dtype.kind in "OSU":
        raise InputError(f"{what}: the matrix holds text. Pass numbers only, with NaN for missing values.")
    if values.dtype == np.float16 or not values.dtype.isnative:
        values = values.astype(float)
    return values[:, None] if values.ndim == 1 else values
