"""Sample annotation from the caller and from the data's own files, as one table."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_text, has_ids, may_be_row_numbers, mismatch_hint, pair_samples
from factorcheck.core.notes import Note
from factorcheck.io import files
from factorcheck.io.metadata_types import stray_text, tidied
from factorcheck.io.narrowing import Reading
from factorcheck.io.parsed import SAME_IDS, overlap
from factorcheck.io.tables.cells import is_number, key, keys_of
from factorcheck.io.tables.grid import read_sheet
from factorcheck.io.tables.numbers import with_numbers
from factorcheck.io.tables.read import all_text, as_annotation, read_annotation
from factorcheck.io.tables.vocabulary import ID_NAMES, TOTALS
from factorcheck.io.tables.workbooks import Workbook, is_workbook
from factorcheck.model.data import Data, match_metadata
from factorcheck.model.frames import as_pandas

#: What a dict by view calls the sample sheet.
METADATA = "metadata"


class SampleSheet:
    """The caller's annotation, before it is known which of its sheets, columns or rows hold the ids."""

    def __init__(self, source: Any, reading: Reading | None = None, sheet: str | None = None) -> None:
        self._reading = reading or Reading()
        self._path: Path | None = None
        source = as_pandas(source, first_column_holds_ids=False)
        if isinstance(source, pd.Series | pd.DataFrame):
            self._tables = {"": pd.DataFrame(source)}
        elif files.is_path(source):
            self._path = files.existing(source)
            with files.reading(self._path, "a table"):
                self._tables = _sheets(self._path, sheet)
        else:
            raise InputError(f"Metadata must be a DataFrame or a path, not a {type(source).__name__}.")

    def _ids(self, labels: Any) -> pd.Index:
        return self._reading.sample_id.of(METADATA, pd.Index([as_text(label) for label in labels]))

    @cached_property
    def _lists(self) -> list[tuple[pd.Index, pd.DataFrame]]:
        """Each list that may hold the ids, with its table. Other columns of numbers match by chance."""
        lists = []
        for table in self._tables.values():
            lists += [] if may_be_row_numbers(table.index) else [(self._ids(table.index), table)]
            for at, (name, column) in enumerate(table.items()):
                has_words = not all(map(is_number, column.dropna().iloc[:5].astype(str)))
                if (at == 0 or key(str(name)) in ID_NAMES or has_words) and 2 * column.astype(
                    str
                ).nunique() > len(column):
                    lists.append((self._ids(column), table))
        return lists

    def lists(self) -> list[pd.Index]:
        """Each list that may hold the ids."""
        return [ids for ids, _ in self._lists]

    def listed(self, ids: pd.Index) -> tuple[float, pd.Index, pd.Index]:
        """How well the sheet's best list of ids overlaps these; that list; and its covariates' names."""
        fits = [(overlap(own, ids), own, table.columns) for own, table in self._lists]
        for table in self._tables.values():
            if self._lists_in_header(table, ids):
                fits.append((1.0, self._ids(table.columns[1:]), pd.Index(table.iloc[:, 0])))
        return max([(0.0, pd.Index([]), pd.Index([])), *fits], key=lambda fit: fit[0])

    def _lists_in_header(self, table: pd.DataFrame, samples: pd.Index) -> bool:
        """A sheet's covariates may be among a view's features, but they are not most of them."""
        header = self._ids(table.columns)
        return overlap(header, samples) > SAME_IDS and 4 * len(header) > len(samples) and len(header) > 2

    def indexed(self, samples: pd.Index) -> pd.DataFrame:
        """The table with a row for each sample, under its id."""
        table = self._chosen(samples)
        asked = self._reading.id_column
        if asked.is_by_view and (named := asked.find(METADATA, table.columns, ())[0]).any():
            table = table.set_index(table.columns[named][0])
        elif self._path or may_be_row_numbers(table.index) or not overlap(self._ids(table.index), samples):
            table = self._by_best_ids(table, samples)
        if has_ids(table.index):
            labels = pd.Index([as_text(label) for label in table.index])
            cut = self._ids(labels)
            used = cut.isin(samples)
            self._reading.sample_id.distinct(METADATA, labels[used])
            if not cut.equals(labels):
                table = table.set_axis(cut)[used | ~cut.duplicated()]
        if self._path is None:
            return table
        # Rows of units, remarks or totals would turn columns of numbers into text.
        is_total = pd.Index(keys_of(list(table.index))).isin(TOTALS) & ~table.index.isin(samples)
        return with_numbers(_matching(table[(table.index != "") & ~is_total], samples))

    def _chosen(self, samples: pd.Index) -> pd.DataFrame:
        if len(self._tables) == 1:
            return next(iter(self._tables.values()))
        fitting = [
            name
            for name, table in self._tables.items()
            if overlap(self._ids(self._by_best_ids(table, samples).index), samples) > SAME_IDS
        ]
        usual = [name for own in (METADATA, "samples") for name in self._tables if name.casefold() == own]
        if len(fitting) == 1 or (fitting := [name for name in usual if name in fitting] or usual):
            return self._tables[fitting[0]]
        raise InputError(
            f"{self._path} has the sheets {listing(self._tables, 20)}, and not just one lists the samples. "
            "Choose with sheet={'metadata': NAME} (--sheet metadata=NAME)."
        )

    def _by_best_ids(self, table: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
        """An index of integers may be row numbers, which can pass for numbered samples."""
        has_own = has_ids(table.index) and self._path is None
        if has_own and may_be_row_numbers(table.index) and overlap(self._ids(table.index), samples):
            for name, column in table.items():
                ids = self._ids(column)
                if key(str(name)) in ID_NAMES and ids.is_unique and overlap(ids, samples) > SAME_IDS:
                    return _with_index(table, table.columns.get_loc(name))
            return table
        is_named = has_own and not may_be_row_numbers(table.index)
        best = None if is_named else self._id_position(table, samples)
        if best is None and overlap(self._ids(table.columns), samples) > SAME_IDS:
            has_labels = is_named or self._ids(table.columns[:1]).isin(samples).all()
            turned = (table if has_labels else _with_index(table, 0)).T
            return turned if self._path else with_numbers(turned.map(as_text, na_action="ignore"))
        if best is None and not is_named and has_ids(samples):
            # The error then shows the ids that nearly match.
            near = (
                at
                for at in range(table.shape[1])
                if mismatch_hint(self._ids(table.iloc[:, at]), samples, "both")
            )
            best = next(near, None)
        best = 0 if best is None and self._path else best
        return table if best is None else _with_index(table, best)

    def _id_position(self, table: pd.DataFrame, samples: pd.Index) -> int | None:
        wanted = max(min(len(samples), len(table)), 1)
        shares = []
        for position in range(table.shape[1]):
            ids = self._ids(table.iloc[:, position])
            shares.append(overlap(ids, samples) * min(ids.nunique(), len(samples)) / wanted)
            if shares[-1] == 1 and table.columns[position] != "":  # Unnamed row numbers yield to a name.
                return position
        return shares.index(max(shares)) if any(shares) else None


def _matching(table: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    """The rows of these samples. A table that cannot be matched stays whole, for the error to describe."""
    if not (has_ids(samples) and has_ids(table.index) and table.index.is_unique):
        return table
    positions = pair_samples(samples.unique(), table.index, "Metadata").positions
    return table.iloc[np.sort(positions[positions >= 0])] if (positions >= 0).any() else table


def _with_index(table: pd.DataFrame, position: int) -> pd.DataFrame:
    ids = pd.Index([as_text(label) for label in table.iloc[:, position]])
    return table.drop(columns=table.columns[position]).set_axis(ids)


def _sheets(path: Path, sheet: str | None) -> dict[str, pd.DataFrame]:
    """The tables in a file. Among several sheets, one of remarks need not be a table."""
    if not is_workbook(path):
        return {"": read_annotation(path)}
    book = Workbook(path)
    names = book.filled() if sheet is None else [book.choose(sheet, [], METADATA)]
    tables = {}
    for name in names:
        try:
            tables[name] = as_annotation(read_sheet(book, name, all_text))
        except InputError:
            if name == names[-1] and not tables:
                raise
    return tables


def read_metadata(source: Any, samples: pd.Index) -> pd.DataFrame:
    """A DataFrame or a file of annotation, indexed by whichever of its columns holds the ids of `samples`."""
    return (source if isinstance(source, SampleSheet) else SampleSheet(source)).indexed(samples)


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
        notes += [note for name, column in matched.items() for note in stray_text(str(name), column)]
    for name, column in columns.items():
        columns[name], remarks = tidied(str(name), column)
        notes += remarks
    return data.with_metadata(pd.DataFrame(columns), notes) if columns else data


def _fill(column: pd.Series, other: pd.Series) -> pd.Series:
    if not (column.isna() & other.notna()).any():
        return column
    return column.astype(object).where(column.notna(), other.astype(object)).infer_objects()
