"""The cells of a text file, workbook or Parquet file, as named columns."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import as_text, has_ids
from factorcheck.io import files
from factorcheck.io.parsed import Choice
from factorcheck.io.tables.columns import Columns, parse_body
from factorcheck.io.tables.layout import SEPARATORS, Layout, find_layout, split

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_GEO_START, _GEO_END = b"!series_matrix_table_begin", b"!series_matrix_table_end"
_GCT = re.compile(rb"#1\.[23][^\r\n]*[\r\n]+(\d[^\r\n]*)[\r\n]+")

#: Given the header, the positions of the columns that must stay text.
KeepText = Callable[[list[str]], set[int]]


@dataclass(frozen=True)
class Grid:
    """A file's columns, with their names and whatever else the file says."""

    #: None if the table has no header.
    names: list[str] | None
    columns: Columns
    separator: str = ","
    #: For a file that announces its format: the name, the annotation of the samples in its columns, and
    #: how many columns after the ids describe the features.
    format: str = ""
    metadata: pd.DataFrame | None = None
    leading_annotation: int = 0
    remarks: list[str] = field(default_factory=list)


def read_grid(path: Path, view: str, sheet: Choice, keep_text: KeepText) -> Grid:
    """The table in a file."""
    if files.suffix(path) in PARQUET:
        return _read_parquet(path, keep_text)
    if files.suffix(path) in WORKBOOKS:
        text, remarks = _sheet_as_text(path, view, sheet.for_view(view))
        grid = _read_text(text, keep_text, "\t")
        return replace(grid, separator=",", remarks=[*remarks, *grid.remarks])
    if files.suffix(path) in (".rds", ".rdata", ".rda", ".pkl", ".pickle", ".joblib", ".npy", ".npz"):
        raise InputError("Saved R and Python objects are not opened. Load it yourself, or export it as CSV.")
    return _read_text(files.contents(path).removeprefix(b"\xef\xbb\xbf"), keep_text, SEPARATORS)


def _read_text(text: bytes, keep_text: KeepText, separators: str) -> Grid:
    if text.startswith((b"!Series", b'"!Series', _GEO_START)):
        return _read_geo(text, keep_text)
    if sizes := _GCT.match(text):
        return _read_gct(text[sizes.end() :], list(map(int, re.findall(rb"\d+", sizes[1]))), keep_text)
    layout = find_layout(text, separators)
    grid = _read_body(text, layout, keep_text)
    if above := layout.preamble:
        grid.remarks.insert(
            0, f"Set aside {counted(len(above), 'line')} above the header: {above[0][:40]!r}."
        )
    return grid


def _read_geo(text: bytes, keep_text: KeepText) -> Grid:
    above, _, rest = text.partition(_GEO_START)
    body, end, _ = rest.partition(_GEO_END)
    if not end:
        raise InputError(
            f"The series matrix lacks {_GEO_END.decode()}, so it is cut short. Download it again."
        )
    if len(body.strip().splitlines()) < 2:
        raise InputError("The series matrix holds no values. Use the series' supplementary files instead.")
    grid = _read_body(body, find_layout(body, "\t"), keep_text)
    samples = (grid.names or [])[1:]
    columns: dict[str, dict[str, str]] = {}
    # Submitters' free text is not always UTF-8, and is no reason to refuse the numbers.
    for line in above.decode(errors="replace").splitlines():
        if line.startswith(("!Sample_title", "!Sample_source_name", "!Sample_characteristics")):
            label, *cells = split(line, "\t")
            for sample, cell in zip(samples, cells, strict=False):
                name, colon, value = cell.partition(": ")
                if not (colon and "characteristics" in label):
                    name, value = label.removeprefix("!Sample_"), cell
                if value:
                    columns.setdefault(name, {})[sample] = value
    return replace(grid, format="GEO", metadata=pd.DataFrame(columns))


def _read_gct(text: bytes, sizes: list[int], keep_text: KeepText) -> Grid:
    """Version 1.2 has one column of descriptions; 1.3 counts its columns and rows of annotation."""
    if len(sizes) not in (2, 4):
        raise InputError("The second line of a GCT file must hold two sizes, or four in version 1.3.")
    n_features, n_samples, n_leading, n_described = [*sizes, 1, 0][:4]
    head, *described, body = text.split(b"\n", 1 + n_described)
    header = split(head.decode(), "\t")
    first = split(body.partition(b"\n")[0].decode(), "\t")
    grid = _read_body(body, Layout("\t", header, [first], 0, []), keep_text)
    shape = grid.columns.shape[0], len([name for name in header[1 + n_leading :] if name])
    if shape != (n_features, n_samples):
        raise InputError(
            f"The GCT file announces {n_features:,} rows and {n_samples:,} samples, but holds {shape[0]:,} "
            f"and {shape[1]:,}. If it is not cut short, correct its second line."
        )
    rows = [split(line.decode(), "\t") for line in described]
    samples = slice(1 + n_leading, 1 + n_leading + n_samples)
    metadata = pd.DataFrame({row[0]: row[samples] for row in rows}, index=header[samples])
    return replace(grid, format="GCT", metadata=metadata, leading_annotation=n_leading)


def _read_body(text: bytes, layout: Layout, keep_text: KeepText) -> Grid:
    columns, skipped = parse_body(text, layout, keep_text(layout.header or [""] * len(layout.rows[0])))
    remarks = [f"Set aside {counted(len(skipped), 'comment line')}: {skipped[0][:40]!r}."] if skipped else []
    return Grid(layout.header, columns, layout.separator, remarks=remarks)


def _sheet_as_text(path: Path, view: str, sheet: str | None) -> tuple[bytes, list[str]]:
    """One sheet as tab-separated text, so that it is read by the same rules as any other table."""
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_filelike(io.BytesIO(files.contents(path))) as book:
        names, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
        if sheet is None:
            filled = [name for name in names if load(name).height] if names[1:] else names
            named = [[name for name in filled if name.casefold() == own] for own in (view.casefold(), "data")]
            sheet = next((found[0] for found in (filled, *named) if len(found) == 1), None)
        if sheet is None or sheet not in names:
            raise InputError(
                f"The workbook has the sheets {listing(names, 20)}. Choose one with `sheet` (--sheet)."
            )
        rows = load(sheet).to_python()
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(as_text, row) for row in rows)
    others = [name for name in names if name != sheet]
    return text.getvalue().encode(), [f"Read the sheet {sheet!r}, not {listing(others)}."] if others else []


def _read_parquet(path: Path, keep_text: KeepText) -> Grid:
    from pyarrow import parquet

    table = parquet.ParquetFile(path).read()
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
