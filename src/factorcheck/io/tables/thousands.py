"""Tells counts with thousands separators (850, 1.611) from values that are rounded to three decimals."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from factorcheck.core.types import Array
from factorcheck.io.tables.cells import GROUPED, NUMBER, is_grouped, key
from factorcheck.io.tables.vocabulary import is_annotation

#: Plain decimals in so many columns are measurements. Fewer may be annotation beside counts.
DECIMAL_COLUMNS = 10
#: Columns like counts must outnumber those of plain decimals so many times, since a few arise by chance.
OUTNUMBER = 2
#: What rounding may leave of a thousand times a number with three decimals.
ROUNDING = 1e-6


def may_be_counts(names: list[str] | None, at: int) -> bool:
    """Whether a column's name leaves that open."""
    return not (names and is_annotation(key(names[at])))


def grouped_example(cells: Any, n_columns: int = 1, heeded: Array | bool = True) -> str | None:
    """A cell that may have a thousands separator, if these columns of Arrow text (end to end) look so.

    They do if marks come before three digits, and whole numbers under 1,000 stand beside them without one.
    """

    def having(pattern: str) -> Array:
        found = pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)
        return np.asarray(found).reshape(n_columns, -1)

    grouped = having(GROUPED)
    if not grouped.any():
        return None
    small = having(r"^[-+]?[0-9]{1,3}$")
    is_plain = (having(NUMBER) & ~grouped & ~small).any(axis=1)
    is_open, is_decimal = np.asarray(~is_plain & heeded), is_plain & heeded & having("[.,]").any(axis=1)
    # Zero is often written bare among decimals, and says nothing.
    whole = small & having("[1-9]") & is_open[:, None]
    grouped = grouped & is_open[:, None]
    if not (whole.any() and grouped.any()):
        return None
    n_like_counts = (whole.any(axis=1) & grouped.any(axis=1)).sum()
    if is_decimal.any() and n_like_counts <= OUTNUMBER * is_decimal.sum():
        return None
    # Logarithms of small counts (1, 1.585, 2) have neither two digits in a whole number nor a padding zero.
    if not ((whole & having("[0-9]{2}")).any() or (grouped & having("0$")).any()):
        return None
    return str(cells[int(np.argmax(grouped))].as_py())


def shows_decimals(marked: list[tuple[int, str]]) -> bool:
    """Whether some numbers with a mark, each with its column, rule out thousands separators."""
    plain: set[int] = set()
    for at, cell in marked:
        if not is_grouped(cell):
            plain.add(at)
            if len(plain) >= DECIMAL_COLUMNS:
                return True
    return bool(plain) and OUTNUMBER * len(plain) >= len({at for at, _ in marked} - plain)


def may_hide_thousands(numbers: Array, n_marks: int, is_heeded: Callable[[int], bool]) -> bool:
    """Whether numbers that were parsed from cells with `n_marks` marks in all need a look at their text."""
    if n_marks <= 0:
        return False
    nonzero = (numbers > 0) | (numbers < 0)
    n_bare = np.count_nonzero(nonzero) - n_marks
    if n_bare <= 0:
        return False
    fractional = np.floor(numbers) < numbers
    # Whole numbers that are annotation, or reach 1,000 without a mark, say nothing.
    for at in np.flatnonzero(~fractional.any(axis=0)):
        if (numbers[:, at] >= 1000).any() or not is_heeded(int(at)):
            n_bare -= np.count_nonzero(nonzero[:, at])
    if n_bare <= 0:
        return False
    rows, columns = np.nonzero(fractional)
    fractions = np.abs(numbers[rows, columns])
    plain = (fractions < 1) | (np.abs(1000 * fractions - np.rint(1000 * fractions)) > ROUNDING)
    return len(np.unique(columns[plain])) < DECIMAL_COLUMNS
