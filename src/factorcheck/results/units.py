"""Finds the independent unit behind a covariate: the subject, donor or specimen that samples repeat."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.types import Array
from factorcheck.results.covariates import Covariate, named_column
from factorcheck.stats.association import level_means, nested_test

#: A column explains the results if its least p-value, times their number, is below this.
EXPLAINS = 0.01
#: A unit that nests this many covariates, or is named like a subject, is that of the whole study.
NESTED_IN_SUBJECT = 2
SUBJECT_NAME = re.compile(r"subject|patient|donor|participant|individual|animal|mouse", re.IGNORECASE)


def unit_codes(column: Covariate, rows: Array) -> Array:
    """The units of some rows, numbered from 0. A sample whose unit is unknown is one by itself."""
    values = column.values[rows]
    return np.asarray(pd.factorize(np.where(np.isnan(values), -1.0 - np.arange(len(values)), values))[0])


def named_subject(metadata: pd.DataFrame, name: Any) -> Covariate | None:
    """The column that the argument `subject` names, if it names one."""
    return None if name is None else Covariate.of_categories(name, named_column(metadata, name, "subject"))


def find_units(
    covariates: list[Covariate], ranks: Array, subject: Covariate | None
) -> list[Covariate | None]:
    """For each covariate, its unit; None where that is the sample. `ranks` are samples x results."""
    if subject is None:
        found = _nesting_units(covariates, ranks)
        subject = _of_whole_study(covariates, found)
        # A column that cuts across the subjects, as a level does beside its own bins, is not a unit.
        found = [None if unit and subject and not _are_nested(unit, subject) else unit for unit in found]
    else:
        found = [None] * len(covariates)
    return [
        unit or (None if subject is None or own.name == subject.name else subject)
        for own, unit in zip(covariates, found, strict=True)
    ]


def find_subject(covariates: list[Covariate], ranks: Array) -> Covariate | None:
    """The unit of the whole study, if its samples repeat."""
    return _of_whole_study(covariates, _nesting_units(covariates, ranks))


def _nesting_units(covariates: list[Covariate], ranks: Array) -> list[Covariate | None]:
    candidates = [own for own in covariates if own.levels] + [own for own in covariates if _may_be_ids(own)]
    candidates.sort(key=lambda own: -len(np.unique(own.values)))
    return [_nesting_unit(own, candidates, ranks) for own in covariates]


def _of_whole_study(covariates: list[Covariate], found: list[Covariate | None]) -> Covariate | None:
    units = {own.name: unit for own, unit in zip(covariates, found, strict=True) if unit}
    for name, count in Counter(unit.name for unit in units.values()).most_common():
        if count >= NESTED_IN_SUBJECT or SUBJECT_NAME.search(name):
            return next(unit for unit in units.values() if unit.name == name)
    return None


def _may_be_ids(column: Covariate) -> bool:
    """Whole numbers that repeat, as the numbers of subjects do."""
    known = column.values[~np.isnan(column.values)]
    is_plain = column.source == "metadata" and column.statistic == "spearman"
    return bool(is_plain and not (known % 1).any() and 2 * len(np.unique(known)) <= len(known))


def _nesting_unit(covariate: Covariate, candidates: list[Covariate], ranks: Array) -> Covariate | None:
    """The coarsest column that nests the covariate and explains the means of the next finer one beyond it."""
    rows = np.flatnonzero(~np.isnan(covariate.values))
    if covariate.source != "metadata" or not len(rows):
        return None
    levels, unit, finer = pd.factorize(covariate.values[rows])[0], None, np.arange(len(rows))
    for candidate in candidates:
        codes = unit_codes(candidate, rows)
        if levels.max() < codes.max() < finer.max() and _nests(codes, levels) and _nests(finer, codes):
            first = np.unique(finer, return_index=True)[1]
            p = nested_test(level_means(ranks[rows], finer), levels[first], codes[first])
            if np.nanmin(p, initial=1) * len(p) < EXPLAINS:
                unit, finer = candidate, codes
    return unit


def _are_nested(one: Covariate, other: Covariate) -> bool:
    codes = [unit_codes(own, np.arange(len(own.values))) for own in (one, other)]
    return _nests(*codes) or _nests(*codes[::-1])


def _nests(units: Array, levels: Array) -> bool:
    """Whether every unit lies within one level."""
    level_of_unit = np.empty(units.max() + 1, levels.dtype)
    level_of_unit[units] = levels
    return bool((level_of_unit[units] == levels).all())
