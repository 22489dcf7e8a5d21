"""Sample annotation as people type it: dates in any spelling, and categories that differ only in case."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pandas as pd

from factorcheck.core.errors import counted
from factorcheck.core.notes import Note
from factorcheck.io.tables.cells import is_number
from factorcheck.io.tables.numbers import are_numbered_labels, doubtful_marks
from factorcheck.model.coding import ID_LIKE, MISSING_WORDS

#: Words in up to this share of a column are strays among its numbers; more are meant as categories.
STRAY = 0.2
#: It takes so many values to tell ids, in which case may matter, from categories; and no more are compared.
LONG, MOST_CATEGORIES = 10, 10_000
_MISSING = (*MISSING_WORDS, "-", "?", "nat")
_TIME = r"(?P<time>(?:[ T]|, )\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M|Z|[-+]\d\d:?\d\d)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)"
_YEAR_FIRST = re.compile(r"(?P<y>[12]\d{3})([-/.])(?P<m>\d{1,2})\2(?P<d>\d{1,2})" + _TIME, re.IGNORECASE)
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([-/]|\. ?)(\d{{1,2}})\2({_YEAR}){_TIME}", re.IGNORECASE)
_NAMED_MONTH = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}\.?[-/ ]?{_MONTH}[-/, ]*{_YEAR}|{_MONTH}[- ]{_DAY}[-, ]+{_YEAR}){_TIME}",
    re.IGNORECASE,
)
#: 'AA', 'Aa' and 'aa' are three genotypes.
_GENOTYPE = re.compile(r"(([a-z])[/|]?\2[ ;]?)+", re.IGNORECASE)


def tidied(name: str, column: pd.Series) -> tuple[pd.Series, list[Note]]:
    """A column of text as dates, or with one spelling for each category. Notes quote no cell."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if pd.api.types.infer_dtype(column.cat.categories if is_categorical else column) != "string":
        return column, []
    counts = column.value_counts(sort=False)
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    if is_categorical and (notes := _unread_numbers(name, pd.Series(list(counts.index), dtype=object))):
        return column, notes
    cells = (cell for cell in counts.index if cell.strip().lower() not in _MISSING)
    readings = _as_dates(cells)
    if len(readings) == 1:
        return pd.to_datetime(column.astype(object).map(readings[0])), []
    if readings:
        message = (
            f"The metadata column {name!r} holds dates in which day and month are ambiguous, so it is not "
            "tested as time. Write them year first, as 2024-01-31."
        )
        return column, [Note("", "metadata", message, "warning")]
    return _one_spelling(name, column, counts)


def _unread_numbers(name: str, levels: pd.Series) -> list[Note]:
    """Why numbers were left as categories."""
    if not len(levels) or not all(map(is_number, levels)):
        return []
    start = f"The metadata column {name!r} is read as categories, since "
    if are_numbered_labels(name, levels):
        cause = "some values differ only in last zeros. If it is a quantity, write equal values alike."
        return [Note("", "metadata", start + cause)]
    if doubtful_marks(levels):
        cause = (
            "its points or commas could mark decimals or thousands. Write it without thousands separators, "
            "or with four decimals."
        )
        return [Note("", "metadata", start + cause, "warning")]
    return []


def _as_dates(given: Iterable[str]) -> list[dict[str, Any]]:
    """Each different way in which all the cells can be read as dates."""
    readings: list[dict[str, Any]] = []
    cells = {}
    for cell in given:
        cells[cell] = " ".join(cell.split())
        if not any(own.fullmatch(cells[cell]) for own in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH)):
            return readings
    for order in ("dmy", "mdy", "ymd") if cells else ():
        spelled = [_unambiguous(text, order) for text in cells.values()]
        dates = pd.to_datetime(spelled, format="mixed", errors="coerce", utc=True).tz_localize(None)
        if not dates.hasnans and (reading := dict(zip(cells, dates, strict=True))) not in readings:
            readings.append(reading)
    return readings


def _unambiguous(text: str, order: str) -> str | None:
    """The date with its year first or its month by name; None if nobody writes it in that order."""
    if match := _YEAR_FIRST.fullmatch(text):
        return text if int(match["m"]) <= 12 else None
    match = _YEAR_LAST.fullmatch(text)
    if match is None:
        return text
    first, mark, second, last = match.groups()[:4]
    is_padded = len(first + second + last) == 6
    # Points mean that the day is first, and '1.2.10' is a version.
    usual = {"dmy": "." not in mark or is_padded or len(last) == 4, "mdy": "." not in mark}
    parts = dict(zip(order, (first, second, last), strict=True))
    if not usual.get(order, mark == "-" and is_padded and len(last) == 2) or int(parts["m"]) > 12:
        return None
    year = parts["y"] if len(parts["y"]) == 4 else f"{20 if int(parts['y']) < 69 else 19}{parts['y']}"
    return f"{year}-{parts['m']:0>2}-{parts['d']:0>2}{match['time'] or ''}"


def _one_spelling(name: str, column: pd.Series, counts: pd.Series) -> tuple[pd.Series, list[Note]]:
    if len(counts) > MOST_CATEGORIES:
        return column, []
    groups = defaultdict(list)
    for cell in counts.index:
        plain = " ".join(cell.split())
        groups[plain if _GENOTYPE.fullmatch(plain) else plain.casefold()].append(cell)
    are_ids = column.count() >= LONG and len(groups) > ID_LIKE * column.count()
    if len(groups) == len(counts) or are_ids:
        return column, []
    usual = {cell: " ".join(group[0].split()) for group in groups.values() for cell in group}
    merged = column.astype(object).map(usual)
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = dict.fromkeys(usual[level] for level in column.cat.categories if level in usual)
        merged = merged.astype(pd.CategoricalDtype(list(levels), column.cat.ordered))
    message = (
        f"In the metadata column {name!r}, {len(counts):,} spellings that differ only in case or spaces are "
        f"read as {counted(len(groups), 'category', 'categories')}."
    )
    return merged, [Note("", "metadata", message)]


def stray_text(name: str, column: pd.Series) -> list[Note]:
    """One stray word turns a column of numbers into as many categories."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return []
    given = column.dropna().astype(str)
    n_stray = int(pd.to_numeric(given, errors="coerce").isna().sum())
    if not 0 < n_stray <= STRAY * len(given):
        return []
    message = (
        f"The metadata column {name!r} is read as categories, since it has text in "
        f"{counted(n_stray, 'cell')} among its numbers. If it is a quantity, write a number or NA there."
    )
    return [Note("", "metadata", message)]
