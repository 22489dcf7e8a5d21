"""The one table reader: picks out the ids, the numbers and the text among a grid's columns and rows."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.types import Array
from factorcheck.io.narrowing import Reading
from factorcheck.io.parsed import Choice, Expected, ParsedView
from factorcheck.io.tables import long, row_ids, vocabulary
from factorcheck.io.tables.cells import key, keys_of, stem_of
from factorcheck.io.tables.columns import Columns
from factorcheck.io.tables.formats import Format
from factorcheck.io.tables.grid import Grid, read_grid
from factorcheck.io.tables.header_rows import n_describing_rows, row_cells, with_true_header
from factorcheck.io.tables.numbers import measurements, with_numbers
from factorcheck.io.tables.recognition import named_columns, quantity_columns, recognise, refuse_unreadable
from factorcheck.io.tables.table import MOST_ANNOTATION, ParsedTable


@dataclass(frozen=True)
class _Header:
    """What each column is, going by its name."""

    names: list[str]
    keys: list[str]
    known: Format | None
    id_at: int | None
    #: The columns that may hold measurements, and their ids.
    measured: dict[int, str]


def read_views(
    path: Path, view: str, expected: Expected, reading: Reading
) -> dict[str, ParsedTable | ParsedView]:
    """The data in a text file, workbook or Parquet file. Only a long table can hold several views."""
    grid = read_grid(path, view, reading.sheet, partial(_text_columns, asked=reading.id_column.given(view)))
    keys = keys_of(grid.names or [""] * grid.columns.shape[1])
    if known := long.long_format(keys):
        return dict(long.pivoted(grid, keys, known, view, reading))
    table = _as_table(path, grid, view, expected, reading)
    if not table.format and table.rows.has_duplicates:
        long.refuse_long_form(grid, keys)
    return {view: table}


def read_table(path: Path) -> ParsedTable:
    """All the numbers in a table, for one that does not hold measurements."""
    reading = Reading()
    table = _as_table(
        path, read_grid(path, "data", reading.sheet, _text_columns), "data", Expected(), reading
    )
    for column in table.mixed.values():
        raise InputError(column.refusal())
    return table


def read_annotation(path: Path) -> pd.DataFrame:
    """Every cell of a table as text, without empty rows and unnamed columns (the first may be unnamed)."""
    return as_annotation(read_grid(path, "metadata", Choice("sheet", None), all_text))


def all_text(names: list[str]) -> set[int]:
    """Every column."""
    return set(range(len(names)))


def as_annotation(grid: Grid) -> pd.DataFrame:
    """As `read_annotation`, from a grid of text."""
    if grid.names is None:
        raise InputError("The metadata have no header. Add a first row that names the columns.")
    table = pd.DataFrame({at: grid.columns.cells(at) for at in grid.columns.text})
    filled = table != ""
    named = [name != "" for name in grid.names]
    named[int(np.argmax(filled.any()))] = True
    rows = filled.any(axis=1) & ~table[0].str.startswith(vocabulary.DIRECTIVES)
    table = table.loc[rows].set_axis(grid.names, axis=1).loc[:, named]
    if not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()]
        raise InputError(f"The metadata repeat the columns {listing(repeated)}. Give each its own name.")
    return table


def _text_columns(names: list[str], asked: list[object] | None = None) -> set[int]:
    """Runs before the body is parsed, so a huge report of the wrong kind is refused here."""
    keys = keys_of(names)
    refuse_unreadable(keys)
    return row_ids.possible_ids(keys) | {at for at, name in enumerate(names) if name in (asked or ())}


def _as_table(path: Path, grid: Grid, view: str, expected: Expected, reading: Reading) -> ParsedTable:
    grid, above = with_true_header(grid)
    remarks = list(grid.remarks)
    header = _read_header(grid, view, expected, reading, remarks)
    labels = (
        None if header.id_at is None else row_ids.row_labels(grid, header.keys, header.id_at, header.known)
    )
    rows = pd.RangeIndex(grid.columns.shape[0]) if labels is None else pd.Index(labels)
    header, kept, dropped = _as_asked(header, rows, view, reading, remarks)
    if labels is not None:
        empty = _rows_without_data(grid, header, labels, remarks)
        n_top = (
            0 if grid.wrapper else n_describing_rows(grid.columns, labels, list(header.measured), expected)
        )
        described = (np.arange(len(rows)) < n_top) & ~kept[1] | (dropped & (dropped.sum() <= MOST_ANNOTATION))
        above += [row_cells(grid.columns, int(row)) for row in np.flatnonzero(described & ~empty)]
        dropped = dropped | empty | described
    columns = grid.columns.rows(~dropped) if dropped.any() else grid.columns
    rows = pd.RangeIndex(columns.shape[0]) if labels is None else rows[~dropped]

    lenient = {at for at in columns.text if vocabulary.is_annotation(header.keys[at])}
    found = measurements(
        grid, columns, header.measured, None if labels is None else labels[~dropped], lenient
    )
    if not found.values.size:
        raise InputError(
            f"No numbers were found under the header ({listing(header.names, 4)}). Check that the file is "
            "complete and holds measurements. Sample annotation goes in `metadata` (--metadata)."
        )
    if labels is not None:
        remarks += _possible_footnotes(rows, found.values, expected)
    numeric, known = found.positions, header.known
    if known and known.zero_is_missing and (zeros := found.values == 0).any():
        found.values[zeros] = np.nan
        remarks.append(f"Read {counted(int(zeros.sum()), 'zero')} as missing, as {known.name} means them.")
    ids = (
        pd.RangeIndex(len(numeric))
        if grid.names is None
        else pd.Index([header.measured[at] for at in numeric])
    )
    others, runs = _other_columns(columns, header, numeric)
    name, samples_in, is_declared = _format_of(grid, known)
    return ParsedTable(
        path,
        found.values,
        rows,
        ids,
        annotation=with_numbers(pd.DataFrame(others, index=rows)),
        metadata=_describing(grid, header, above, numeric, ids, remarks),
        runs=runs,
        kept={"columns": kept[0][numeric], "rows": kept[1][~dropped]},
        mixed=found.mixed,
        format=name,
        samples_in=samples_in,
        is_declared=is_declared,
        hint=row_ids.orientation_hint(path, grid, _corner(header), rows, ids),
        remarks=remarks,
    )


def _possible_footnotes(rows: pd.Index, values: Array, expected: Expected) -> list[str]:
    """Last rows without values stay, since they may be samples. Names those that nothing shows to be."""
    end = len(rows)
    while end > 1 and np.isnan(values[end - 1]).all():
        end -= 1
    stem = stem_of(rows[end - 1])
    odd = [name for name in rows[end:] if not (expected.knows(name) or (stem and stem_of(name) == stem))]
    if not odd:
        return []
    return [
        f"Kept {counted(len(odd), 'last row')} without values: {listing(odd)}. Leave out a footnote with "
        "`drop` (--drop)."
    ]


def _corner(header: _Header) -> str:
    return "" if header.id_at is None else header.names[header.id_at]


def _format_of(grid: Grid, known: Format | None) -> tuple[str, str, bool]:
    """The format's name, where it puts the samples, and whether it says which columns are measured."""
    if grid.wrapper:
        return grid.wrapper.format, grid.wrapper.samples_in, True
    if known:
        return known.name, known.samples_in, bool(known.quantities) or known.samples_in == "rows"
    return "", "", False


def _other_columns(columns: Columns, header: _Header, numeric: list[int]) -> tuple[dict[str, Array], Array]:
    """The named columns of annotation; and for each column of numbers, how many of text precede it."""
    taken = {*numeric, header.id_at}
    others = [at for at, name in enumerate(header.names) if at not in taken and name]
    texts = [at for at in others if at in header.measured]
    return {header.names[at]: columns.cells(at) for at in others}, np.searchsorted(texts, numeric)


def _read_header(grid: Grid, view: str, expected: Expected, reading: Reading, remarks: list[str]) -> _Header:
    names = grid.names or [""] * grid.columns.shape[1]
    keys = keys_of(names)
    known = None if grid.wrapper else recognise(names, keys)
    id_at: int | None
    if (asked := reading.id_column.find(view, names, ())[0]).any():
        id_at = int(np.argmax(asked))
    elif known or grid.wrapper:
        id_at = next((keys.index(name) for name in (known.ids if known else ()) if name in keys), 0)
    else:
        id_at = row_ids.id_position(grid, names, keys, expected) if grid.names else None
        if id_at is not None and keys[id_at] not in vocabulary.ID_NAMES:
            remarks.append(f"The ids of the rows are in the column {names[id_at]!r}.")
    if grid.wrapper:
        measured = dict(list(enumerate(names))[grid.wrapper.measured])
    elif known and known.quantities:
        layer = reading.layer.for_view(view)
        quantity, measured, remark = quantity_columns(names, known, layer)
        if re.search("count|peptides", quantity, re.IGNORECASE):  # No spectrum is a count of zero.
            known = replace(known, zero_is_missing=False)
        remarks.append(remark)
    elif known:
        measured = _format_columns(names, keys, known)
    else:
        measured = {at: name for at, name in enumerate(names) if not _is_counter(grid, keys, at, id_at)}
    measured.pop(-1 if id_at is None else id_at, None)
    return _Header(names, keys, known, id_at, measured)


def _format_columns(names: list[str], keys: list[str], known: Format) -> dict[int, str]:
    """The columns after the format's ids that are not its own annotation."""
    never = {*known.ids, *known.needs, *known.marks, *known.annotation}
    start = next((keys.index(name) for name in known.ids if name in keys), 0) + 1
    if known.first:
        start = next((at for at, name in enumerate(names) if re.search(known.first, name)), start)
    return {
        at: own for at, own in named_columns(names, known).items() if at >= start and keys[at] not in never
    }


def _is_counter(grid: Grid, keys: list[str], at: int, id_at: int | None) -> bool:
    """Whether a column only numbers the rows."""
    is_before_ids = id_at is not None and at < id_at
    if keys[at] == "idx" or (is_before_ids and (not keys[at] or keys[at] in vocabulary.SURE_COUNTERS)):
        return True
    # 'N' and 'Index' may be measurements; counting up shows that they are not.
    counters = vocabulary.COUNTERS if is_before_ids else vocabulary.SURE_COUNTERS
    return keys[at] in counters and row_ids.is_running(grid.columns.cells(at))


def _as_asked(
    header: _Header, rows: pd.Index, view: str, reading: Reading, remarks: list[str]
) -> tuple[_Header, tuple[Array, Array], Array]:
    """The header after `keep` and `drop`; the columns and rows to keep; and the rows to drop."""
    # A column goes by its name in the file, and by the id that the format makes of that.
    names = [*header.names, *(header.measured.get(at, name) for at, name in enumerate(header.names))]
    (kept, kept_rows), (dropped, dropped_rows) = (
        own.find(view, names, rows) for own in (reading.keep, reading.drop)
    )
    kept, dropped = (np.logical_or(*own.reshape(2, -1)) for own in (kept, dropped))
    measured = dict(header.measured)
    if not kept[list(measured)].any():
        measured |= {int(at): names[at] for at in np.flatnonzero(kept) if at != header.id_at}
    if left_out := [*(name for at, name in measured.items() if dropped[at]), *rows[dropped_rows]]:
        remarks.append(f"Left out {listing(left_out, 8)}, as asked.")
    measured = {at: measured[at] for at in sorted(measured) if not dropped[at]}
    names = header.names
    if dropped.sum() > MOST_ANNOTATION:  # Without a name, they do not become annotation.
        names = ["" if is_dropped else name for name, is_dropped in zip(names, dropped, strict=True)]
    return replace(header, names=names, measured=measured), (kept, kept_rows), dropped_rows


def _rows_without_data(grid: Grid, header: _Header, labels: Array, remarks: list[str]) -> Array:
    """Empty rows, flagged rows, totals and tallies. Adds a remark on each kind that holds values."""
    columns, dropped = grid.columns, np.zeros(len(labels), dtype=bool)
    if (blank := labels == "").any():
        rest = columns.rows(blank)
        empty = [np.isnan(rest.numbers).all(axis=1), *(rest.cells(at) == "" for at in rest.text)]
        dropped[blank] = np.all(empty, axis=0)
    if 0 in columns.text:
        dropped |= np.array([cell.startswith(vocabulary.DIRECTIVES) for cell in columns.cells(0)], dtype=bool)
    if flags := [at for at in columns.text if header.known and header.keys[at] in header.known.flags]:
        flagged = np.any([columns.cells(at) == "+" for at in flags], axis=0)
        marks = listing([header.names[at] for at in flags])
        remarks.append(f"Dropped {counted(int(flagged.sum()), 'row')} marked under {marks}.")
        dropped |= flagged
    summaries = pd.Index(labels).isin(vocabulary.TALLIES)
    for row in np.flatnonzero(~dropped)[:1:-1]:
        if key(labels[row]) not in vocabulary.TOTALS:
            break
        summaries[row] = True
    if summaries.any():
        remarks.append(f"Set aside the summary rows {listing(labels[summaries])}.")
    return np.asarray(dropped | summaries)


def _describing(
    grid: Grid, header: _Header, rows: list[list[str]], numeric: list[int], ids: pd.Index, remarks: list[str]
) -> pd.DataFrame:
    """What the file says of its measured columns, with a row for each."""
    described = {}
    if grid.wrapper and grid.wrapper.metadata is not None:
        own = grid.wrapper.metadata
        described = {
            name: cells.to_numpy() for name, cells in own[~own.index.duplicated()].reindex(ids).items()
        }
    labels = [row[header.id_at or 0] for row in rows]
    labels = [f"row {at}" if key(label) in ("", "na") else label for at, label in enumerate(labels, 1)]
    if labels:
        remarks.append(f"Set aside the rows {listing(labels)}, which describe the columns.")
    described |= {label: [row[at] for at in numeric] for label, row in zip(labels, rows, strict=True)}
    return with_numbers(pd.DataFrame(described, index=ids))
