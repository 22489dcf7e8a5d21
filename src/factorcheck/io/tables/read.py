"""The one table reader: picks out the ids, the measurements and the annotation among a grid's columns."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import as_text
from factorcheck.core.types import Array
from factorcheck.io.parsed import Choice, Expected
from factorcheck.io.tables import formats, row_ids
from factorcheck.io.tables.cells import key, keys_of
from factorcheck.io.tables.columns import Columns
from factorcheck.io.tables.formats import FORMATS, Format
from factorcheck.io.tables.grid import Grid, read_grid
from factorcheck.io.tables.numbers import measurements, with_numbers
from factorcheck.io.tables.table import ParsedTable

_ANY_ANNOTATION = formats.ANNOTATION["rows"] | formats.ANNOTATION["columns"] | formats.COVARIATES


def read_table(path: Path, view: str, expected: Expected, layer: Choice, sheet: Choice) -> ParsedTable:
    """The numbers in a text file, workbook or Parquet file."""
    grid = read_grid(path, view, sheet, row_ids.possible_ids)
    names = grid.names or [""] * grid.columns.shape[1]
    keys = keys_of(names)
    known = None if grid.format else _recognise(keys, names)
    if known:
        id_at: int | None = next(keys.index(name) for name in known.ids if name in keys)
    else:
        id_at = 0 if grid.format else row_ids.id_position(grid, names, keys, expected) if grid.names else None
    labels = None if id_at is None else row_ids.row_labels(grid, keys, id_at, known)

    remarks = list(grid.remarks)
    if known and known.prefixes:
        prefix, measured = _prefixed_columns(names, known, layer.for_view(view))
        remarks.append(f"Read the {prefix!r} columns.")
    else:
        measured = _unclaimed_columns(grid, names, keys, id_at, known)
    if not known and id_at is not None and keys[id_at] not in formats.ID_NAMES and not grid.format:
        remarks.append(f"The ids of the rows are in the column {names[id_at]!r}.")
    columns, metadata = grid.columns, grid.metadata
    if labels is not None:
        row_ids.refuse_long_form(grid, keys, labels)
        dropped = _dropped_rows(grid, keys, labels, known, remarks)
        if not grid.format and (described := _describing_rows(columns, labels, measured, expected)):
            metadata, dropped[: len(described)] = pd.DataFrame(described), True
            remarks.append(f"Set aside the rows {listing(described)}, which describe the columns.")
        if dropped.any():
            columns, labels = columns.rows(~dropped), labels[~dropped]
    lenient = {at for at in columns.text if keys[at] in _ANY_ANNOTATION}
    numeric, values = measurements(columns, names, measured, lenient, labels, grid.separator)
    empty = [place for place, at in enumerate(numeric) if not names[at] and np.isnan(values[:, place]).all()]
    if grid.names is not None and empty:  # Columns that have neither a name nor a value.
        numeric, values = np.delete(numeric, empty).tolist(), np.delete(values, empty, axis=1)
    if not values.size:
        raise InputError(
            f"No numbers were found under the header ({listing(names, 4)}). Check that the file is complete "
            "and holds measurements. Sample annotation goes in `metadata` (--metadata)."
        )
    if known and known.zero_is_missing:
        zeros = values == 0
        values[zeros] = np.nan
        remarks.append(f"Read {counted(int(zeros.sum()), 'zero')} as missing, as {known.name} means them.")

    rows = pd.RangeIndex(len(values)) if labels is None else pd.Index(labels)
    header = pd.RangeIndex(len(numeric)) if grid.names is None else pd.Index([measured[at] for at in numeric])
    taken = {*numeric, id_at}
    others = {name: columns.cells(at) for at, name in enumerate(names) if at not in taken and name}
    return ParsedTable(
        path,
        values,
        rows,
        header,
        annotation=with_numbers(pd.DataFrame(others, index=rows)),
        format=known.name if known else grid.format,
        samples_in=known.samples_in if known else "columns" if grid.format else "",
        hint=row_ids.orientation_hint(path, grid, "" if id_at is None else names[id_at], rows, header),
        metadata=None if metadata is None else with_numbers(metadata),
        remarks=remarks,
    )


def read_annotation(path: Path) -> pd.DataFrame:
    """Every cell of a table as text, without empty rows and unnamed columns (the first may be unnamed)."""
    grid = read_grid(path, "metadata", Choice("sheet", None), lambda names: set(range(len(names))))
    if grid.names is None:
        raise InputError("The metadata have no header. Add a first row that names the columns.")
    table = pd.DataFrame({at: grid.columns.cells(at) for at in grid.columns.text})
    filled = table != ""
    named = [name != "" for name in grid.names]
    named[int(np.argmax(filled.any()))] = True
    rows = filled.any(axis=1) & ~table[0].str.startswith(formats.DIRECTIVES)
    table = table.loc[rows].set_axis(grid.names, axis=1).loc[:, named]
    if not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()]
        raise InputError(f"The metadata repeat the columns {listing(repeated)}. Give each its own name.")
    return table


def _recognise(keys: list[str], names: list[str]) -> Format | None:
    for known in FORMATS:
        present = set(keys if known.prefixes else keys[: formats.LEADING_COLUMNS])
        if present.isdisjoint(known.ids) or not present.issuperset(known.needs):
            continue
        if not known.prefixes or any(_after_prefix(names, prefix) for prefix in known.prefixes):
            return known
        if not present.isdisjoint(known.annotation):
            raise InputError(
                f"This {known.name} table has no columns by sample ({listing(known.prefixes)}, then a name). "
                "Run it with an experiment name for each sample."
            )
    return None


def _after_prefix(names: list[str], prefix: str) -> dict[int, str]:
    """The columns that start with `prefix`, however it is punctuated, and the rest of their names."""
    words = "[ ._]".join(map(re.escape, prefix.split()))
    # 'iBAQ peptides' is a count, and '___2' marks a part of a site's intensity.
    pattern = re.compile(words + r"[ ._](?!peptides$|_*\d$(?<=__\d)|.*___\d$)(.+)", re.IGNORECASE)
    return {at: match[1] for at, name in enumerate(names) if (match := pattern.fullmatch(name))}


def _prefixed_columns(names: list[str], known: Format, asked: str | None) -> tuple[str, dict[int, str]]:
    """The kind of measurement that was asked for, or else the best that is there, and its columns."""
    choices = [prefix for prefix in known.prefixes if _after_prefix(names, prefix)]
    prefix = asked or choices[0]
    if not (found := _after_prefix(names, prefix)):
        raise InputError(f"No columns start with {asked!r}. Use one of {listing(choices)} as `layer`.")
    return prefix, found


def _unclaimed_columns(
    grid: Grid, names: list[str], keys: list[str], id_at: int | None, known: Format | None
) -> dict[int, str]:
    """The names of the columns that are not ids, row numbers or the format's own annotation."""
    never = {*known.ids, *known.needs, *known.annotation} if known else set()
    start = 0 if id_at is None else id_at + 1 + grid.leading_annotation
    if known and known.suffixes:
        start = next((at for at, name in enumerate(names) if name.endswith(known.suffixes)), start)

    def is_annotation(at: int) -> bool:
        if keys[at] in never or keys[at] == "idx" or (at < start and (grid.format or known or not names[at])):
            return True
        if at < start and keys[at] in formats.SURE_COUNTERS:
            return True
        # 'N' and 'Index' may be measurements; counting up shows that they are not.
        counters = formats.COUNTERS if at < start else formats.SURE_COUNTERS
        return keys[at] in counters and row_ids.is_running(grid.columns.cells(at))

    return {at: name for at, name in enumerate(names) if at != id_at and not is_annotation(at)}


def _dropped_rows(
    grid: Grid, keys: list[str], labels: Array, known: Format | None, remarks: list[str]
) -> Array:
    """Empty rows, flagged rows, totals and tallies. Adds a remark on each kind that holds values."""
    columns, dropped = grid.columns, np.zeros(len(labels), dtype=bool)
    if (blank := labels == "").any():
        rest = columns.rows(blank)
        empty = [np.isnan(rest.numbers).all(axis=1), *(rest.cells(at) == "" for at in rest.text)]
        dropped[blank] = np.all(empty, axis=0)
    if 0 in columns.text:
        dropped |= np.array([cell.startswith(formats.DIRECTIVES) for cell in columns.cells(0)], dtype=bool)
    if flags := [at for at in columns.text if known and keys[at] in known.flags]:
        flagged = np.any([columns.cells(at) == "+" for at in flags], axis=0)
        marks = listing([(grid.names or [])[at] for at in flags])
        remarks.append(f"Dropped {counted(int(flagged.sum()), 'row')} marked under {marks}.")
        dropped |= flagged
    summaries = pd.Index(labels).isin(formats.TALLIES)
    for row in np.flatnonzero(~dropped)[:1:-1]:
        if key(labels[row]) not in formats.TOTALS:
            break
        summaries[row] = True
    if summaries.any():
        remarks.append(f"Set aside the summary rows {listing(labels[summaries])}.")
    return np.asarray(dropped | summaries)


def _describing_rows(
    columns: Columns, labels: Array, measured: dict[int, str], expected: Expected
) -> dict[str, dict[str, str]]:
    """The first rows, where they hold the class or batch of each column."""
    found: dict[str, dict[str, str]] = {}
    for row, label in enumerate(labels[:-1]):
        if key(label) not in formats.DESCRIBING_ROWS or label in found or expected.knows(label):
            break
        cells = dict(zip(columns.numeric, map(as_text, columns.numbers[row]), strict=True))
        cells |= {at: text[row].as_py().strip() for at, text in columns.text.items()}
        found[label] = {name: cells[at] for at, name in measured.items()}
    return found
