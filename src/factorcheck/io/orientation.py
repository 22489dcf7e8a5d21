"""Which way round a table is: from its format, the model's ids, the other views' ids, or the caller."""

from collections.abc import Mapping
from itertools import combinations, product

import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import has_ids, loose_spelling
from factorcheck.io.parsed import Choice, Expected, ParsedView
from factorcheck.io.tables.table import ParsedTable

SIDES = ("rows", "columns")
#: One reading must find this many times more of the known ids than any other.
CLEAR_LEAD = 4
#: Two lists name the same things if more than this share is in both, which chance does not give.
SAME_IDS = 0.5


def overlap(ids: pd.Index, known: pd.Index | None) -> float:
    """The share of the shorter list that is in both, allowing for the respellings that matching allows."""
    if known is None or not (has_ids(ids) and has_ids(known) and len(ids) and len(known)):
        return 0.0
    ours, theirs = set(ids.tolist()), set(known.tolist())
    if not ours & theirs:
        ours, theirs = set(map(loose_spelling, ours)), set(map(loose_spelling, theirs))
    return len(ours & theirs) / min(len(ours), len(theirs))


def orient(
    opened: Mapping[str, ParsedView | ParsedTable], expected: Expected, asked: Choice
) -> dict[str, ParsedView]:
    """Every view with samples in rows."""
    tables = {name: item for name, item in opened.items() if isinstance(item, ParsedTable)}
    given = {name: asked.for_view(name) for name in opened}
    if asked.unused:
        raise InputError(
            f"`samples_in` has {listing(asked.unused)}, but the views are {listing(opened, 20)}."
        )
    sides: dict[str, tuple[str, str]] = {}
    for name, table in tables.items():
        if table.samples_in:
            sides[name] = table.samples_in, f"as in every {table.format} table"
        elif side := _by_model_ids(table, expected, name):
            sides[name] = side, "going by the model's ids"
    while waiting := {name: table for name, table in tables.items() if name not in sides}:
        settled = [item.view.samples for item in opened.values() if isinstance(item, ParsedView)]
        settled += [tables[name].ids(side) for name, (side, _) in sides.items()]
        sides |= _next_sides(waiting, settled, given, expected)
    return {
        name: item.as_view(*sides[name], expected) if isinstance(item, ParsedTable) else item
        for name, item in opened.items()
    }


def _next_sides(
    waiting: dict[str, ParsedTable], settled: list[pd.Index], given: dict[str, str | None], expected: Expected
) -> dict[str, tuple[str, str]]:
    """The tables that the best remaining evidence settles."""
    by_others = "going by the other views' ids"
    for name, table in waiting.items():
        fits = {side: max((overlap(table.ids(side), ids) for ids in settled), default=0) for side in SIDES}
        if side := _clear_winner(fits):
            return {name: (side, by_others)}
    stated = {name: given[name] or table.hint[0] for name, table in waiting.items()}
    for one, other in combinations(waiting, 2):
        if stated[one] and stated[other] and not (given[one] == given[other] is not None):
            continue
        shared = {
            f"{first} {second}": overlap(waiting[one].ids(first), waiting[other].ids(second))
            for first, second in product(SIDES, SIDES)
        }
        if pair := _clear_winner(shared):
            first, second = pair.split()
            # Two tables may share their features instead; what is stated must hold for at least one.
            if first == stated[one] or second == stated[other] or not (stated[one] or stated[other]):
                return {one: (first, by_others), other: (second, by_others)}
    if as_asked := {name: (side, "as asked") for name in waiting if (side := given[name])}:
        return as_asked
    if hinted := {name: own.hint for name, own in waiting.items() if own.hint[0]}:
        return hinted
    for name, table in waiting.items():
        if side := _by_model_size(table, expected, name):
            return {name: (side, "going by the model's size")}
    name, table = next(iter(waiting.items()))
    raise InputError(
        f"View {name!r}: nothing says whether the samples of {table.path} are its rows "
        f"({listing(table.rows, 3)}) or its columns ({listing(table.columns, 3)}). "
        'Pass samples_in="rows" or samples_in="columns" (--samples-in on the command line).'
    )


def _by_model_ids(table: ParsedTable, expected: Expected, name: str) -> str | None:
    def fit(samples: pd.Index, features: pd.Index) -> float:
        best = max((overlap(features, known) for known in expected.features_of(name)), default=0.0)
        return overlap(samples, expected.samples) + best

    return _clear_winner({"rows": fit(table.rows, table.columns), "columns": fit(table.columns, table.rows)})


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
