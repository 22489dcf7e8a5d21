"""Which way round a table is: from its format, the model's, the other views' or the sample sheet's ids."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from typing import NoReturn

import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import affix_hint
from factorcheck.io.metadata import SampleSheet
from factorcheck.io.narrowing import Reading
from factorcheck.io.parsed import SAME_IDS, Choice, Expected, ParsedView, overlap
from factorcheck.io.tables.settling import Known, settled
from factorcheck.io.tables.table import ParsedTable

SIDES = ("rows", "columns")
#: One reading must find this many times more of the known ids than any other.
CLEAR_LEAD = 4


@dataclass(frozen=True)
class _Open:
    """A table, and by side its ids as they would be if they were the samples."""

    table: ParsedTable
    samples: dict[str, pd.Index]
    #: The side that the caller gave, if any.
    given: str | None


def orient(
    opened: Mapping[str, ParsedView | ParsedTable],
    expected: Expected,
    asked: Choice,
    reading: Reading,
    sheet: SampleSheet | None,
) -> dict[str, ParsedView]:
    """Every view with samples in rows, and with nothing but measurements."""
    given = {name: asked.for_view(name) for name in opened}
    if asked.unused:
        raise InputError(
            f"`samples_in` has {listing(asked.unused)}, but the views are {listing(opened, 20)}."
        )
    views = {name: item for name, item in opened.items() if isinstance(item, ParsedView)}
    tables = {
        name: _Open(item, {side: reading.sample_id.of(name, item.ids(side)) for side in SIDES}, given[name])
        for name, item in opened.items()
        if isinstance(item, ParsedTable)
    }
    if not tables:
        return views
    samples = {name: reading.sample_id.of(name, item.view.samples) for name, item in views.items()}
    sides = {name: side for name, own in tables.items() if (side := _own_side(own, name, expected, sheet))}
    while True:
        samples |= {name: tables[name].samples[side] for name, (side, _) in sides.items()}
        if not (waiting := {name: own for name, own in tables.items() if name not in sides}):
            break
        known = list(samples.values())
        sides |= (
            _by_others(waiting, known)
            or _by_statement(waiting, expected)
            or _refuse(waiting, known, expected, sheet)
        )

    def as_view(name: str) -> ParsedView:
        others = [reading.sample_id.of(other, own.view.samples) for other, own in views.items()]
        _, listed, covariates = sheet.listed(samples[name]) if sheet else (0, pd.Index([]), pd.Index([]))
        facts = Known(
            others if expected.samples is None else [expected.samples, *others],
            expected.features_of(name),
            listed,
            covariates,
            partial(reading.sample_id.of, name),
            partial(reading.layer.for_view, name),
        )
        return settled(tables[name].table, sides[name][0], facts).as_view(*sides[name])

    # Only a view that is beyond doubt can answer a question about another.
    for name in tables if len(tables) > 1 else ():
        with suppress(InputError):
            views[name] = as_view(name)
    return {name: views.get(name) or as_view(name) for name in opened}


def _own_side(own: _Open, name: str, expected: Expected, sheet: SampleSheet | None) -> tuple[str, str] | None:
    """The side by the format, the model or the sample sheet."""
    table = own.table
    if table.samples_in:
        return table.samples_in, f"as in every {table.format} table"
    fits = {
        side: overlap(own.samples[side], expected.samples)
        + max((overlap(table.ids(other), known) for known in expected.features_of(name)), default=0.0)
        for side, other in (SIDES, SIDES[::-1])
    }
    if side := _clear_winner(fits):
        return side, "going by the model's ids"
    if sheet and not own.given:
        fits = {side: sheet.listed(own.samples[side])[0] for side in SIDES}
        if (side := _clear_winner(fits)) and fits[side] > SAME_IDS:
            return side, "going by the sample sheet"
    return None


def _by_others(waiting: dict[str, _Open], known: list[pd.Index]) -> dict[str, tuple[str, str]]:
    """The tables that the ids of other views settle."""
    reason = "going by the other views' ids"
    for name, own in waiting.items():
        fits = {side: max((overlap(own.samples[side], ids) for ids in known), default=0) for side in SIDES}
        if side := _clear_winner(fits):
            return {name: (side, reason)}
    stated = {name: own.given or own.table.hint[0] for name, own in waiting.items()}
    for one, other in combinations(waiting, 2):
        if stated[one] and stated[other] and not (waiting[one].given == waiting[other].given is not None):
            continue
        shared = {
            f"{first} {second}": overlap(waiting[one].samples[first], waiting[other].samples[second])
            for first, second in product(SIDES, SIDES)
        }
        if pair := _clear_winner(shared):
            first, second = pair.split()
            # Two tables may share their features instead; what is stated must hold for at least one.
            if first == stated[one] or second == stated[other] or not (stated[one] or stated[other]):
                return {one: (first, reason), other: (second, reason)}
    return {}


def _by_statement(waiting: dict[str, _Open], expected: Expected) -> dict[str, tuple[str, str]]:
    """The tables that the caller settles, or else their headers, or else the model's size."""
    if as_asked := {name: (own.given, "as asked") for name, own in waiting.items() if own.given}:
        return as_asked
    if hinted := {name: own.table.hint for name, own in waiting.items() if own.table.hint[0]}:
        return hinted
    for name, own in waiting.items():
        if side := _by_model_size(own.table, expected, name):
            return {name: (side, "going by the model's size")}
    return {}


def _refuse(
    waiting: dict[str, _Open], known: list[pd.Index], expected: Expected, sheet: SampleSheet | None
) -> NoReturn:
    (name, own), *others = waiting.items()
    table = own.table
    lists = [
        *known,
        *(ids for _, other in others for ids in other.samples.values()),
        *(sheet.lists() if sheet else []),
    ]
    pairs = [(ids, other, True) for ids, other in product(own.samples.values(), lists)]
    pairs += [(ids, expected.samples, False) for ids in own.samples.values() if expected.samples is not None]
    for ids, other, cuts_both in pairs:
        if hint := affix_hint(ids, other, cuts_both):
            raise InputError(f"View {name!r}: {table.path} has no sample id in common with the rest.{hint}")
    raise InputError(
        f"View {name!r}: nothing says whether the samples of {table.path} are its rows "
        f"({listing(table.rows, 3)}) or its columns ({listing(table.columns, 3)}). "
        'Pass samples_in="rows" or samples_in="columns" (--samples-in on the command line).'
    )


def _by_model_size(table: ParsedTable, expected: Expected, name: str) -> str | None:
    """A model without ids fits a table one way round only, unless the table is square."""
    sizes = [len(known) for known in expected.features_of(name)]
    shape = len(table.rows), len(table.columns)
    counts = {"rows": shape, "columns": shape[::-1]}
    n_samples = None if expected.samples is None else len(expected.samples)
    return _clear_winner({side: (n == n_samples) + (p in sizes) for side, (n, p) in counts.items()})


def _clear_winner(scores: Mapping[str, float]) -> str | None:
    best, second, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
    return best if scores[best] > CLEAR_LEAD * scores[second] else None
