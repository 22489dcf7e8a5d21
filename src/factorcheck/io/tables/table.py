"""A table of numbers whose orientation may still be open."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import has_ids
from factorcheck.core.types import Array
from factorcheck.io.parsed import Expected, ParsedView
from factorcheck.io.tables import formats
from factorcheck.io.tables.cells import keys_of
from factorcheck.matrix.base import InMemory
from factorcheck.model.data import View


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """The numeric columns of a file as they stand there, and the other columns beside them."""

    path: Path
    values: Array
    rows: pd.Index
    columns: pd.Index
    annotation: pd.DataFrame
    #: The format, and where it puts the samples; empty for a plain table.
    format: str = ""
    samples_in: str = ""
    #: Where the header suggests that the samples are, and why. Known ids and the caller outrank it.
    hint: tuple[str, str] = ("", "")
    #: Annotation of the columns, where the format holds some.
    metadata: pd.DataFrame | None = None
    remarks: list[str] = field(default_factory=list)

    def ids(self, side: str) -> pd.Index:
        """The ids of the "rows" or the "columns"."""
        return self.rows if side == "rows" else self.columns

    def as_view(self, samples_in: str, reason: str, expected: Expected) -> ParsedView:
        """The view with samples in rows. Which numeric columns are annotation depends on the orientation."""
        described = self._numeric_annotation(samples_in, expected)
        if described.all():
            raise InputError(
                f"{self.path}: the columns {listing(self.columns)} are annotation, not measurements."
            )
        values, columns, annotation = self.values, self.columns, self.annotation
        if described.any():
            numbers = pd.DataFrame(values[:, described], index=self.rows, columns=columns[described])
            annotation = annotation.assign(**{name: column.to_numpy() for name, column in numbers.items()})
            values, columns = values.T[~described].T, columns[~described]
        remarks = [f"Samples are in {samples_in}, {reason}.", *self.remarks]
        if annotation.shape[1]:
            kind = "sample metadata" if samples_in == "rows" else "feature annotation"
            names = listing(annotation.columns, 8)
            remarks.append(f"Set aside {counted(annotation.shape[1], 'column')} as {kind}: {names}.")
        samples, features = (self.rows, columns) if samples_in == "rows" else (columns, self.rows)
        if has_ids(samples) and (samples == "").any():
            raise InputError(
                f"{self.path}: sample {np.argmax(samples == '') + 1:,} has values but no id. Give it one."
            )
        if has_ids(features) and (blank := np.flatnonzero(features == "")).size:
            features = pd.Index([name or f"unnamed_{at + 1}" for at, name in enumerate(features)])
            remarks.append(
                f"Named {counted(blank.size, 'feature')} without an id: {listing(features[blank], 3)}."
            )
        if repeats := int(features.duplicated().sum()):
            remarks.append(f"Kept {counted(repeats, 'feature')} whose name repeats an earlier one, unsummed.")
        matrix = InMemory(np.ascontiguousarray(values if samples_in == "rows" else values.T))
        if samples_in == "rows":
            return ParsedView(View(matrix, samples, features), [annotation], remarks)
        view = View(matrix, samples, features, annotation.set_axis(features) if annotation.shape[1] else None)
        return ParsedView(view, [] if self.metadata is None else [self.metadata], remarks)

    def _numeric_annotation(self, samples_in: str, expected: Expected) -> Array:
        if not has_ids(self.columns) or self.format in ("GCT", "GEO", "MaxQuant"):
            return np.zeros(len(self.columns), dtype=bool)
        names = formats.ANNOTATION[samples_in]
        if samples_in == "rows" and len(self.columns) > formats.MANY_FEATURES:
            names |= formats.COVARIATES
        keys = keys_of(self.columns.tolist())
        described = np.array([name in names for name in keys])
        described[-1] |= len(keys) > 2 and keys[-1] in formats.TOTALS
        for position in np.flatnonzero(described):
            described[position] = not expected.knows(self.columns[position])
        return described
