"""Columns of text as numbers. A column that mixes the two is refused, never quietly set aside."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array
from factorcheck.io.tables.cells import ALMOST_NUMBER, DOTTED_DATE, GROUPED, MISSING, NUMBER, decimal_mark
from factorcheck.io.tables.columns import Columns, trimmed
from factorcheck.io.tables.grid import Grid
from factorcheck.io.tables.layout import line_of
from factorcheck.io.tables.thousands import grouped_example, may_be_counts
from factorcheck.model.coding import ALSO_LEVELS, is_named_as_code

_TRUTHS = {"true": 1.0, "false": 0.0}
#: 'None' is a usual level of a treatment, even beside doses.
_ALWAYS_MISSING = set(MISSING) - {"None", "none", "Filtered", *ALSO_LEVELS}
#: So many marked numbers settle the decimal mark.
MARK_SAMPLE = 10_000


class Mixed(NamedTuple):
    """A column with text among its numbers, and what to say if it turns out to be a measurement."""

    cells: Any
    refusal: Callable[[], str]


class Numbers(NamedTuple):
    """The columns that hold numbers, their values, and by place among them those that hold text too."""

    positions: list[int]
    values: Array
    mixed: dict[int, Mixed]


def measurements(
    grid: Grid,
    columns: Columns,
    measured: Collection[int],
    labels: Array | None,
    lenient: Collection[int] = (),
) -> Numbers:
    """The numbers in the `measured` columns. `lenient` ones that are mixed count as text."""
    textual = [at for at in columns.text if at in measured] if columns.shape[0] else []
    parsed, mixed = _parse_text(grid, columns, textual, labels, lenient) if textual else ({}, {})
    if len(textual) == len(measured) and not any(np.isfinite(own).any() for own in parsed.values()):
        parsed |= _truth_values({at: columns.cells(at) for at in textual if at not in parsed})
    places = {at: place for place, at in enumerate(columns.numeric) if at in measured}

    def values_of(at: int) -> Array:
        return parsed[at] if at in parsed else columns.numbers[:, places[at]]

    # A column with neither a name nor a value is none.
    names = grid.names
    positions = [
        at for at in sorted([*places, *parsed]) if not names or names[at] or np.isfinite(values_of(at)).any()
    ]
    if positions == columns.numeric:
        return Numbers(positions, columns.numbers, {})
    by_column = np.empty((len(positions), columns.shape[0]))
    for place, at in enumerate(positions):
        by_column[place] = values_of(at)
    return Numbers(
        positions, by_column.T, {place: mixed[at] for place, at in enumerate(positions) if at in mixed}
    )


def _parse_text(
    grid: Grid, columns: Columns, textual: list[int], labels: Array | None, lenient: Collection[int]
) -> tuple[dict[int, Array], dict[int, Mixed]]:
    # All cells as one column, since the cost of a call would add up over a wide table.
    chunks = [chunk.cast(pa.large_string()) for at in textual for chunk in columns.text[at].chunks]
    cells, n_rows = trimmed(pa.concat_arrays(chunks)), columns.shape[0]
    numbers, unread = (flat.reshape(len(textual), n_rows) for flat in _numbers(cells, grid.separator))
    heeded = np.array([may_be_counts(grid.names, at) for at in textual])
    # One stray column of text, such as the first, says nothing about a table that was parsed as numbers.
    if not columns.numeric and (example := grouped_example(cells, len(textual), heeded)):
        raise InputError(
            f"In values such as {example!r}, the {example[-4]!r} could mark decimals or thousands, since "
            "other values are whole and under 1,000. Save the table without thousands separators. If these "
            "are decimals, write every value with decimals."
        )
    n_unread, n_read = unread.sum(axis=1), (~np.isnan(numbers)).sum(axis=1)
    parsed, mixed = {}, {}
    for place, at in enumerate(textual):
        own = cells.slice(place * n_rows, n_rows)
        if n_unread[place]:
            is_mostly_text = n_read[place] < n_unread[place]
            if at in lenient or (is_mostly_text and 2 * are_words(own).sum() >= n_unread[place]):
                continue
            mixed[at] = Mixed(own, partial(_refusal, grid, at, own, unread, place, labels))
        parsed[at] = numbers[place]
    return parsed, mixed


def are_words(cells: Any) -> Array:
    """Which cells are not missing, not numbers, and not meant as numbers as '<0.5' and '12%' are."""
    cells = trimmed(cells)
    almost = pc.and_not(
        pc.match_substring_regex(cells, ALMOST_NUMBER), pc.match_substring_regex(cells, DOTTED_DATE)
    )
    numbers = pc.match_substring_regex(pc.replace_substring(cells, "\N{MINUS SIGN}", "-"), NUMBER)
    others = pc.or_(pc.or_(almost, numbers), pc.is_in(cells, pa.array(MISSING)))
    return np.asarray(pc.invert(others).to_numpy(zero_copy_only=False))


def _numbers(cells: Any, separator: str) -> tuple[Array, Array]:
    """Each cell's number or NaN, and whether it is neither a number nor missing."""
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    readable = pc.match_substring_regex(cells, NUMBER)
    marked = cells.filter(pc.and_(readable, pc.match_substring_regex(cells, "[.,]")))
    sample = marked.take(np.arange(0, len(marked), len(marked) // MARK_SAMPLE + 1)).to_pylist()
    mark = decimal_mark(sample, separator)
    readable = pc.and_not(readable, pc.match_substring(cells, "," if mark == "." else "."))
    plain = pc.if_else(readable, cells if mark == "." else pc.replace_substring(cells, ",", "."), None)
    unread = pc.invert(pc.or_(readable, pc.is_in(cells, pa.array(MISSING))))
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False), unread.to_numpy(zero_copy_only=False)


def _refusal(grid: Grid, at: int, cells: Any, unread: Array, place: int, labels: Array | None) -> str:
    row = int(np.argmax(unread[place]))
    name, cell = grid.names[at] if grid.names else str(at + 1), cells[row].as_py()
    where = f"{row + 1:,}" if labels is None else repr(labels[row])
    line = line_of(grid.text, cell, *([] if labels is None else [labels[row]]))
    # The cause is a row if it has text in several columns that have little else.
    is_row = labels is not None and (unread[:, row] & (unread.sum(axis=1) == 1)).sum() > 1
    kind, culprit = ("row", where) if is_row else ("column", repr(name))
    return (
        f"The column {name!r} holds text among its numbers: {cell[:40]!r} in row {where}{line}. Write plain "
        "numbers with one decimal mark and no thousands separators or units, and missing values as NA. If "
        f"the {kind} is annotation, pass drop={culprit} (--drop)."
    )


def _truth_values(columns: dict[int, Array]) -> dict[int, Array]:
    """In a table without numbers, TRUE and FALSE are the measurements."""
    return {
        at: np.array([_TRUTHS.get(cell.lower(), np.nan) for cell in cells])
        for at, cells in columns.items()
        if all(cell.lower() in _TRUTHS or cell in MISSING for cell in cells)
    }


def with_numbers(annotation: pd.DataFrame) -> pd.DataFrame:
    """Annotation with missing values marked, and with columns of numbers as numbers."""
    typed, numeric = {}, {}
    for name, column in annotation.items():
        if column.dtype.kind == "O":
            column = column.mask(column.isin(_ALWAYS_MISSING))
            given = column.dropna().astype(str)
            given = given[~given.isin(ALSO_LEVELS)]
            if len(given) == len(column) and given.str.lower().isin(_TRUTHS).all():
                column = given.str.lower().eq("true").astype(bool)
            elif (len(given) or not column.count()) and given.str.match(NUMBER).all():
                column = column.mask(column.isin(ALSO_LEVELS))
                if not given.str.match(r"0\d|\d{16}").any():
                    numeric[name] = column, given
        typed[name] = column.array
    shown = {mark for _, given in numeric.values() for mark in _decimal_marks(given)}
    for name, (column, given) in numeric.items():
        typed[name] = _as_numbers(str(name), column, given, shown).array
    return pd.DataFrame(typed, index=annotation.index)


def doubtful_marks(numbers: pd.Series) -> set[str]:
    """The marks that only ever stand where a thousands separator would."""
    grouped = numbers[numbers.str.match(GROUPED)]
    return {cell[-4] for cell in grouped} - _decimal_marks(numbers) if len(grouped) else set()


def _decimal_marks(numbers: pd.Series) -> set[str]:
    """The marks that cannot separate thousands here."""
    plain = numbers[~numbers.str.match(GROUPED)]
    return {mark for mark in ".," if plain.str.contains(mark, regex=False).any()}


def _as_numbers(name: str, column: pd.Series, given: pd.Series, shown: set[str]) -> pd.Series:
    """Numbers, or categories where a number could be wrong. `shown` are the table's decimal marks."""
    thousands = ""
    if marks := doubtful_marks(given):
        are_counts = grouped_example(pa.array(given.tolist(), pa.string())) is not None
        if are_counts and len(marks) == len(shown) == 1 and marks != shown:
            (thousands,) = marks
        elif are_counts or _decimal_marks(given) or not marks <= (shown or {"."}) or len(marks) > 1:
            return column.astype("category")
    elif are_numbered_labels(name, given):
        return column.astype("category")
    cells = column.astype(object).map(
        lambda cell: str(cell).replace(thousands, "").replace(",", "."), na_action="ignore"
    )
    return pd.to_numeric(cells)


def are_numbered_labels(name: str, numbers: pd.Series) -> bool:
    """Whether labels such as cages 1.1 and 1.10 would merge. Amounts give themselves away by 0.5 or 1.05."""
    if not numbers.str.fullmatch(
        r"\d+(\.\d+)?" if is_named_as_code(name) else r"[1-9]\d*\.(0|[1-9]\d*)"
    ).all():
        return False
    # 1 and 1.0 are one batch.
    distinct = numbers[numbers.str.contains(r"\.\d*[1-9]")].drop_duplicates()
    return bool(pd.to_numeric(distinct).duplicated().any())
