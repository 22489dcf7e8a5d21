"""The cells of a text file, workbook or Parquet file, as named columns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import has_ids
from factorcheck.core.memory import require_room
from factorcheck.io import files
from factorcheck.io.parsed import Choice
from factorcheck.io.tables.columns import CELL_BYTES, Columns, parse_body
from factorcheck.io.tables.layout import (
    SEPARATORS,
    Layout,
    find_layout,
    layout_under_header,
    without_footnotes,
)
from factorcheck.io.tables.workbooks import Workbook, is_workbook
from factorcheck.io.tables.wrappers import Unwrapped, unwrap

#: Given the header, the positions of the columns that must stay text.
KeepText = Callable[[list[str]], set[int]]


@dataclass(frozen=True)
class Grid:
    """A file's columns, with their names and whatever else the file says."""

    #: None if the table has no header.
    names: list[str] | None
    columns: Columns
    separator: str = ","
    #: What was parsed, in which a refusal finds its line; empty for Parquet.
    text: bytes = b""
    #: For a file that announces its format.
    wrapper: Unwrapped | None = None
    remarks: list[str] = field(default_factory=list)


def read_grid(path: Path, view: str, sheet: Choice, keep_text: KeepText) -> Grid:
    """The table in a file."""
    if files.suffix(path) in files.PARQUET_SUFFIXES:
        return _read_parquet(path, keep_text)
    if is_workbook(path):
        book, asked = Workbook(path), sheet.for_view(view)
        return read_sheet(book, book.choose(asked, [] if asked else book.filled(), view, "data"), keep_text)
    if files.suffix(path) in (".rds", ".rdata", ".rda", ".pkl", ".pickle", ".joblib", ".npy", ".npz"):
        raise InputError("Saved R and Python objects are not opened. Load it yourself, or export it as CSV.")
    return _read_text(files.contents(path).removeprefix(b"\xef\xbb\xbf"), keep_text, SEPARATORS)


def read_sheet(book: Workbook, sheet: str, keep_text: KeepText) -> Grid:
    """The table on one sheet."""
    grid = _read_text(book.text(sheet), keep_text, "\t")
    others = [name for name in book.names if name != sheet]
    remarks = [f"Read the sheet {sheet!r}, not {listing(others)}."] if others else []
    return replace(grid, separator=",", remarks=[*remarks, *grid.remarks])


def _read_text(text: bytes, keep_text: KeepText, separators: str) -> Grid:
    wrapper = unwrap(text)
    text = wrapper.text if wrapper else text
    if not text.isascii():
        text.decode()  # Raises for another encoding, which Arrow would report as a bad cell.
    layout_of = layout_under_header if wrapper else partial(find_layout, separators=separators)
    layout = layout_of(text)
    text, footnotes = without_footnotes(text, layout)
    grid = _read_body(text, layout_of(text) if footnotes else layout, keep_text)
    if footnotes:
        shown = listing([line[:40] for line in footnotes], 8)
        grid.remarks.append(f"Set aside {counted(len(footnotes), 'line')} below the table: {shown}.")
    if wrapper is None:
        return grid
    if wrapper.n_rows not in (None, grid.columns.shape[0]):
        raise InputError(
            f"The {wrapper.format} file announces {wrapper.n_rows:,} rows, but holds "
            f"{grid.columns.shape[0]:,}. If it is not cut short, correct its second line."
        )
    return replace(grid, wrapper=wrapper, remarks=[*wrapper.remarks, *grid.remarks])


def _read_body(text: bytes, layout: Layout, keep_text: KeepText) -> Grid:
    columns, skipped = parse_body(text, layout, keep_text(layout.header or [""] * len(layout.rows[0])))
    remarks = []
    if above := layout.preamble:
        remarks.append(f"Set aside {counted(len(above), 'line')} above the header: {above[0][:40]!r}.")
    if skipped:
        remarks.append(f"Set aside {counted(len(skipped), 'comment line')}: {skipped[0][:40]!r}.")
    return Grid(layout.header, columns, layout.separator, text, remarks=remarks)


def _read_parquet(path: Path, keep_text: KeepText) -> Grid:
    from pyarrow import parquet

    sizes = parquet.read_metadata(path)
    unpacked = sum(sizes.row_group(at).total_byte_size for at in range(sizes.num_row_groups))
    files.require_unpackable(path.stat().st_size, unpacked)
    what = f"A table of {sizes.num_rows:,} x {sizes.num_columns:,}"
    require_room(what, unpacked + CELL_BYTES * sizes.num_rows * sizes.num_columns)
    # Text is stored once however often it repeats, so its size shows only in the dictionaries.
    texts = [own.path for own in sizes.schema if own.physical_type == "BYTE_ARRAY"]
    table = parquet.ParquetFile(path, read_dictionary=texts).read()
    require_room(what, 2 * sum(map(_text_bytes, table.columns)))
    names, columns = list(table.column_names), list(table.columns)
    for stored in reversed((table.schema.pandas_metadata or {}).get("index_columns", [])):
        # pandas puts its index last, and stores a range as three numbers.
        if isinstance(stored, str):
            columns.insert(0, columns.pop(names.index(stored)))
            names.remove(stored)
            names.insert(0, "" if stored.startswith("__index_level") else stored)
        elif has_ids(ids := pd.RangeIndex(stored["start"], stored["stop"], stored["step"])) or stored["name"]:
            columns.insert(0, pa.chunked_array([ids.to_numpy()]))
            names.insert(0, stored["name"] or "")
    kept = keep_text(names)

    def converted(position: int, column: Any) -> Any:
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null
        if position not in kept and any(is_kind(column.type) for is_kind in kinds):
            return column.cast(pa.float64(), safe=False)
        exact = column.cast(pa.float64()) if pa.types.is_floating(column.type) else column
        return pc.fill_null(exact.cast(pa.string()), "")

    return Grid(names, Columns.of([converted(position, column) for position, column in enumerate(columns)]))


def _text_bytes(column: Any) -> int:
    chunks = column.chunks if pa.types.is_dictionary(column.type) else []
    return sum(pc.sum(pc.binary_length(own.dictionary).take(own.indices)).as_py() or 0 for own in chunks)
