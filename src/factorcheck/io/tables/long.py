"""Tables with a row for each sample and feature: pivoted if their format is known, and otherwise refused."""

from itertools import combinations

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import as_text
from factorcheck.core.memory import require_room
from factorcheck.io.narrowing import Reading
from factorcheck.io.parsed import ParsedView
from factorcheck.io.tables import vocabulary
from factorcheck.io.tables.cells import key
from factorcheck.io.tables.formats import LONG_FORMATS, LongFormat
from factorcheck.io.tables.grid import Grid
from factorcheck.io.tables.numbers import measurements, with_numbers
from factorcheck.io.tables.wrappers import OLINK_CONTROL, OLINK_PLATE_CONTROL, assay_names
from factorcheck.matrix.base import InMemory
from factorcheck.model.data import View

#: A table of unfamiliar names is taken for a long one only if it has at most so many columns of numbers.
MOST_VALUES = 3


def long_format(keys: list[str]) -> LongFormat | None:
    """The long format that a header fits."""
    present = set(keys)
    fits = (own for own in LONG_FORMATS if {own.sample, own.feature} <= present and present & set(own.values))
    return next(fits, None)


def refuse_long_form(grid: Grid, keys: list[str]) -> None:
    """A row for each sample and feature would otherwise pass as one sample with repeated features."""
    columns = grid.columns
    places = list(columns.text)[: vocabulary.LEADING_COLUMNS]
    codes = {at: pd.factorize(columns.cells(at))[0] for at in places}
    repeating = [at for at, own in codes.items() if len(own) and 2 <= own.max() + 1 <= len(own) / 2]
    for one, other in combinations(repeating, 2):
        kinds = (vocabulary.SAMPLE_IDS, vocabulary.FEATURE_IDS)
        is_named = all({keys[one], keys[other]}.intersection(names) for names in kinds)
        n_pairs = len(np.unique(codes[one] * len(codes[one]) + codes[other]))
        if is_named or (len(columns.numeric) <= MOST_VALUES and n_pairs == columns.shape[0]):
            first, second = ((grid.names or keys)[at] for at in (one, other))
            raise InputError(
                f"The table is in long form, with a row for each {first!r} and {second!r}. Pivot it, so that "
                "one of them runs across the columns, or call the columns 'sample', 'feature' and 'value'."
            )


def pivoted(
    grid: Grid, keys: list[str], known: LongFormat, name: str, reading: Reading
) -> dict[str, ParsedView]:
    """A view for each that the table names, or one called `name`."""
    names = grid.names or keys
    choices = [names[keys.index(own)] for own in known.values if own in keys]
    chosen = (reading.layer.for_view(name) if len(known.values) > 1 else None) or choices[0]
    if key(chosen) not in keys:
        raise InputError(f"There is no column {chosen!r}. Use one of {listing(choices)} as `layer`.")
    value_at = keys.index(key(chosen))
    text = {at: grid.columns.cells(at) for at in range(len(keys)) if at != value_at and keys[at]}
    table = pd.DataFrame({keys[at]: cells for at, cells in text.items()})
    remarks = [f"Read the column {names[value_at]!r} of a long {known.name} table.", *grid.remarks]
    found = measurements(grid, grid.columns, [value_at], table[known.sample].to_numpy())
    if found.mixed or not found.positions:
        raise InputError(
            found.mixed[0].refusal() if found.mixed else f"The column {chosen!r} has no numbers."
        )
    table = table.assign(_value=found.values[:, 0])
    for column in {known.sample, known.feature, known.view}.intersection(keys):
        table[column] = table[column].map(as_text)
    table = _without_controls(table[(table[known.sample] != "") | table["_value"].notna()], known, remarks)
    if (table[[known.sample, known.feature]] == "").any(axis=None):
        raise InputError("A value has no sample or no feature. Name them, or remove its row.")
    # Controls that every plate repeats must go before they are refused as repeats.
    dropped = reading.drop.find(name, table[known.sample], ())[0]
    if dropped.any():
        remarks.append(f"Left out {listing(table[known.sample][dropped].unique())}, as asked.")
    table = table[~dropped]
    spelled = dict(zip(keys, names, strict=True))
    parts = table.groupby(known.view, sort=False) if known.view in table else [(name, table)]
    return {view: _pivot(part, known, spelled, remarks) for view, part in parts}


def _without_controls(table: pd.DataFrame, known: LongFormat, remarks: list[str]) -> pd.DataFrame:
    is_control = pd.Series(False, table.index)
    for column, usual in known.kinds:
        if column in table and (kinds := table[column].astype(str).str.lower()).eq(usual).any():
            is_control |= kinds != usual
    if known.label in table:
        is_control |= table[known.label].astype(str).str.match(OLINK_CONTROL.pattern, case=False)
        is_control |= table[known.sample].str.match(OLINK_PLATE_CONTROL.pattern)
    if is_control.any():
        remarks.append(f"Set aside {counted(int(is_control.sum()), 'row')} of control samples and assays.")
    return table[~is_control]


def _pivot(table: pd.DataFrame, known: LongFormat, spelled: dict[str, str], remarks: list[str]) -> ParsedView:
    if (repeated := table.duplicated([known.sample, known.feature])).any():
        sample, feature = table.loc[repeated, [known.sample, known.feature]].iloc[0]
        raise InputError(
            f"The sample {sample!r} has several values of {feature!r}. Give each sample its own id, or leave "
            f"out {listing(table.loc[repeated, known.sample].unique())} with `drop` (--drop)."
        )
    (rows, samples), (columns, features) = (pd.factorize(table[own]) for own in (known.sample, known.feature))
    require_room(f"A table of {len(samples):,} x {len(features):,}", 8 * len(samples) * len(features))
    values = np.full((len(samples), len(features)), np.nan)
    values[rows, columns] = table["_value"]
    others = table.drop(columns=["_value", known.sample, known.view], errors="ignore")
    by_feature = _constant_within(others, columns)
    by_sample = _constant_within(others.drop(columns=by_feature.columns), rows)
    if known.label in by_feature:
        features = pd.Index(assay_names(list(map(as_text, by_feature[known.label])), list(features)))
    annotation = with_numbers(by_feature.rename(columns=spelled).set_axis(features))
    metadata = with_numbers(by_sample.rename(columns=spelled).set_axis(samples))
    return ParsedView(View(InMemory(values), samples, features, annotation), [metadata], list(remarks))


def _constant_within(table: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
    """The columns that have one value for each code, with a row for each."""
    firsts = table.iloc[np.unique(codes, return_index=True)[1]]
    same = (firsts.iloc[codes].to_numpy() == table.to_numpy()) | table.isna().to_numpy(bool)
    return firsts.loc[:, same.all(axis=0)]
