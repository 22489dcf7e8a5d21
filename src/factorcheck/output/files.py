"""The single files of an output: tables, strict JSON and the page."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from factorcheck.core.atomic import atomic_path
from factorcheck.core.errors import InputError

#: Text that a spreadsheet would run. A plain signed number is not.
_FORMULA = r"[\t\r]|\s*[=+\-@]"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_MARK = b'<meta name="generator" content="factorcheck'


def write_json(value: Any, path: Path) -> None:
    """Write strict JSON, whole or not at all."""
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(_plain(value), indent=1, allow_nan=False) + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    """A value that strict JSON can hold: NaN becomes null."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table whose text stays text in a spreadsheet. Named index levels become its first columns."""
    named = any(name is not None for name in table.index.names)
    flat = table.reset_index(drop=not named, allow_duplicates=True)
    columns = [
        pa.array(column if column.dtype.kind in "biuf" else _as_text(column), from_pandas=True)
        for _, column in flat.items()
    ]
    names = list(_as_text(flat.columns.to_series()))
    csv.write_csv(pa.Table.from_arrays(columns, names=names), str(path))


def _as_text(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column) != "string":
        column = column.map(
            lambda cell: "; ".join(map(str, cell)) if isinstance(cell, tuple | list) else cell
        )
    text = column.astype("string[pyarrow]")
    runs = text.str.contains(f"^(?:{_FORMULA})", na=False) & ~text.str.fullmatch(_NUMBER, na=False)
    return text.mask(runs, "'" + text) if runs.any() else text


def write_page(page: str, path: Path) -> None:
    """Write `page` whole, or not at all."""
    if path.exists() and not _is_report(path):
        raise InputError(f"{str(path)!r} exists, and factorcheck did not write it. Choose another file name.")
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(1000)
    return not start or _MARK in start
