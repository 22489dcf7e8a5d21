"""Rows at the top of a table that describe its columns: classes, batches or units."""

from dataclasses import replace

import numpy as np

from factorcheck.core.ids import as_text
from factorcheck.core.types import Array
from factorcheck.io.parsed import Expected
from factorcheck.io.tables import vocabulary
from factorcheck.io.tables.cells import MISSING, is_number, key
from factorcheck.io.tables.columns import Columns
from factorcheck.io.tables.grid import Grid
from factorcheck.io.tables.numbers import are_words

#: Such rows are among the first so many, and so many columns show them.
TOP_ROWS, TELLING_COLUMNS = 30, 200


def row_cells(columns: Columns, row: int) -> list[str]:
    """One row as text."""
    numbers = ("" if np.isnan(value) else as_text(value) for value in columns.numbers[row])
    cells = dict(zip(columns.numeric, numbers, strict=True))
    cells |= {at: text[row].as_py().strip() for at, text in columns.text.items()}
    return [cells[at] for at in range(len(cells))]


def with_true_header(grid: Grid) -> tuple[Grid, list[list[str]]]:
    """LEfSe's tables have rows of classes above the row of ids. Returns those rows too."""
    names, columns = grid.names or [], grid.columns
    named = [name for name in names[1:] if name]
    if grid.wrapper or 0 not in columns.text or 2 * len(set(named)) > len(named) + 1 or len(named) < 3:
        return grid, []
    rows = [names]
    for row in range(min(columns.shape[0] - 1, TOP_ROWS)):
        cells = row_cells(columns, row)
        are_names = not any(is_number(cell) or cell in MISSING for cell in cells[1:])
        if len(set(cells)) == len(cells) and (are_names or key(cells[0]) in vocabulary.SAMPLE_IDS):
            return replace(grid, names=cells, columns=columns.rows(np.arange(columns.shape[0]) > row)), rows
        rows.append(cells)
    return grid, []


def n_describing_rows(columns: Columns, labels: Array, measured: list[int], expected: Expected) -> int:
    """How many first rows have a class's name, or words in most columns that have numbers further down."""
    n_rows, shown = min(len(labels), TOP_ROWS), measured[:TELLING_COLUMNS]
    words = np.zeros((len(shown), n_rows), bool)
    for place, at in enumerate(shown):
        if at in columns.text:
            words[place] = are_words(columns.text[at][:n_rows])
    words = words[~words[:, -1]] if n_rows else words
    for row, label in enumerate(labels[: n_rows - 1]):
        is_named = key(label) in vocabulary.DESCRIBING_ROWS and label not in labels[:row]
        has_words = words[:, row].sum() >= max(2, 0.5 * len(words))
        if expected.knows(label) or not (is_named or has_words):
            return row
    return max(n_rows - 1, 0)
