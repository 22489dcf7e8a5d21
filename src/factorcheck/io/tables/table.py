"""A table of numbers whose orientation may still be open."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import has_ids
from factorcheck.core.types import Array
from factorcheck.io.parsed import ParsedView
from factorcheck.io.tables.numbers import Mixed, with_numbers
from factorcheck.matrix.base import InMemory
from factorcheck.model.data import View

#: Up to so many columns or rows that are set aside together become annotation. More are just left out.
MOST_ANNOTATION = 50


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """The numeric columns of a file as they stand there, and the other columns beside them."""

    path: Path
    values: Array
    rows: pd.Index
    columns: pd.Index
    #: What describes the rows, and what describes the columns, with a row for each.
    annotation: pd.DataFrame
    metadata: pd.DataFrame
    #: Columns with the same number have no column of text between them.
    runs: Array
    #: By side, what the caller asked to keep.
    kept: dict[str, Array]
    #: By position, the columns with text among their numbers, which must not stay.
    mixed: dict[int, Mixed]
    #: The format, and where it puts the samples; empty for a plain table.
    format: str = ""
    samples_in: str = ""
    #: Whether the format says exactly which columns are measurements.
    is_declared: bool = False
    #: Where the header suggests that the samples are, and why. Known ids and the caller outrank it.
    hint: tuple[str, str] = ("", "")
    remarks: list[str] = field(default_factory=list)

    def ids(self, side: str) -> pd.Index:
        """The ids of the "rows" or the "columns"."""
        return self.rows if side == "rows" else self.columns

    def lines(self, side: str) -> Array:
        """The values, with a row for each id of that side."""
        return self.values if side == "rows" else self.values.T

    def without(self, side: str, aside: Array, remark: str = "", as_annotation: bool = True) -> "ParsedTable":
        """The table less some columns or rows, which then describe the other side."""
        if not aside.any():
            return self
        if aside.all():
            raise InputError(
                f"{self.path}: the {side} {listing(self.ids(side))} are annotation, not measurements. Name "
                "any that are with `keep` (--keep)."
            )
        ids, lines, stay = self.ids(side), self.lines(side), ~aside
        mixed = self.mixed if side == "columns" else {}
        places = np.flatnonzero(aside & (as_annotation and aside.sum() <= MOST_ANNOTATION))
        moved = {
            str(ids[at]): np.array(mixed[at].cells.to_pylist(), object) if at in mixed else lines[at]
            for at in map(int, places)
        }
        added = {name: column.to_numpy() for name, column in with_numbers(pd.DataFrame(moved)).items()}
        table = replace(
            self,
            kept=self.kept | {side: self.kept[side][stay]},
            remarks=[*self.remarks, *filter(None, [remark])],
        )
        if side == "rows":
            metadata = self.metadata.assign(**added)
            return replace(
                table, values=lines[stay], rows=ids[stay], annotation=self.annotation[stay], metadata=metadata
            )
        return replace(
            table,
            values=lines[stay].T,
            columns=ids[stay],
            annotation=self.annotation.assign(**added),
            metadata=self.metadata[stay],
            runs=self.runs[stay],
            mixed={int(stay[:at].sum()): column for at, column in mixed.items() if stay[at]},
        )

    def as_view(self, samples_in: str, reason: str) -> ParsedView:
        """The view with samples in rows."""
        remarks = [f"Samples are in {samples_in}, {reason}.", *self.remarks]
        if self.annotation.shape[1]:
            kind = "sample metadata" if samples_in == "rows" else "feature annotation"
            names = listing(self.annotation.columns, 8)
            remarks.append(f"Set aside {counted(self.annotation.shape[1], 'column')} as {kind}: {names}.")
        sides = [(self.rows, self.annotation), (self.columns, self.metadata)]
        (samples, metadata), (features, annotation) = sides if samples_in == "rows" else sides[::-1]
        if has_ids(samples) and (samples == "").any():
            raise InputError(
                f"{self.path}: sample {np.argmax(samples == '') + 1:,} has values but no id. Give it one."
            )
        if samples.has_duplicates:
            repeated = listing(samples[samples.duplicated()].unique())
            raise InputError(
                f"{self.path}: sample ids are repeated: {repeated}. Give each its own id, choose other ids "
                "with `id_column`, or leave them out with `drop` (--drop)."
            )
        if has_ids(features) and (blank := np.flatnonzero(features == "")).size:
            features = pd.Index([name or f"unnamed_{at + 1}" for at, name in enumerate(features)])
            remarks.append(
                f"Named {counted(blank.size, 'feature')} without an id: {listing(features[blank], 3)}."
            )
        if repeats := int(features.duplicated().sum()):
            remarks.append(f"Kept {counted(repeats, 'feature')} whose name repeats an earlier one, unsummed.")
        matrix = InMemory(np.ascontiguousarray(self.lines(samples_in)))
        view = View(matrix, samples, features, annotation.set_axis(features) if annotation.shape[1] else None)
        return ParsedView(view, [metadata], remarks)
