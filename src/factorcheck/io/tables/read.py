"""The one table reader: picks out the ids, the measurements and the annotation among a grid's columns."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import has_ids
from factorcheck.core.types import Array
from factorcheck.io import files
from factorcheck.io.found import Choice, Expected
from factorcheck.io.tables import formats
from factorcheck.io.tables.cells import MISSING, is_number, key, stem_of
from factorcheck.io.tables.formats import FORMATS, Format
from factorcheck.io.tables.grid import Grid, read_grid
from factorcheck.io.tables.numbers import is_text, parse_columns, texts, with_numbers
from factorcheck.io.tables.table import Table

__all__ = ["read_annotation", "read_table", "with_numbers"]

_ANY_ANNOTATION = formats.ANNOTATION["rows"] | formats.ANNOTATION["columns"] | formats.COVARIATES
#: Only so many leading columns are searched for the ids.
ID_COLUMNS = 12


def read_table(path: Path, view: str, expected: Expected, layer: Choice, sheet: Choice) -> Table:
    """The numbers in a text file, workbook or Parquet file."""
    grid = read_grid(path, view, sheet, _possible_ids)
    names = grid.names or [""] * len(grid.columns)
    keys = [key(name) for name in names]
    known = None if grid.format else _recognise(keys, names)
    id_at = None if grid.names is None else _id_position(grid, names, keys, known, expected)
    labels = None if id_at is None else _labels(grid, keys, id_at, known)
    measured = _measured_columns(grid, names, keys, id_at, known, layer, view)
    lenient = set() if known and known.prefixes else {at for at in measured if keys[at] in _ANY_ANNOTATION}
    dropped, remarks = _dropped_rows(grid, keys, labels, known)
    columns = grid.columns
    if dropped.any():
        kept = pa.array(~dropped)
        columns = [column.filter(kept) for column in columns]
        labels = None if labels is None else labels[~dropped]
    numeric, values = parse_columns(columns, names, measured, lenient, labels, grid.separator)
    if grid.names is not None:
        numeric, values = _without_unnamed(numeric, values, names)
    if not values.size:
        raise InputError(
            f"No numbers were found under the header ({listing(names, 4)}). Check that the file is complete "
            "and holds measurements."
        )
    if known and known.zero_is_missing:
        zeros = values == 0
        values[zeros] = np.nan
        remarks.append(
            f"Read {counted(int(zeros.sum()), 'zero')} as missing, which is what {known.name} means."
        )
    if known and known.prefixes:
        first = names[numeric[0]]
        remarks.insert(0, f"Read the {first.removesuffix(measured[numeric[0]]).strip(' ._')!r} columns.")
    rows = pd.RangeIndex(len(values)) if labels is None else pd.Index(labels)
    header = pd.RangeIndex(len(numeric)) if grid.names is None else pd.Index([measured[at] for at in numeric])
    taken = {*numeric, id_at}
    others = {name: columns[at] for at, name in enumerate(names) if at not in taken and name}
    annotation = with_numbers(
        pd.DataFrame({name: _cells(column) for name, column in others.items()}, index=rows)
    )
    name = grid.format or (known.name if known else "")
    samples_in = known.samples_in if known else "columns" * bool(name)
    hint = _hint(path, grid, "" if id_at is None else names[id_at], rows, header)
    metadata = None if grid.metadata is None else with_numbers(grid.metadata)
    return Table(
        path, values, rows, header, annotation, name, samples_in, *hint, metadata, grid.remarks + remarks
    )


def read_annotation(path: Path) -> pd.DataFrame:
    """Every cell of a table as text, without empty rows and columns."""
    grid = read_grid(path, "metadata", Choice("sheet", None), lambda names: set(range(len(names))))
    if grid.names is None:
        raise InputError("The metadata have no header. Add a first row that names the columns.")
    table = pd.DataFrame(dict(enumerate(map(texts, grid.columns))))
    filled = table != ""
    named = [name != "" or (at == 0 and filled[at].any()) for at, name in enumerate(grid.names)]
    named[int(np.argmax(filled.any()))] = True
    table = (
        table.loc[filled.any(axis=1) & ~table[0].str.startswith("#q2:")]
        .set_axis(grid.names, axis=1)
        .loc[:, named]
    )
    if not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()]
        raise InputError(f"The metadata repeat the columns {listing(repeated)}. Give each its own name.")
    return table


def _possible_ids(names: list[str]) -> set[int]:
    keys = [key(name) for name in names[:ID_COLUMNS]]
    first_named = next((at for at, name in enumerate(keys) if name), 0)
    return {0, *range(first_named)} | {
        at for at, name in enumerate(keys) if name in formats.ID_NAMES | {"group"}
    }


def _recognise(keys: list[str], names: list[str]) -> Format | None:
    leading = set(keys[:ID_COLUMNS])
    for known in FORMATS:
        if leading.isdisjoint(known.ids) or not leading.issuperset(known.needs):
            continue
        if not known.prefixes or any(_after_prefix(names, prefix) for prefix in known.prefixes):
            return known
    return None


def _after_prefix(names: list[str], prefix: str) -> dict[int, str]:
    """The columns that start with `prefix`, however it is punctuated, and the rest of their names."""
    pattern = re.compile(
        "[ ._]".join(map(re.escape, prefix.split())) + "[ ._](?!peptides$)(.+)", re.IGNORECASE
    )
    return {at: match[1] for at, name in enumerate(names) if (match := pattern.fullmatch(name))}


def _id_position(
    grid: Grid, names: list[str], keys: list[str], known: Format | None, expected: Expected
) -> int | None:
    """The column of row ids; None if the first column is already measurements."""
    if grid.format:
        return 0
    if known:
        return next(keys.index(name) for name in known.ids if name in keys[:ID_COLUMNS])
    leading = {at: texts(column) for at, column in enumerate(grid.columns[:ID_COLUMNS]) if is_text(column)}
    leading = {at: cells[cells != ""] for at, cells in leading.items() if (cells != "").any()}
    if not leading:
        return None
    first = min(leading)
    cells = leading[first]
    if any(names[:first]):
        return None
    named = [
        at for name in (*formats.SAMPLE_IDS, *formats.FEATURE_IDS, "id") for at in leading if keys[at] == name
    ]
    if keys[first] in formats.COUNTERS and _is_running(cells):
        words = [at for at, own in leading.items() if at == first + 1 and len(set(own)) == len(cells)]
        words = [at for at in words if not all(is_number(cell) or cell in MISSING for cell in leading[at])]
        return next(iter(named + words), first)
    if keys[first] in formats.ID_NAMES:
        return first
    if not all(is_number(cell) or cell in MISSING for cell in cells):
        return named[0] if named and len(set(cells)) < len(cells) else first
    if named:
        return named[0]
    like_next = (
        len(names) == 1
        or (stem_of(names[first]) or 0) == stem_of(names[first + 1])
        or names[:2] == ["0", "1"]
    )
    in_model = any(
        has_ids(ids) and names[first] in ids
        for ids in (*expected.features.values(), expected.samples)
        if ids is not None
    )
    if like_next or in_model or any(re.search(r"^-|[.,]\d{3}", cell) for cell in cells):
        return None
    if len(set(cells)) < len(cells) or any(re.search("[.,]", cell) for cell in cells):
        raise InputError(
            f"The first column, {names[first]!r} ({listing(cells, 3)}), could be ids or measurements. Call it "
            "'id', or put a column of ids before it."
        )
    return first


def _is_running(cells: Iterable[Any]) -> bool:
    numbers = pd.to_numeric(pd.Series(cells), errors="coerce").to_numpy(float)
    return len(numbers) > 0 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _labels(grid: Grid, keys: list[str], id_at: int, known: Format | None) -> Array:
    """The row ids. Where a format has a second id column, it stands in for blanks."""
    labels = texts(grid.columns[id_at])
    for name in known.ids if known else ():
        if name in keys[:ID_COLUMNS] and keys.index(name) != id_at:
            other = texts(grid.columns[keys.index(name)])
            labels = np.where(np.isin(labels, ("", "NA")) & ~np.isin(other, MISSING), other, labels)
    return labels


def _measured_columns(
    grid: Grid,
    names: list[str],
    keys: list[str],
    id_at: int | None,
    known: Format | None,
    layer: Choice,
    view: str,
) -> dict[int, str]:
    """The columns that may be measurements, each with the id that it would get."""
    if known and known.prefixes:
        choices = {prefix: found for prefix in known.prefixes if (found := _after_prefix(names, prefix))}
        asked = layer.for_view(view)
        if asked is not None and not _after_prefix(names, asked):
            raise InputError(f"No columns start with {asked!r}. Use one of {listing(choices)} as `layer`.")
        return next(iter(choices.values())) if asked is None else _after_prefix(names, asked)
    never = {*known.ids, *known.needs, *known.annotation} if known else set()
    start = 0 if id_at is None or not (grid.format or id_at) else id_at + 1 + grid.leading_annotation
    measured = {at: name for at, name in enumerate(names) if at != id_at and keys[at] not in never}
    for at in list(measured):
        is_counter = keys[at] in formats.COUNTERS - {"x", "n", "1"} and grid.names is not None
        before_ids = at < start and (bool(grid.format) or keys[at] in formats.COUNTERS)
        if before_ids or (is_counter and _is_running(pd.Series(_cells(grid.columns[at])).dropna())):
            del measured[at]
    return measured


def _dropped_rows(
    grid: Grid, keys: list[str], labels: Array | None, known: Format | None
) -> tuple[Array, list[str]]:
    """Empty rows, flagged rows, totals and tallies."""
    dropped, remarks = np.zeros(len(grid.columns[0]), dtype=bool), []
    if labels is None:
        return dropped, []
    if (blank := np.flatnonzero(labels == "")).size:
        dropped[blank] = True
        for column in grid.columns:
            cells = column.take(blank)
            dropped[blank] &= texts(cells) == "" if is_text(cells) else pc.is_null(cells).to_numpy()
    flags = [
        at for at, name in enumerate(keys) if known and name in known.flags and is_text(grid.columns[at])
    ]
    if flags:
        flagged = np.any([texts(grid.columns[at]) == "+" for at in flags], axis=0)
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
    return dropped | summaries, remarks


def _without_unnamed(numeric: list[int], values: Array, names: list[str]) -> tuple[list[int], Array]:
    """Drop the columns that have neither a name nor a value."""
    empty = [place for place, at in enumerate(numeric) if not names[at] and np.isnan(values[:, place]).all()]
    if not empty:
        return numeric, values
    return np.delete(numeric, empty).tolist(), np.delete(values, empty, axis=1)


def _cells(column: Any) -> Array:
    return texts(column) if is_text(column) else np.asarray(column.to_numpy())


def _hint(path: Path, grid: Grid, corner: str, rows: pd.Index, columns: pd.Index) -> tuple[str, str]:
    """Where the header suggests that the samples are, and why."""

    def all_like(ids: pd.Index, pattern: re.Pattern[str]) -> bool:
        return has_ids(ids) and np.mean([bool(pattern.match(name)) for name in ids[:200]]) > 0.8

    for side, samples, features in (("rows", rows, columns), ("columns", columns, rows)):
        if all_like(samples, formats.SAMPLE_ACCESSION):
            return side, f"going by accessions such as {samples[-1]!r}"
        if all_like(features, formats.FEATURE_ACCESSION):
            return side, f"going by accessions such as {features[-1]!r}"
    if corner.lower() == "sample" and grid.separator == "\t":
        # Xena writes 'sample' above its features, in files without an extension; others above their samples.
        is_xena = files.suffix(path) not in (".tsv", ".txt", ".tab", ".csv")
        return ("columns", "as in UCSC Xena tables") if is_xena else ("", "")
    for side, names in (("rows", formats.SAMPLE_IDS), ("columns", formats.FEATURE_IDS)):
        if key(corner) in names:
            return side, f"since the id column is called {corner!r}"
    return "", ""
