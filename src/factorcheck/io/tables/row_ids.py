"""Which column of a table holds its row ids, and what the header suggests that they are."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import has_ids
from factorcheck.core.types import Array
from factorcheck.io import files
from factorcheck.io.parsed import Expected
from factorcheck.io.tables import vocabulary
from factorcheck.io.tables.cells import MISSING, is_number, key, stem_of
from factorcheck.io.tables.formats import Format
from factorcheck.io.tables.grid import Grid

_MAYBE_IDS = (vocabulary.ID_NAMES | {"group"}) - {""}
_BEST_IDS = (*vocabulary.SAMPLE_IDS, *vocabulary.FEATURE_IDS, "id")
_ID_ENDINGS = ("id", "no", "nr", "number", "code")
#: So many ids of an axis show what it lists.
TELLING_IDS = 200
#: Over this share of them must look alike, which leaves room for controls and spike-ins.
MOSTLY = 0.8


def possible_ids(keys: list[str]) -> set[int]:
    """The columns that must be read as text, so that '001' and '1e5' survive as ids."""
    first_named = next((at for at, name in enumerate(keys) if name), 0)
    return {0, *range(first_named)} | {at for at, name in enumerate(keys) if name in _MAYBE_IDS}


class _Candidate(NamedTuple):
    """A column that may hold the ids, and its filled cells."""

    at: int
    key: str
    cells: Array

    @property
    def has_words(self) -> bool:
        return not all(is_number(cell) or cell in MISSING for cell in self.cells)

    @property
    def is_unique(self) -> bool:
        return len(set(self.cells)) == len(self.cells)


def id_position(grid: Grid, names: list[str], keys: list[str], expected: Expected) -> int | None:
    """In a table of no known format, the column of row ids; None if all columns are measurements."""
    filled = _candidates(grid, keys)
    if not filled or any(names[: filled[0].at]):
        return None
    first, named = filled[0], _named_as_ids(filled)
    if first.key in vocabulary.COUNTERS and (is_running(first.cells) or (first.key == "idx" and named)):
        return _beside_counter(filled, named)
    if _are_row_numbers(first, expected):
        first = _first_unique(named, vocabulary.OWN_IDS) or first
    if first.key in vocabulary.ID_NAMES or first.has_words:
        may_repeat = first.is_unique or first.key in ("", *vocabulary.FEATURE_IDS)
        return first.at if may_repeat else (_first_unique(named, _BEST_IDS) or first).at
    if named:
        return named[0].at
    return None if _is_measured(names[first.at :], first.cells, expected) else first.at


def _candidates(grid: Grid, keys: list[str]) -> list[_Candidate]:
    places = [at for at in grid.columns.text if at < vocabulary.LEADING_COLUMNS or keys[at] in _MAYBE_IDS]
    columns = ((at, grid.columns.cells(at)) for at in sorted(places))
    return [_Candidate(at, keys[at], cells[cells != ""]) for at, cells in columns if (cells != "").any()]


def _named_as_ids(filled: list[_Candidate]) -> list[_Candidate]:
    """Best first. A column of numbers called 'protein' is a measurement; one called 'gene_id' is not."""
    named = [own for name in _BEST_IDS for own in filled if own.key == name]
    return [
        own for own in named if own.key in vocabulary.SAMPLE_IDS or own.key.endswith("id") or own.has_words
    ]


def _first_unique(named: list[_Candidate], keys: Collection[str]) -> _Candidate | None:
    return next((own for own in named if own.key in keys and own.is_unique), None)


def _are_row_numbers(first: _Candidate, expected: Expected) -> bool:
    """Those of a table that was filtered or sorted before it was saved."""
    is_unnamed = first.key in ("", "unnamed0")
    return is_unnamed and all(map(str.isdigit, first.cells)) and not expected.knows(first.cells[-1])


def _beside_counter(filled: list[_Candidate], named: list[_Candidate]) -> int:
    """The ids of a table whose first column counts its rows: a named column, the next, or else that one."""
    if usable := [own for own in named if own.is_unique or own.key in vocabulary.FEATURE_IDS]:
        return usable[0].at
    counter, *others = filled
    beside = [own for own in others[:1] if own.at == counter.at + 1 and len(own.cells) == len(counter.cells)]
    return next((own.at for own in beside if own.has_words and own.is_unique), counter.at)


def _is_measured(names: list[str], cells: Array, expected: Expected) -> bool:
    """Whether a first column of numbers, under a name that does not say, is data and not ids."""
    stem = stem_of(names[0])
    like_next = len(names) == 1 or (stem is not None and stem == stem_of(names[1])) or names[:2] == ["0", "1"]
    if like_next or expected.knows(names[0]) or any(re.search(r"^-|[.,]\d{3}", cell) for cell in cells):
        return True
    is_named_as_ids = key(names[0]).endswith(_ID_ENDINGS) or key(names[0]) in vocabulary.ANNOTATION["columns"]
    if (
        len(set(cells)) < len(cells)
        or any(re.search("[.,]", cell) for cell in cells)
        or not (is_named_as_ids or _are_codes(cells) or any(map(expected.knows, cells[:TELLING_IDS])))
    ):
        raise InputError(
            f"The first column, {names[0]!r} ({listing(cells, 3)}), could be ids or measurements. Call it "
            "'id' or pass it as `id_column` (--id-column); if it is measured, put a column of ids before it."
        )
    return False


def _are_codes(cells: Array) -> bool:
    """Whether distinct whole numbers were handed out, not counted: sorted, padded or close together."""
    numbers = pd.to_numeric(pd.Series(cells), errors="coerce")
    is_padded = any(re.match(r"0\d", cell) for cell in cells) or len(set(map(len, cells))) == 1
    return bool(is_padded or numbers.is_monotonic_increasing or np.ptp(numbers) < 2 * len(cells))


def is_running(cells: Array) -> bool:
    """Whether the filled cells count up from 0 or 1."""
    filled = pd.Series(cells[cells != ""] if cells.dtype == object else cells).dropna()
    numbers = pd.to_numeric(filled, errors="coerce").to_numpy(float)
    return len(numbers) > 0 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def row_labels(grid: Grid, keys: list[str], id_at: int, known: Format | None) -> Array:
    """The row ids. Where a format has a second id column, it stands in for blanks."""
    labels = grid.columns.cells(id_at)
    for name in known.ids if known else ():
        if name in keys and keys.index(name) != id_at:
            other = grid.columns.cells(keys.index(name))
            usable = pd.Index(labels).isin(("", "NA")) & ~pd.Index(other).isin(MISSING)
            labels = np.where(usable, other, labels)
    return labels


def orientation_hint(
    path: Path, grid: Grid, corner: str, rows: pd.Index, columns: pd.Index
) -> tuple[str, str]:
    """Where the header suggests that the samples are, and why; empty if it does not say."""
    axes = {"rows": (rows, columns), "columns": (columns, rows)}
    for side, (samples, features) in axes.items():
        for ids, pattern in (
            (samples, vocabulary.SAMPLE_ACCESSION),
            (features, vocabulary.FEATURE_ACCESSION),
        ):
            if _mostly(ids, pattern):
                return side, f"going by accessions such as {ids[-1]!r}"
    if corner.lower() == "sample" and grid.separator == "\t":
        # Xena writes 'sample' above its features, in files without an extension; others above their samples.
        is_xena = files.suffix(path) not in (".tsv", ".txt", ".tab", ".csv")
        return ("columns", "as in UCSC Xena tables") if is_xena else ("", "")
    for side, names in (("rows", vocabulary.SAMPLE_IDS), ("columns", vocabulary.FEATURE_IDS)):
        samples, features = axes[side]
        # The corner may name the header row instead of the column beneath it.
        reads_otherwise = _mostly(features, vocabulary.SAMPLE_LIKE) or _mostly(
            samples, vocabulary.FEATURE_LIKE
        )
        if key(corner) in names and not reads_otherwise:
            return side, f"since the id column is called {corner!r}"
    return "", ""


def _mostly(ids: pd.Index, pattern: re.Pattern[str]) -> bool:
    return has_ids(ids) and bool(np.mean([bool(pattern.match(name)) for name in ids[:TELLING_IDS]]) > MOSTLY)
