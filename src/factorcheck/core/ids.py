"""Ids as text, and the one rule by which two lists of them are paired."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.types import Array

#: In search of a prefix or suffix, so many ids of a list are looked for among so many of the other.
_MOST_EXAMPLES, _MOST_TRIED = 50, 20_000
_R_RESERVED = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
    | {"TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"}
)


def has_ids(index: pd.Index) -> bool:
    """False for a default RangeIndex, which stands for 'no ids' throughout the package."""
    return not (isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1)


def are_row_numbers(ids: pd.Index) -> bool:
    """Whether they are '0', '1', and so on, in order."""
    return len(ids) > 0 and ids[0] == "0" and ids.equals(pd.RangeIndex(len(ids)).astype(str))


def may_be_row_numbers(index: pd.Index) -> bool:
    """Whether this is a default index, or what filtering and sorting a table leave of one."""
    return index.name is None and pd.api.types.is_integer_dtype(index.dtype)


def refuse_reordered_rows(ids: pd.Index, what: str, axis: str) -> None:
    """Before pairing by position: refuse a default index that has been sorted or shuffled."""
    if not has_ids(ids) or not str(ids[0]).isdecimal():
        return
    numbers = pd.RangeIndex(len(ids)).astype(str)
    if not ids.equals(numbers) and numbers.isin(ids).all():
        raise InputError(
            f"{what}: the {axis}s of one table are numbered {listing(ids, 3)}, as after sorting, and "
            f"the other has no {axis} ids, so they could pair by number or by position. Give both ids; or "
            "use sort_index() to restore the order, or reset_index(drop=True) to keep it."
        )


def as_ids(labels: Any, what: str) -> pd.Index:
    """Labels as an unnamed index of text. A default RangeIndex stays one."""
    index = labels if isinstance(labels, pd.Index) else pd.Index(labels)
    # pandas 3 makes a named RangeIndex of an id column that happens to count up from 0.
    if not has_ids(index) and index.name is None:
        return pd.RangeIndex(len(index))
    if isinstance(index, pd.MultiIndex):
        raise InputError(f"{what} have several levels. Keep the one that holds the ids.")
    if index.hasnans:
        position = np.flatnonzero(index.isna())[0] + 1
        raise InputError(f"{what} include a blank, at position {position}. Name it or remove it.")
    if index.inferred_type == "string":
        return index.rename(None)
    return pd.Index([as_text(label) for label in index])


def as_text(label: object) -> str:
    """One label as text; the number 1 reads '1' whether it was held as an integer or a float."""
    if isinstance(label, bytes):
        return label.decode()
    if isinstance(label, float | np.floating) and label.is_integer():
        return str(int(label))
    if isinstance(label, pd.Timestamp):
        return str(label).removesuffix(" 00:00:00")
    return str(label)


def require_unique(ids: pd.Index, what: str) -> None:
    """Refuse repeated ids, naming them."""
    if not ids.is_unique:
        repeated = listing(ids[ids.duplicated()].unique())
        raise InputError(f"{what} are repeated: {repeated}. Give each its own id, or remove the copies.")


def make_names(name: str) -> str:
    """The spelling that R's `make.names` gives."""
    if not re.match(r"[^\W\d_]|\.(?!\d)", name):
        name = "X" + name
    name = re.sub(r"[^\w.]", ".", name)
    return name + "." if name in _R_RESERVED else name


class Pairing(NamedTuple):
    """For each id, its partner's position (-1 if none); and the pairs that were spelled differently."""

    positions: Array
    respelled: list[tuple[str, str]]

    def describe_respelling(self) -> str:
        """A sentence that shows both forms."""
        shown = ", ".join(f"{one!r} = {other!r}" for one, other in self.respelled[:3])
        return (
            f"{counted(len(self.respelled), 'sample id')} matched one to one only after allowing for letter "
            f"case, outer spaces or R's make.names spelling: {shown}."
        )


def pair_samples(ids: pd.Index, known: pd.Index, where: str) -> Pairing:
    """Find each of `ids` among `known`: as written, then allowing for case, outer spaces and `make.names`.

    Both lists must be free of repeats. `where` opens the error for a pairing that can be read two ways.
    """
    if ids.equals(known):
        return Pairing(np.arange(len(ids)), [])
    _refuse_shifted_numbering(ids, known, where)
    positions = known.get_indexer(ids)
    lost = np.flatnonzero(positions < 0)
    free = np.setdiff1d(np.arange(len(known)), positions)
    if not len(lost) or not len(free):
        return Pairing(positions, [])
    candidates = _by_loose_spelling(known[free], free)
    respelled = []
    for key, ours in _by_loose_spelling(ids[lost], lost).items():
        theirs = candidates.get(key, {})
        pairs = [(one, other) for one in ours for other in theirs if _same_sample(one, other)]
        if not len(pairs) == len(dict(pairs)) == len({other for _, other in pairs}):
            raise InputError(
                f"{where}: the sample ids {listing(theirs)} and {listing(ours)} collide once letter case, "
                "spaces and R's make.names spelling are set aside, so they cannot be paired one to one. "
                "Spell the ids the same way on both sides."
            )
        for one, other in pairs:
            positions[ours[one]] = theirs[other]
        respelled += pairs
    return Pairing(positions, respelled)


def pair_features(ids: pd.Index, known: pd.Index, where: str) -> Array:
    """The position of each of `ids` among `known` (-1 if none). Repeats pair only in identical lists."""
    if ids.equals(known):
        return np.arange(len(ids))
    _refuse_shifted_numbering(ids, known, where)
    wanted = np.flatnonzero(known.isin(ids))
    for side in (known[wanted], ids[ids.isin(known)]):
        require_unique(side, f"{where}: features are matched by name, but some names")
    found = known[wanted].get_indexer(ids)
    return np.asarray(np.append(wanted, -1)[found])


def mismatch_hint(ids: pd.Index, known: pd.Index, cuts: Literal["", "ids", "both"] = "") -> str:
    """A guess at why two lists of ids without partners differ; empty if there is none.

    `cuts` says which of the lists `sample_id` would apply to.
    """
    if set(ids.str.lstrip("0")) & set(known.str.lstrip("0")):
        return " Some differ only by leading zeros, which are lost when ids are read as numbers."
    if set(map(loose_spelling, ids)) & set(map(loose_spelling, known)):
        return " Some differ only in letter case, spaces or punctuation, as after R's make.names."
    return affix_hint(ids, known, cuts == "both") if cuts else ""


def cut_ids(ids: pd.Index, pattern: re.Pattern[str]) -> pd.Index:
    """The pattern's first group in each id. An id that it does not match stays whole."""
    names = [as_text(name) for name in ids]
    return pd.Index([match[1] if (match := pattern.search(name)) and match[1] else name for name in names])


def affix_hint(ids: pd.Index, known: pd.Index, cuts_both: bool) -> str:
    """For sample ids that differ by a prefix or suffix, the pattern that pairs most; empty if none does."""
    if not (has_ids(ids) and has_ids(known) and len(ids) and len(known)):
        return ""
    ids, known = ids[:_MOST_TRIED], known[:_MOST_TRIED]
    patterns = [*_affix_patterns(ids, known), *(_affix_patterns(known, ids) if cuts_both else [])]
    if cuts_both and all(ends := [_common_ending(side) for side in (ids, known)]):
        patterns.append(f"^(.+?)(?:{'|'.join(map(re.escape, ends))})$")

    def n_paired(pattern: str) -> int:
        ours, theirs = cut_ids(ids, re.compile(pattern)), cut_ids(known, re.compile(pattern))
        return len(set(map(loose_spelling, ours)) & set(map(loose_spelling, theirs if cuts_both else known)))

    best = max(patterns, key=n_paired, default="")
    if not best or 2 * (count := n_paired(best)) <= min(len(ids), len(known)):
        return ""
    best = best.replace("\\ ", " ")
    return (
        f" They differ by a prefix or suffix: read the data with sample_id=r'{best}' (--sample-id '{best}'), "
        f"which pairs {count:,} of them."
    )


def _affix_patterns(longer: pd.Index, shorter: pd.Index) -> list[str]:
    """Patterns that cut one of the longer ids to one of the shorter."""
    dotted = [re.sub(r"[\W_]", ".", name) for name in longer]
    for name in shorter[:: max(len(shorter) // _MOST_EXAMPLES, 1)]:
        part = re.sub(r"[\W_]", ".", name)
        # 'S1' is a part of 'S1.bam' and 'S1A', but not of 'S10'.
        whole_part = re.compile(rf"(?<![^.]){re.escape(part)}(?!\d)(?:(?<=\d)|(?![^.]))")
        for long, spelled in zip(longer, dotted, strict=True):
            if 1 < len(part) < len(long) and part in spelled and (match := whole_part.search(spelled)):
                before, after = long[: match.start()], long[match.end() :]
                start = r"^(?:.*[/\\])?" if before.endswith(("/", "\\")) else f"^{re.escape(before)}"
                fields = rf"(?:[^\W_]+[\W_]){{{part.count('.')}}}[^\W_]+"
                return [f"{start}(.+){re.escape(after)}$", f"{start}(.{{{len(part)}}})", f"{start}({fields})"]
    return []


def _common_ending(ids: pd.Index) -> str:
    """What all the ids end with, from a separator on."""
    letters = zip(*(reversed(name) for name in ids), strict=False)
    ending = "".join(own[0] for own in takewhile(lambda own: len(set(own)) == 1, letters))[::-1]
    return re.sub(r"^[^\W_]*", "", ending)


def loose_spelling(name: str) -> str:
    """What is left of an id without letter case, outer spaces and the signs that R replaces."""
    return make_names(name.strip()).casefold()


def _by_loose_spelling(names: Iterable[str], positions: Array) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for name, position in zip(names, positions, strict=True):
        found[loose_spelling(name)][name] = position
    return found


def _same_sample(one: str, other: str) -> bool:
    # 'A-1' and 'A+1' share a loose spelling, yet neither is a rewriting of the other.
    plain = one.strip().casefold(), other.strip().casefold()
    return plain[0] == plain[1] or loose_spelling(one) in plain


def _refuse_shifted_numbering(ids: pd.Index, known: pd.Index, where: str) -> None:
    if len(ids) != len(known) or len(ids) < 2 or {ids[0], known[0]} != {"0", "1"}:
        return
    if all(list(side) == [str(int(side[0]) + step) for step in range(len(side))] for side in (ids, known)):
        raise InputError(
            f"{where}: one side is numbered from 0 and the other from 1. These look like row numbers, and "
            'matching them as ids would shift every pair by one. Use real ids, or match="position".'
        )
