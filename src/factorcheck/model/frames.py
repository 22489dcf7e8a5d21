"""Other libraries' labelled tables as pandas ones, so that none loses its labels on the way in."""

import re
import sys
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

#: A first column of numbers holds ids only under such a name.
_ID_NAME = re.compile(r"(sample|feature|gene|cell|patient|subject)?[ _.]?ids?|samples?|index", re.IGNORECASE)


def as_pandas(source: Any, first_column_holds_ids: bool = True) -> Any:
    """An xarray, Polars or Arrow table, or a list of Series, in pandas. Anything else is left as it is.

    Frames without an index keep their ids in the first column, if that is text or is named as ids.
    """
    if is_data_array(source):
        return _from_xarray(source)
    if isinstance(source, list | tuple) and source and all(isinstance(row, pd.Series) for row in source):
        return pd.DataFrame(source)
    if source is None or isinstance(
        source, np.ndarray | pd.Series | pd.DataFrame | dict | str | list | tuple
    ):
        return source
    frame = nw.from_native(source, pass_through=True, allow_series=True)
    if frame is source:
        return source
    table = (frame.collect() if isinstance(frame, nw.LazyFrame) else frame).to_pandas()
    if first_column_holds_ids and table.ndim == 2 and table.shape[1] > 1 and _holds_ids(table):
        return table.set_index(table.columns[0])
    return table


def is_data_array(source: Any) -> bool:
    """Whether `source` is an xarray DataArray."""
    return "xarray" in sys.modules and isinstance(source, sys.modules["xarray"].DataArray)


def axes_of(array: Any) -> list[pd.Index]:
    """A DataArray's labels. A dimension without coordinates has none."""
    return [array.indexes.get(name, pd.RangeIndex(size)) for name, size in array.sizes.items()]


def _from_xarray(array: Any) -> Any:
    if array.ndim not in (1, 2):
        return array.to_numpy()
    return (pd.Series if array.ndim == 1 else pd.DataFrame)(array.to_numpy(), *axes_of(array), copy=False)


def _holds_ids(table: pd.DataFrame) -> bool:
    first = table.iloc[:, 0]
    is_named = isinstance(table.index, pd.RangeIndex) and _ID_NAME.fullmatch(str(first.name))
    return bool(is_named) or not (pd.api.types.is_numeric_dtype(first) or first.isna().all())
