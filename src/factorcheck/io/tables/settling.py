"""Which columns and rows of an oriented table are measurements. What is known decides; the rest is asked."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import has_ids, loose_spelling
from factorcheck.core.types import Array
from factorcheck.io.tables import doubts, vocabulary
from factorcheck.io.tables.cells import keys_of
from factorcheck.io.tables.doubts import Rivals
from factorcheck.io.tables.levels import chosen_level, levels_of
from factorcheck.io.tables.profiles import EDGE, Profile, named_alike
from factorcheck.io.tables.table import ParsedTable

#: A question spells out so many names in the argument that it proposes.
MOST_NAMED = 2 * EDGE


@dataclass(frozen=True)
class Known:
    """What the sample sheet, the model and the other views say about one table."""

    samples: list[pd.Index]
    features: list[pd.Index]
    #: The sample sheet's ids and its columns.
    listed: pd.Index
    covariates: pd.Index
    #: A table's ids as `sample_id` cuts them.
    cut: Callable[[pd.Index], pd.Index]
    #: The `layer` for this view. Only a table with levels asks for it.
    layer: Callable[[], str | None]

    def lines(self, ids: pd.Index, are_samples: bool) -> Array:
        """Which of these ids are known."""
        found = np.zeros(len(ids), bool)
        ids = self.cut(ids) if are_samples else ids
        for own in filter(has_ids, [*self.samples, self.listed] if are_samples else self.features):
            exact = ids.isin(own)
            is_respelled = are_samples and len(own) > 0 and not exact.any()
            found |= ids.map(loose_spelling).isin(own.map(loose_spelling)) if is_respelled else exact
        return found


def settled(table: ParsedTable, samples_in: str, known: Known) -> ParsedTable:
    """The table with only its measurements. Raises a question where that is open."""
    features_in = "columns" if samples_in == "rows" else "rows"
    for side in ("columns", "rows"):
        if has_ids(table.ids(side)):
            table = _one_level(table, side, known) if side == features_in else table
            table = _settled_side(table, side, side == samples_in, known)
        for column in table.mixed.values():
            raise InputError(f"{table.path}: {column.refusal()}")
    return table


def _one_level(table: ParsedTable, side: str, known: Known) -> ParsedTable:
    ids = table.ids(side)
    levels = levels_of(ids, table.format == "HUMAnN")
    if levels is None or table.kept[side].sum() > 1:
        return table
    asked, fitted = known.layer(), known.lines(ids, are_samples=False)
    if asked is None and fitted.any():
        remark = "Read the levels that the model has."
        return table.without(side, ~np.isin(levels, levels[fitted]), remark, as_annotation=False)
    level, remark = chosen_level(levels, asked)
    return table.without(side, (levels != level) & ~table.kept[side], remark, as_annotation=False)


def _settled_side(table: ParsedTable, side: str, are_samples: bool, known: Known) -> ParsedTable:
    ids, kept = table.ids(side), table.kept[side]
    is_known = known.lines(ids, are_samples)
    keys = pd.Index(keys_of(ids.tolist()))
    familiar, reasons, rivals = np.zeros(len(ids), bool), {}, None
    # A format that lists features in its rows has no others there.
    if not (table.is_declared or (table.format and side == "rows")):
        familiar = _familiar(keys, side, are_samples) & ~is_known
        reasons = _reasons(table, side, are_samples, is_known, familiar, known)
        familiar |= _familiar_and_odd(keys, reasons, familiar, table) & (are_samples and side == "columns")
        rivals = _rivals(table, side, are_samples, is_known, familiar)
    mixed = np.isin(np.arange(len(ids)), list(table.mixed) if side == "columns" else [])
    odd = np.any([familiar, mixed, *reasons.values()], axis=0)
    if (kept if rivals else kept & ~odd & ~keys.isin(vocabulary.ALSO_SAMPLES)).sum() > 1:
        return table.without(side, ~kept, f"Kept {int(kept.sum()):,} of {len(ids):,} {side}, as asked.")

    aside, reasons = familiar, {reason: lines & ~familiar & ~kept for reason, lines in reasons.items()}
    if rivals:
        aside = aside | _losers(table, side, rivals, is_known)
    if is_known.sum() > 1 and 2 * is_known.sum() >= (~odd & ~aside).sum():
        unlike = ~named_alike(ids.tolist(), is_known) if are_samples and mixed.any() else True
        aside = aside | (odd & ~is_known & (~mixed | unlike) & ~reasons.get(_UNLISTED, np.zeros_like(odd)))
    aside = (aside | reasons.get("empty", False) | (odd & ids.isin(known.covariates) & ~is_known)) & ~kept
    _ask(table, side, {reason: lines & ~aside for reason, lines in reasons.items()}, mixed & ~aside)
    remark = (
        f"Set aside the rows {listing(ids[aside], 8)}, which are no measurements." if side == "rows" else ""
    )
    return table.without(side, aside, remark)


def _familiar(keys: pd.Index, side: str, are_samples: bool) -> Array:
    """The lines whose names only annotation has."""
    if are_samples and side == "rows":
        return np.zeros(len(keys), bool)
    if are_samples:
        found = np.array([vocabulary.describes_features(name) for name in keys])
    else:
        many = vocabulary.COVARIATES if len(keys) > vocabulary.MANY_FEATURES else frozenset()
        found = keys.isin(vocabulary.ANNOTATION["rows"] | many)
    if side == "rows":  # Further down, these are the names of genes.
        return np.asarray(np.logical_and.accumulate(found) | np.logical_and.accumulate(found[::-1])[::-1])
    found[-1] |= len(keys) > 2 and keys[-1] in vocabulary.TOTALS
    return found


def _familiar_and_odd(
    keys: pd.Index, reasons: dict[str, Array], familiar: Array, table: ParsedTable
) -> Array:
    """'pos' and 'GC' are annotation only where they stand apart, and not alone."""
    found = keys.isin(vocabulary.ALSO_SAMPLES) & np.any([familiar, *reasons.values()], axis=0)
    beside = sum(map(vocabulary.describes_features, keys_of(list(table.annotation.columns))))
    return np.asarray(found & (found.sum() + familiar.sum() + beside > 1))


_UNLISTED = "not in the sample sheet, and named unlike the samples"


def _reasons(
    table: ParsedTable, side: str, are_samples: bool, is_known: Array, familiar: Array, known: Known
) -> dict[str, Array]:
    """Why lines stand apart. Each has its first reason only."""
    ids, candidates = table.ids(side), np.flatnonzero(~familiar)
    if len(candidates) < 2 or is_known[candidates].all():
        return {}
    profile = Profile.of(table.lines(side), ids, candidates)
    runs = table.runs[profile.places] if side == "columns" else np.zeros(len(profile.places), int)
    find = doubts.odd_samples if are_samples else doubts.odd_features
    found = find(profile, is_known[profile.places], runs, len(candidates))
    if are_samples and side == "columns":
        own, names = is_known[profile.places], pd.Index(profile.names)
        block = own if own.any() else ~pd.Index(keys_of(profile.names)).isin(vocabulary.ALSO_SAMPLES)
        # Such a name needs fewer values to be doubted.
        found[doubts.SCALED] |= profile.other_size(block, doubts.SAMPLE_FACTOR) & ~block & (not own.any())
        if known.cut(names).isin(known.listed)[named_alike(profile.names, own)].sum() > 1:
            found[_UNLISTED] = ~own & ~names.str.contains(r"\d")
    if side == "rows":
        found.pop("empty", None)
    reasons, free = {}, np.ones(len(profile.places), bool)
    for reason, lines in found.items():
        reasons[reason] = np.isin(np.arange(len(ids)), profile.places[lines & free])
        free &= ~lines
    return reasons


def _rivals(
    table: ParsedTable, side: str, are_samples: bool, is_known: Array, familiar: Array
) -> Rivals | None:
    if are_samples and (side == "rows" or (is_known | familiar).all()):
        return None
    find = doubts.second_quantity if are_samples else doubts.nested_sums
    return None if not are_samples and is_known.any() else find(table.ids(side), table.lines(side))


def _losers(table: ParsedTable, side: str, rivals: Rivals, is_known: Array) -> Array:
    """The sets of lines other than the one that is known."""
    winners = [lines for lines in rivals.sets.values() if is_known[lines].any()]
    if len(winners) == 1:
        return np.asarray(np.any(list(rivals.sets.values()), axis=0) & ~winners[0])
    ids = table.ids(side)
    choices = "; ".join(f"keep=r'{own}' for {listing(ids[lines], 2)}" for own, lines in rivals.sets.items())
    raise InputError(
        f"{table.path}: the {side} {rivals.reason}, which must not be fitted together. Choose: {choices}. On "
        f"the command line, --keep '{next(iter(rivals.sets))}'. To fit them all, keep='.'."
    )


def _ask(table: ParsedTable, side: str, reasons: dict[str, Array], mixed: Array) -> None:
    ids, odd = table.ids(side), np.any([mixed, *reasons.values()], axis=0)
    if not (odd & ~mixed).any():
        return
    reasons = {reason: lines & ~mixed for reason, lines in reasons.items()} | {"text among numbers": mixed}
    found = "; ".join(
        f"{listing(ids[lines], 8)} ({reason})" for reason, lines in reasons.items() if lines.any()
    )
    names = ids[odd].tolist()[:MOST_NAMED]
    raise InputError(
        f"{table.path}: {counted(int(odd.sum()), side[:-1])} may not be measurements: {found}. To set them "
        f"aside, pass drop={names!r}. To fit any of them, name it in `keep` instead. On the command line, "
        f"--drop or --keep for each, as in --drop {names[0]!r}."
    )
