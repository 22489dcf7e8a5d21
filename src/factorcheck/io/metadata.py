"""Sample annotation from the caller and from the data's own files, as one table."""

from typing import Any

import pandas as pd

from factorcheck.core.errors import InputError
from factorcheck.core.ids import as_text, has_ids, may_be_row_numbers
from factorcheck.core.notes import Note
from factorcheck.io import files
from factorcheck.io.orientation import SAME_IDS, overlap
from factorcheck.io.tables.cells import key, keys_of
from factorcheck.io.tables.formats import ID_NAMES, TOTALS
from factorcheck.io.tables.numbers import with_numbers
from factorcheck.io.tables.read import read_annotation
from factorcheck.model.data import Data, match_metadata
from factorcheck.model.frames import as_pandas

#: Words in up to this share of a column are strays among its numbers; more are meant as categories.
STRAY = 0.2


def with_annotation(data: Data, own: list[pd.DataFrame], given: Any) -> Data:
    """`data` with metadata. The caller's columns replace those of the same name that came with the views."""
    columns: dict[Any, pd.Series] = {}
    for table in own:
        if table.shape[1]:
            for name, column in match_metadata(table, data.samples)[0].items():
                columns[name] = _fill(columns[name], column) if name in columns else column
    notes: list[Note] = []
    if given is not None:
        matched, notes = match_metadata(read_metadata(given, data.samples), data.samples)
        columns |= dict(matched.items())
        notes += [note for name, column in matched.items() for note in _stray_text(str(name), column)]
    return data.with_metadata(pd.DataFrame(columns), notes) if columns else data


def read_metadata(source: Any, samples: pd.Index) -> pd.DataFrame:
    """A DataFrame or a file of annotation, indexed by whichever of its columns holds the ids of `samples`."""
    source = as_pandas(source, first_column_holds_ids=False)
    if isinstance(source, pd.Series | pd.DataFrame):
        return _indexed_frame(pd.DataFrame(source), samples)
    if not files.is_path(source):
        raise InputError(f"Metadata must be a DataFrame or a path, not a {type(source).__name__}.")

    path = files.existing(source)
    with files.reading(path, "a table"):
        text = _indexed(read_annotation(path), samples, default=0)
        # Rows of units, remarks or totals would turn columns of numbers into text.
        is_total = pd.Index(keys_of(list(text.index))).isin(TOTALS) & ~text.index.isin(samples)
        return with_numbers(text[(text.index != "") & ~is_total])


def _indexed_frame(table: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    """The index holds the ids, unless it is only row numbers, which can pass for numbered samples."""
    if not may_be_row_numbers(table.index):
        return table
    if not has_ids(table.index) or not overlap(table.index.astype(str), samples):
        return _indexed(table, samples, default=None)
    for name, column in table.items():
        labels = pd.Index(list(map(as_text, column)))
        if key(str(name)) in ID_NAMES and labels.is_unique and overlap(labels, samples) > SAME_IDS:
            return table.drop(columns=name).set_axis(labels)
    return table


def _indexed(table: pd.DataFrame, samples: pd.Index, default: int | None) -> pd.DataFrame:
    def ids(position: int) -> pd.Index:
        return pd.Index([as_text(label) for label in table.iloc[:, position]])

    wanted = max(min(len(samples), len(table)), 1)
    shares = []
    for position in range(table.shape[1]):
        labels = ids(position)
        shares.append(overlap(labels, samples) * min(labels.nunique(), len(samples)) / wanted)
        if shares[-1] == 1 and table.columns[position] != "":  # Unnamed row numbers yield to a named column.
            return table.drop(columns=table.columns[position]).set_axis(labels)
    best = shares.index(max(shares)) if any(shares) else default
    return table if best is None else table.drop(columns=table.columns[best]).set_axis(ids(best))


def _stray_text(name: str, column: pd.Series) -> list[Note]:
    """One stray word turns a column of numbers into as many categories."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return []
    given = column.dropna().astype(str)
    stray = given[pd.to_numeric(given, errors="coerce").isna()]
    if not 0 < len(stray) <= STRAY * len(given):
        return []
    message = (
        f"The metadata column {name!r} is read as categories, since it has {stray.iloc[0]!r} for "
        f"{stray.index[0]!r} among its numbers. If it is a quantity, write a number or NA there."
    )
    return [Note("", "metadata", message)]


def _fill(column: pd.Series, other: pd.Series) -> pd.Series:
    if not (column.isna() & other.notna()).any():
        return column
    return column.astype(object).where(column.notna(), other.astype(object)).infer_objects()
