"""Sample annotation from the caller and from the data's own files, as one table."""

from typing import Any

import pandas as pd

from factorcheck.containers.data import Data, match_metadata
from factorcheck.core.errors import InputError
from factorcheck.core.ids import as_text, has_ids
from factorcheck.io import files
from factorcheck.io.orientation import overlap


def with_annotation(data: Data, own: list[pd.DataFrame], given: Any) -> Data:
    """`data` with metadata. The caller's columns replace those of the same name that came with the views."""
    columns: dict[Any, pd.Series] = {}
    for table in own:
        if table.shape[1]:
            for name, column in match_metadata(table, data.samples)[0].items():
                columns[name] = _fill(columns[name], column) if name in columns else column
    notes = []
    if given is not None:
        matched, notes = match_metadata(read_metadata(given, data.samples), data.samples)
        columns |= dict(matched.items())
    if not columns:
        return data
    views = {name: data[name] for name in data.views}
    return Data(views, metadata=pd.DataFrame(columns), notes=[*data.reading_notes, *notes])


def read_metadata(source: Any, samples: pd.Index) -> pd.DataFrame:
    """A DataFrame or a file of annotation, indexed by whichever of its columns holds the ids of `samples`."""
    if isinstance(source, pd.Series):
        source = source.to_frame()
    if isinstance(source, pd.DataFrame):
        return source if has_ids(source.index) else _indexed(source, samples, default=None)
    if not files.is_path(source):
        raise InputError(f"Metadata must be a DataFrame or a path, not a {type(source).__name__}.")
    from factorcheck.io.tables.read import read_annotation, with_numbers

    path = files.existing(source)
    with files.reading(path, "a table"):
        text = read_annotation(path)
        return with_numbers(_indexed(text, samples, default=0))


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


def _fill(column: pd.Series, other: pd.Series) -> pd.Series:
    if not (column.isna() & other.notna()).any():
        return column
    return column.astype(object).where(column.notna(), other.astype(object)).infer_objects()
