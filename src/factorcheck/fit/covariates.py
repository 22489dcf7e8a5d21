"""A fitter's `covariates`, coded, and refused where their effects cannot be told apart."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import require_unique
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.matrix.tiles import group_totals
from factorcheck.model.coding import Coding, annotation, coded, is_named_as_code
from factorcheck.model.data import Data

#: A column is collinear with others if they leave less than this part of its sum of squares.
COLLINEAR = 1e-8
#: Up to this many consecutive numbers may well be labels.
MOST_NUMBERED = 12


def read_covariates(
    given: Any, data: Data, used: Array, codes: Array
) -> tuple[tuple[Coding, ...], pd.DataFrame | None]:
    """Their codings, and their columns along `data.samples`. `codes` are the samples' group numbers."""
    if given is None or not (table := annotation(given, data)).shape[1]:
        return (), None
    require_unique(table.columns, "Covariate names")
    for name, values in table[used].items():
        if values.nunique() == 1 and not values.hasnans:
            raise InputError(
                f"The covariate {name!r} is constant: it is {listing(values[:1])} in every sample, so it has "
                "no effect to fit. Leave it out."
            )
    metadata = data.metadata.rename(columns=str)
    codings = tuple(
        replace(
            Coding.trained(name, table[name], used),
            differs_from_metadata=name in metadata
            and not _are_equal(table[name][used], metadata[name][used]),
        )
        for name in table.columns
    )
    columns = coded(codings, table, used)
    owners = [own.name for own in codings for _ in own.columns]
    _require_independent(columns.to_numpy()[used], owners, codes[used])
    return codings, columns


def numbered_levels(name: str, values: pd.Series) -> list[Note]:
    """A note, if a numeric covariate looks like the numbers of batches."""
    distinct = np.unique(values.to_numpy().round(6))
    if not (
        2 < len(distinct) <= MOST_NUMBERED
        and np.array_equal(distinct, np.arange(len(distinct)) + distinct[0])
    ):
        return []
    message = (
        f"The covariate {name!r} was taken as a number, with one slope. If its {len(distinct)} values are "
        "categories, such as batches, write them as text."
    )
    return [Note("", "covariates", message)]


def numbers_as_levels(coding: Coding) -> list[Note]:
    """A note, if a covariate's many levels look like a quantity that was stored as text."""
    levels = pd.Series(coding.levels)
    n_numbers = pd.to_numeric(levels, errors="coerce").count()
    if n_numbers <= max(MOST_NUMBERED, len(levels) / 2) or is_named_as_code(coding.name):
        return []
    message = (
        f"The covariate {coding.name!r} was taken as {len(levels):,} categories, since it is text. If it is "
        "a quantity, convert it to numbers and fit again."
    )
    return [Note("", "covariates", message)]


def _are_equal(one: pd.Series, other: pd.Series) -> bool:
    return bool(one.astype(object).equals(other.astype(object)))


def _require_independent(values: Array, owners: list[str], codes: Array) -> None:
    sizes = np.bincount(codes)
    if len(owners) + np.count_nonzero(sizes) >= len(values):
        raise InputError(
            f"The covariates have {len(owners):,} columns, which with the means leaves nothing of "
            f"{len(values):,} samples for factors. Use fewer covariates, or fewer levels."
        )
    values = values / np.linalg.norm(values, axis=0)
    values -= (group_totals(values, codes, len(sizes)) / np.maximum(sizes, 1)[:, None])[codes]
    triangle = np.linalg.qr(values).R
    for column in np.flatnonzero(np.square(triangle.diagonal()) < COLLINEAR)[:1]:
        slopes = np.linalg.solve(triangle[:column, :column], triangle[:column, column])
        others = {owners[other] for other in np.flatnonzero(np.square(slopes) > COLLINEAR)} - {owners[column]}
        cause = f"the covariates {listing(sorted(others))}" if others else "`groups`"
        raise InputError(
            f"The covariate {owners[column]!r} is collinear with {cause}: part of it follows from them, so "
            "their effects cannot be told apart. Leave one out. Of two that are nested, such as donor and "
            "sex, the finer one covers both."
        )
