"""Reads the `coordinates` of `check`."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.io.metadata import read_metadata
from factorcheck.model.data import match_metadata
from factorcheck.results.covariates import named_column, sample_metadata, typed
from factorcheck.study.aligned import Study

MOST_AXES = 3


def sample_coordinates(study: Study, given: Any) -> pd.DataFrame | None:
    """One to three columns of numbers along the study's samples; NaN where a place is unknown."""
    if given is None:
        return None
    table = _table(study, given[0] if _are_names(given) and len(given) == 1 else given)
    columns = {name: typed(column) for name, column in table.items()}
    if text := [name for name, column in columns.items() if column.dtype.kind != "f"]:
        raise InputError(f"`coordinates` must be numbers or dates, but {listing(text)} holds other text.")
    if not 0 < len(columns) <= MOST_AXES:
        raise InputError(f"`coordinates` takes one to three columns, not {len(columns)}: {listing(columns)}.")
    numbers = pd.DataFrame(columns).set_axis(study.samples)
    if len(numbers.dropna().drop_duplicates()) < 2:
        raise InputError("`coordinates` gives the samples fewer than two distinct places. Check its ids.")
    return numbers


def _are_names(given: Any) -> bool:
    return isinstance(given, list | tuple) and all(isinstance(own, str) for own in given)


def _table(study: Study, given: Any) -> pd.DataFrame:
    metadata, maps = sample_metadata(study), study.data.embeddings
    if isinstance(given, str) and given in maps:
        table = maps[given].set_axis(["x", "y", "z"][: maps[given].shape[1]], axis=1)
    elif _are_names(given) or (isinstance(given, str) and given in metadata.columns):
        names = [given] if isinstance(given, str) else given
        return pd.DataFrame({name: named_column(metadata, name, "coordinates") for name in names})
    elif isinstance(given, str | PathLike):
        if not Path(given).exists():
            known = listing([*maps, *metadata.columns], 20) or "none"
            raise InputError(
                f"`coordinates`: {str(given)!r} is no file, `obsm` key or metadata column. "
                f"The data have {known}."
            )
        table = read_metadata(given, study.data.samples)
    elif isinstance(given, pd.DataFrame | pd.Series):
        table = pd.DataFrame(given)
    elif np.ndim(given) in (1, 2) and len(given) == len(study.data.samples):
        study.data.require_one_order("coordinates")
        table = pd.DataFrame(given, study.data.samples)
    else:
        raise InputError(
            "`coordinates` takes a table with a row for each sample, metadata column names, or an `obsm` key."
        )
    if table.index.equals(study.data.samples):
        return study.along_samples(table)
    return table if table.index.equals(study.samples) else match_metadata(table, study.samples)[0]
