"""The `groups` argument of a fit or a projection."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.types import Array
from factorcheck.model.arguments import sample_groups
from factorcheck.model.data import Data


def read_groups(groups: Any, data: Data) -> pd.Series | None:
    """A categorical along `data.samples`, from labels or from the name of a metadata column."""
    if groups is None:
        return None
    if isinstance(groups, str):
        columns = data.metadata.columns
        if groups not in columns:
            found = f"has {listing(columns, 20)}" if len(columns) else "is empty"
            raise InputError(
                f"`groups` names the column {groups!r}, but the metadata {found}. "
                "Read the data with `metadata`, or pass one label per sample."
            )
        groups = data.metadata[groups]
        if groups.hasnans:
            lacking = listing(data.samples[groups.isna()])
            raise InputError(f"The samples {lacking} have no group. Give them one, or leave them out.")
    return sample_groups(groups, data.samples)


def group_codes(labels: pd.Series | None, data: Data) -> Array:
    """Each sample's group number; 0 if there are no groups."""
    return np.zeros(len(data.samples), np.intp) if labels is None else labels.cat.codes.to_numpy(np.intp)
