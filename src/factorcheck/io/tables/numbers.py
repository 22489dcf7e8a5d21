"""Columns of text as numbers. A column that mixes the two is refused, never quietly set aside."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array
from factorcheck.io.tables.cells import ALMOST_NUMBER, DOTTED_DATE, MISSING, NUMBER, decimal_mark
from factorcheck.io.tables.columns import Columns, trimmed

_TRUTHS = {"true": 1.0, "false": 0.0}
#: So many marked numbers settle the decimal mark.
MARK_SAMPLE = 10_000


def measurements(
    columns: Columns,
    names: list[str],
    measured: Collection[int],
    lenient: Collection[int],
    labels: Array | None,
    separator: str,
) -> tuple[list[int], Array]:
    """Which of the `measured` columns hold numbers, and their values. `lenient` ones may be mixed."""
    n_rows = columns.shape[0]
    textual = [at for at in columns.text if at in measured]
    parsed: dict[int, Array] = {}
    if textual and n_rows:
        # All cells as one column, since the cost of a call would add up over a wide table.
        cells = trimmed(
            pa.concat_arrays(
                [chunk.cast(pa.large_string()) for at in textual for chunk in columns.text[at].chunks]
            )
        )
        numbers, unread = (flat.reshape(len(textual), n_rows) for flat in _numbers(cells, separator))
        n_unread, n_read = unread.sum(axis=1), (~np.isnan(numbers)).sum(axis=1)
        for place, at in enumerate(textual):
            if not n_unread[place]:
                parsed[at] = numbers[place]
            elif at not in lenient:
                own = cells.slice(place * n_rows, n_rows)
                _refuse_mixed(own, unread[place], n_read[place] >= n_unread[place], names[at], labels)
        if len(textual) == len(measured) and not any(np.isfinite(own).any() for own in parsed.values()):
            parsed |= _truth_values({at: columns.cells(at) for at in textual if at not in parsed})
    wanted = [place for place, at in enumerate(columns.numeric) if at in measured]
    values = columns.numbers if len(wanted) == len(columns.numeric) else columns.numbers[:, wanted]
    numeric = [columns.numeric[place] for place in wanted]
    if not parsed:
        return numeric, values
    merged = sorted([*numeric, *parsed])
    by_column = np.empty((len(merged), n_rows))
    by_column[np.searchsorted(merged, numeric)] = values.T
    by_column[np.searchsorted(merged, list(parsed))] = list(parsed.values())
    return merged, by_column.T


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


def _refuse_mixed(cells: Any, unread: Array, mostly_numbers: bool, name: str, labels: Array | None) -> None:
    almost = pc.match_substring_regex(cells, ALMOST_NUMBER).to_numpy(zero_copy_only=False)
    almost = almost & ~pc.match_substring_regex(cells, DOTTED_DATE).to_numpy(zero_copy_only=False)
    if mostly_numbers or 2 * (almost & unread).sum() > unread.sum():
        row = int(np.argmax(unread))
        where = f"{row + 1:,}" if labels is None else repr(labels[row])
        raise InputError(
            f"The column {name!r} holds text among its numbers: {cells[row].as_py()[:40]!r} in row {where}. "
            "Write plain numbers with one decimal mark and no thousands separators or units, and missing "
            "values as NA. If the column is annotation, move it to the metadata."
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
    typed = {}
    for name, column in annotation.items():
        if column.dtype.kind == "O":
            # 'None' is a usual level of a treatment.
            column = column.mask(column.isin(set(MISSING) - {"None", "none", "Filtered"}))
            given = column.dropna().astype(str)
            is_code = given.str.match(r"0\d|\d{16}").any()
            if len(given) == len(column) and given.str.lower().isin(_TRUTHS).all():
                column = given.str.lower().eq("true").astype(bool)
            elif given.str.match(NUMBER).all() and not is_code:
                numbers = column.astype(object).map(lambda cell: cell.replace(",", "."), na_action="ignore")
                grouped = given.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}")
                if not grouped.any() or (given.str.contains(",") & ~grouped).any():
                    column = pd.to_numeric(numbers)
        typed[name] = column.array
    return pd.DataFrame(typed, index=annotation.index)
